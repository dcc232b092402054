from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from bot.schedules import tick
from config.settings import CourtSettings
from config.words import flatten
from pipeline.engine.engine import Engine
from storage import blobs, dockets, outbox
from storage.records.chat import Chat, Person, UserMessage
from storage.records.owner import Schedule
from storage.schedules import SCHEDULES

CHAT = Chat(channel="telegram", id="1")
EMPEROR = Person(channel="telegram", id="1")


def at(moment):
    return datetime.fromisoformat(moment).timestamp()


@pytest.fixture
def berlin(settings):
    return settings.model_copy(update={"timezone": "Europe/Berlin"})


def add(store, cron, moment):
    message = UserMessage(chat=CHAT, sender=EMPEROR, text="Report the news")
    store.transact(
        lambda tx: tx.put(SCHEDULES, 1, Schedule(id=1, cron=cron, message=message, after=at(moment)))
    )


def edicts_after(store, settings, *moments):
    counts = []
    for moment in moments:
        tick(store, settings, at(moment))
        counts.append(dockets.open_count(store))
    return counts


def test_a_schedule_runs_once_at_its_time_in_the_owners_zone(store, berlin):
    add(store, "0 9 * * *", "2027-01-04T06:00Z")
    moments = ["2027-01-04T07:59:59Z", "2027-01-04T08:00Z", "2027-01-04T08:00:01Z", "2027-01-05T08:00Z"]
    assert edicts_after(store, berlin, *moments) == [0, 1, 1, 2]
    assert {(each.request, each.chat) for each in dockets.open_edicts(store)} == {("Report the news", CHAT)}


def test_runs_missed_while_down_happen_once(store, berlin):
    add(store, "0 9 * * *", "2027-01-04T06:00Z")
    assert edicts_after(store, berlin, "2027-02-01T12:00Z", "2027-02-01T12:01Z") == [1, 1]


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
