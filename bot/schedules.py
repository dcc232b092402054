"""Starts the recurring edicts and the daily digest that are due, each in one transaction so none repeats."""

from functools import partial

from bot.commands.dispatch import Invocation, execute
from config.settings import Settings, zone
from config.text import one_line
from pipeline.engine.engine import Engine
from storage import dockets, outbox, people, preferences, schedules
from storage.records.chat import Chat, Say, UserMessage
from storage.records.owner import MorningCourt, Schedule, SkipReason
from storage.schedules import MORNING, MORNING_COURTS, SCHEDULES, next_run
from storage.store import Reader, Store, Tx


def tick(store: Store, settings: Settings, now: float) -> None:
    """Any number of processes may call this. Runs that were missed while none did happen once."""
    for schedule in schedules.listed(store):
        if _is_due(schedule.cron, schedule.after, settings, now):
            store.transact(partial(_run_schedule, id=schedule.id, settings=settings, now=now))
    if _court_is_due(store, settings, now):
        store.transact(partial(_run_morning_court, settings=settings, now=now))


def _is_due(cron: str, after: float, settings: Settings, now: float) -> bool:
    at = next_run(cron, after, zone(settings))
    return at is not None and at <= now


def _run_schedule(tx: Tx, id: int, settings: Settings, now: float) -> None:
    schedule = tx.get(SCHEDULES, id)
    if schedule is None or not _is_due(schedule.cron, schedule.after, settings, now):
        return
    schedule.after = now
    last = tx.get(dockets.EDICTS, schedule.edict) if schedule.edict else None
    if not people.is_still_emperor(tx, settings, schedule.message.sender):
        _skip(tx, settings, schedule, "no_rights", people.chat_for_notices(tx, settings))
    elif last and last.open:
        _skip(tx, settings, schedule, "overlap", schedule.message.chat)
    else:
        schedule.edict = Engine(tx, settings, now).open_scheduled(schedule.message)
        schedule.skipped_for = None
    tx.put(SCHEDULES, id, schedule)


def _skip(tx: Tx, settings: Settings, schedule: Schedule, why: SkipReason, chat: Chat) -> None:
    """Tell the chat, unless the run before was skipped for the same reason."""
    if schedule.skipped_for == why:
        return
    schedule.skipped_for, sender = why, schedule.message.sender
    text = preferences.words(tx, settings)(
        f"schedule.skipped.{why}",
        id=schedule.id,
        text=one_line(schedule.message.text),
        edict=schedule.edict or 0,
        name=one_line(sender.name or sender.id),
    )
    outbox.post(tx, chat, Say(text=text))


def _court_is_due(reader: Reader, settings: Settings, now: float) -> bool:
    if (hour := settings.court.morning_hour) is None:
        return False
    last = reader.get(MORNING_COURTS, MORNING)
    return last is None or _is_due(f"0 {hour} * * *", last.after, settings, now)


def _run_morning_court(tx: Tx, settings: Settings, now: float) -> None:
    if not _court_is_due(tx, settings, now):
        return
    # The first tick only starts the clock: no morning court has been missed yet.
    first = tx.get(MORNING_COURTS, MORNING) is None
    tx.put(MORNING_COURTS, MORNING, MorningCourt(after=now))
    if not first and (found := people.reach_emperor(tx, settings)):
        emperor, chat = found
        message = UserMessage(chat=chat, sender=emperor, text="/court")
        execute(tx, settings, Invocation("court"), message)
