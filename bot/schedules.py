"""Runs each reminder, watch, recurring edict and daily digest that is due, in one transaction apiece."""

import math
from functools import partial

from bot.commands.dispatch import Invocation, execute
from config.settings import Settings, zone
from config.text import one_line
from config.words import join
from pipeline.engine.engine import Engine
from pipeline.rules.recurrence import due_at, moment, next_match
from storage import dockets, outbox, people, preferences, schedules
from storage.records.chat import Button, Chat, Say, Send, UserMessage
from storage.records.owner import MorningCourt, Schedule, SkipReason
from storage.schedules import MORNING, MORNING_COURTS, SCHEDULES
from storage.store import Reader, Store, Tx

LATE_AFTER_S = 5
SNOOZES = ("10m", "1h", "1d")


def tick(store: Store, settings: Settings, now: float) -> None:
    """Any number of processes may call this. Runs that were missed while none did happen once."""
    for schedule in schedules.listed(store):
        if _due_since(schedule, settings, now) is not None:
            store.transact(partial(_run_schedule, id=schedule.id, settings=settings, now=now))
    if _court_is_due(store, settings, now):
        store.transact(partial(_run_morning_court, settings=settings, now=now))


def _due_since(schedule: Schedule, settings: Settings, now: float) -> float | None:
    at = due_at(schedule, zone(settings))
    return at if at is not None and at <= now else None


def _run_schedule(tx: Tx, id: int, settings: Settings, now: float) -> None:
    schedule = tx.get(SCHEDULES, id)
    if schedule is None or (due := _due_since(schedule, settings, now)) is None:
        return
    schedule.after, schedule.snoozed_until = now, None
    engine = Engine(tx, settings, now)
    last = tx.get(dockets.EDICTS, schedule.edict) if schedule.edict else None
    if not people.keeps_role(tx, settings, schedule.message.sender):
        _skip(tx, settings, schedule, "no_rights", people.chat_for_notices(tx, settings))
    elif last and last.open:
        _skip(tx, settings, schedule, "overlap", schedule.message.chat)
    else:
        schedule.skipped_for = None
        match schedule.kind:
            case "edict":
                schedule.edict = engine.open_scheduled(schedule.message, last)
            case "reminder":
                _remind(engine, schedule, due)
            case "watch" | "briefing":
                engine.run_watch(id)
    if schedule.recurs:
        tx.put(SCHEDULES, id, schedule)
    else:
        schedules.retire(tx, schedule)


def _remind(engine: Engine, reminder: Schedule, due: float) -> None:
    words, message = engine.words, reminder.message
    lines = [words("remind.due", text=message.text)]
    if engine.now - due > LATE_AFTER_S:
        lines.append(words("remind.late", due=moment(words, due, engine.now, zone(engine.settings))))
    buttons = [
        Button(label=words.line(f"remind.snooze.{length}"), command=f"/remind snooze {reminder.id} {length}")
        for length in SNOOZES
    ]
    if reminder.recurs:
        buttons[-1] = Button(label=words.line("remind.stop"), command=f"/remind remove {reminder.id}")
        if _is_stranded(engine.tx, message.chat, buttons[-1].command):
            return
    outbox.post(engine.tx, message.chat, Say(text=join(lines), buttons=buttons))
    for file in message.files:
        outbox.post(engine.tx, message.chat, Send(file=file))
    engine.note_told(message, f"(sent reminder {reminder.id}) {message.text}")


def _is_stranded(tx: Tx, chat: Chat, command: str) -> bool:
    """Whether a message with this button still waits for a channel that is off or down."""
    if (health := outbox.health(tx, chat.channel)) and health.ok:
        return False
    waiting = (each.body for each in outbox.watch(tx, chat) if isinstance(each.body, Say))
    return any(button.command == command for body in waiting for button in body.buttons)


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
    return last is None or (next_match(f"0 {hour} * * *", last.after, zone(settings)) or math.inf) <= now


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
