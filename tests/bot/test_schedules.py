from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from bot.schedules import tick
from config.settings import CourtSettings, SignalSettings, TelegramSettings
from config.words import flatten
from pipeline.engine.engine import Engine
from pipeline.rules.events import Cancel
from storage import blobs, dockets, outbox, people
from storage.records.chat import Chat, Person, Say, UserMessage
from storage.records.owner import Schedule
from storage.schedules import SCHEDULES

CHAT = Chat(channel="telegram", id="1")
EMPEROR = Person(channel="telegram", id="1")


def at(moment):
    return datetime.fromisoformat(moment).timestamp()


def telegram(*emperors, guests=()):
    return TelegramSettings(token="1:a", emperors=emperors, guests=guests)


def said(store, chat=CHAT):
    return [flatten(each.body.text) for each in outbox.waiting(store, chat) if isinstance(each.body, Say)]


def cancel_all(store, settings):
    for edict in dockets.open_edicts(store):
        store.transact(lambda tx, id=edict.id: Engine(tx, settings).order(id, Cancel(), EMPEROR, CHAT))


@pytest.fixture
def berlin(settings):
    return settings.model_copy(update={"timezone": "Europe/Berlin", "telegram": telegram("1")})


def add(store, cron, moment):
    message = UserMessage(chat=CHAT, sender=EMPEROR, text="Report the news")
    store.transact(
        lambda tx: tx.put(SCHEDULES, 1, Schedule(id=1, cron=cron, message=message, after=at(moment)))
    )


def edicts_after(store, settings, *moments):
    counts = []
    for moment in moments:
        cancel_all(store, settings)
        tick(store, settings, at(moment))
        counts.append(len(store.all(dockets.EDICTS)))
    return counts


def test_a_schedule_runs_once_at_its_time_in_the_owners_zone(store, berlin):
    add(store, "0 9 * * *", "2027-01-04T06:00Z")
    moments = ["2027-01-04T07:59:59Z", "2027-01-04T08:00Z", "2027-01-04T08:00:01Z", "2027-01-05T08:00Z"]
    assert edicts_after(store, berlin, *moments) == [0, 1, 1, 2]
    assert {(each.request, each.chat) for each in dockets.open_edicts(store)} == {("Report the news", CHAT)}


def test_runs_missed_while_down_happen_once(store, berlin):
    add(store, "0 9 * * *", "2027-01-04T06:00Z")
    assert edicts_after(store, berlin, "2027-02-01T12:00Z", "2027-02-01T12:01Z") == [1, 1]


def test_a_recurring_reminder_waits_only_once_for_a_channel_that_is_off(store, berlin):
    for id, text in (1, "stretch"), (2, "drink"):
        message = UserMessage(chat=CHAT, sender=EMPEROR, text=text)
        reminder = Schedule(id=id, kind="reminder", cron="0 * * * *", message=message, after=0)
        store.transact(lambda tx, reminder=reminder: tx.put(SCHEDULES, reminder.id, reminder))
    for hour in (1, 2, 3):
        tick(store, berlin, hour * 3600)
    first, second = said(store)
    assert "stretch" in first and "drink" in second
    store.transact(lambda tx: outbox.remove(tx, outbox.waiting(tx, CHAT)[0]))
    tick(store, berlin, 4 * 3600)
    assert len(said(store)) == 2 and "stretch" in said(store)[-1]


def test_several_processes_ticking_together_start_one_edict(store, berlin):
    add(store, "0 9 * * *", "2027-01-04T06:00Z")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: tick(store, berlin, at("2027-01-04T08:00Z")), range(8)))
    assert dockets.open_count(store) == 1


def test_a_change_of_the_clocks_neither_skips_nor_repeats_a_run(store, berlin):
    add(store, "30 2 * * *", "2027-03-27T12:00Z")
    assert edicts_after(store, berlin, "2027-03-28T01:31Z") == [1]
    moments = ["2027-10-31T01:10Z", "2027-10-31T01:11Z", "2027-10-31T01:31Z"]
    assert edicts_after(store, berlin, *moments) == [2, 2, 2]


def test_the_morning_court_sits_once_a_day_where_the_emperor_last_spoke(store, berlin):
    settings = berlin.model_copy(update={"court": CourtSettings(morning_hour=0)})
    court = dockets.court(store).model_copy(update={"chat": CHAT, "emperor": EMPEROR})
    store.transact(lambda tx: dockets.save(tx, court))
    counts = []
    for moment in ("2027-01-04T12:00Z", "2027-01-04T23:00Z", "2027-01-04T23:30Z", "2027-01-09T12:00Z"):
        tick(store, settings, at(moment))
        counts.append(sum("Morning court" in flatten(each.body.text) for each in outbox.waiting(store, CHAT)))
    assert counts == [0, 1, 1, 2]


def test_a_run_neither_takes_a_waiting_file_nor_moves_the_courts_chat(store, berlin):
    add(store, "0 9 * * *", "2027-01-04T06:00Z")
    elsewhere = Chat(channel="telegram", id="2")

    def speak(tx):
        file = blobs.put_file(tx, "contract.txt", b"Not for the news.")
        for chat in (CHAT, elsewhere):
            Engine(tx, berlin).receive(UserMessage(chat=chat, sender=EMPEROR, text="", files=[file]))

    store.transact(speak)
    assert edicts_after(store, berlin, "2027-01-04T08:00Z") == [1]
    assert dockets.court(store).chat == elsewhere
    assert "contract.txt" not in store.get(dockets.EDICTS, 1).model_dump_json()


def test_runs_are_skipped_while_the_last_is_open_and_that_is_said_once(store, berlin):
    add(store, "0 * * * *", "2027-01-04T06:30Z")
    for day, runs in (4, 1), (5, 2):
        for hour in range(10, 14):
            tick(store, berlin, at(f"2027-01-0{day}T{hour}:00Z"))
        assert len(store.all(dockets.EDICTS)) == sum("was skipped" in text for text in said(store)) == runs
        cancel_all(store, berlin)


@pytest.mark.parametrize("guests", [[], ["1"]])
def test_nothing_runs_for_someone_who_is_no_longer_an_emperor(store, berlin, guests):
    add(store, "0 9 * * *", "2027-01-04T06:00Z")
    court = dockets.court(store).model_copy(update={"chat": CHAT, "emperor": EMPEROR})
    store.transact(lambda tx: dockets.save(tx, court))
    changes = {"telegram": telegram("2", guests=guests), "court": CourtSettings(morning_hour=0)}
    without = berlin.model_copy(update=changes)
    assert edicts_after(store, without, "2027-01-04T08:00Z", "2027-01-05T08:00Z") == [0, 0]
    stopped, morning = said(store, Chat(channel="telegram", id="2"))
    assert "has stopped" in stopped and "Morning court" in morning and said(store) == []
    assert edicts_after(store, berlin, "2027-01-06T08:00Z") == [1]


def test_an_emperor_whom_the_settings_name_by_number_is_known_later(store, settings):
    listed, other = (
        settings.model_copy(update={"signal": SignalSettings(emperors=[number])}) for number in ("+11", "+22")
    )
    person = people.identify(store, listed, "signal", "uuid", aliases=["+11"])
    assert [people.is_still_emperor(store, each, person) for each in (listed, other)] == [True, False]
    assert people.is_still_emperor(store, listed, Person(channel="signal", id="uuid"))
