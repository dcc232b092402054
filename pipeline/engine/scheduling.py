"""Adds a reminder, a watch or a scheduled edict, for a command or for taizi, and prepares its runs."""

import re

from config.settings import Settings, local_time, zone
from config.text import one_line, shorten
from config.words import Words, join, plain, words_for
from pipeline.research.addresses import links
from pipeline.rules.plans import title_from
from pipeline.rules.recurrence import next_runs
from pipeline.rules.watches import RESULT_CHARS
from storage import dockets, schedules
from storage.records.chat import Button, Say, UserMessage
from storage.records.docket import EdictRequest, Watch, WatchedAddress
from storage.records.edict import Edict
from storage.records.forms import EdictForm
from storage.records.owner import Schedule, ScheduleKind, Timing
from storage.store import Reader, Tx

MOST_SCHEDULES = 50
MOST_REMINDERS = {"emperor": 100, "guest": 10}
MOST_SOURCES = 10
GUEST_INTERVAL_S = 60
COMMANDS: dict[ScheduleKind, str] = {
    "edict": "schedule",
    "reminder": "remind",
    "watch": "watch",
    "briefing": "watch",
}


def refusal(reader: Reader, words: Words, kind: ScheduleKind, timing: Timing, message: UserMessage) -> str:
    """Why it cannot be added, or nothing. Each person has their own allowance of reminders."""
    sender, listed = message.sender, schedules.listed(reader)
    if kind in ("watch", "briefing") and not timing.recurs:
        return words.line("watch.must_recur")
    if kind in ("watch", "briefing") and len(_addresses(message.text)) > MOST_SOURCES:
        return words.line("watch.too_many", count=MOST_SOURCES)
    if kind != "reminder":
        full = sum(each.kind != "reminder" for each in listed) >= MOST_SCHEDULES
        return words.line("schedule.full", count=MOST_SCHEDULES) if full else ""
    if sender.role == "guest" and timing.every_s and timing.every_s < GUEST_INTERVAL_S:
        return words.line("schedule.bad_interval", seconds=GUEST_INTERVAL_S)
    own = sum(each.kind == "reminder" and each.message.sender.key == sender.key for each in listed)
    most = MOST_REMINDERS[sender.role]
    return words.line("remind.full", count=most) if own >= most else ""


def create(tx: Tx, kind: ScheduleKind, timing: Timing, message: UserMessage, now: float) -> Schedule:
    kept = message.model_copy(update={"about": None, "unread_time": False})
    schedule = Schedule(id=tx.next_id("schedule"), kind=kind, message=kept, after=now, **dict(timing))
    tx.put(schedules.SCHEDULES, schedule.id, schedule)
    return schedule


def confirmation(settings: Settings, schedule: Schedule, now: float) -> Say:
    words, name = words_for(settings.language), COMMANDS[schedule.kind]
    heading = words(
        f"schedule.added.{schedule.kind}", id=schedule.id, text=one_line(schedule.message.text, 80)
    )
    runs = plain(next_runs(words, schedule, now, zone(settings)))
    unheld = schedule.with_court and settings.court.morning_hour is None
    button = Button(
        label=words.line("schedule.remove", id=schedule.id), command=f"/{name} remove {schedule.id}"
    )
    return Say(text=join([heading, runs, words("schedule.no_court") if unheld else []]), buttons=[button])


def add(
    tx: Tx, settings: Settings, kind: ScheduleKind, timing: Timing, message: UserMessage, now: float
) -> Say:
    """Returns the confirmation, or the refusal."""
    if refused := refusal(tx, words_for(settings.language), kind, timing, message):
        return Say(text=plain(refused))
    return confirmation(settings, create(tx, kind, timing, message, now), now)


def new_watch(tx: Tx, schedule: Schedule, topics: bool) -> Watch:
    message = schedule.message
    watch = Watch(
        key=dockets.watch_key(schedule.id),
        id=schedule.id,
        chat=message.chat,
        message=message,
        briefing=schedule.kind == "briefing",
        topics=topics,
        sources={url: WatchedAddress() for url in _addresses(message.text)},
    )
    dockets.save(tx, watch)
    return watch


def next_edict(settings: Settings, message: UserMessage, last: Edict | None) -> EdictRequest:
    """A scheduled edict's run, which knows the result of the one before."""
    if last is None or last.report is None:
        return EdictRequest(message=message)
    ran, result = local_time(settings, last.created_at), shorten(last.report.summary, RESULT_CHARS)
    summary = f"This order recurs. Its last run was edict {last.id}, on {ran:%Y-%m-%d %H:%M}."
    summary += f" It ended as {last.report.status}: {result}"
    return EdictRequest(message=message, form=EdictForm(title=title_from(message.text), summary=summary))


def _addresses(text: str) -> list[str]:
    """People put no space between an address and Chinese, nor between the addresses of a list."""
    apart = re.sub(r"[,;](?=https?://)", " ", text)
    return links(re.sub(r"(?<=[A-Za-z0-9])(?=[\u4e00-\u9fff])", " ", apart))
