"""/remind, /watch and /schedule: what is sent, looked at or ordered at set times (rules B15, B16)."""

import re

from bot.commands.call import Call, Refusal
from bot.commands.overview import paragraphs, section
from bot.commands.registry import command
from bot.commands.targets import last_number
from config.settings import zone
from config.text import one_line
from config.words import Text, plain
from pipeline.engine import offers, scheduling
from pipeline.rules.recurrence import due_at, later, moment
from pipeline.rules.time_parser import BadTime, TwoReadings, Unread, exactly, parse_delay, parse_time
from storage import people, schedules
from storage.records.chat import Button
from storage.records.owner import Schedule, ScheduleKind, Timing
from storage.schedules import SCHEDULES, SENT_REMINDERS

REMOVE = ("remove", "delete", "del", "rm", "删除")
SNOOZE_S = 600
MOST_BUTTONS = 50

_ME = re.compile(r"\s*(me\s|我(?![们的]))", re.IGNORECASE)
# One word, or a mistyped verb and its number: too little to hold both a time and a text.
_NO_TEXT = re.compile(r"[!-~]+(\s+#?\d+)?\s*")
_LEAD_IN = re.compile(r"\A(?:to\s+|提醒我|[:：]\s*)(?=\S)")


@command(guests=True)
def remind(call: Call) -> None:
    if call.arguments.keyword("snooze", "推迟"):
        _snooze(call)
    else:
        call.arguments.take(_ME)
        _manage(call, "reminder")


@command()
def watch(call: Call) -> None:
    _manage(call, "watch")


@command()
def schedule(call: Call) -> None:
    _manage(call, "edict")


def add(call: Call, kind: ScheduleKind, timing: Timing, text: str, *, topics: bool = False) -> None:
    """With `topics`, a briefing covers more than its addresses."""
    message = call.message.model_copy(update={"text": text})
    if refused := scheduling.refusal(call.tx, call.words, kind, timing, message):
        raise Refusal(plain(refused))
    added = scheduling.create(call.tx, kind, timing, message, call.now)
    call.log()
    reply = scheduling.confirmation(call.settings, added, call.now)
    call.say(reply.text, buttons=reply.buttons)
    if kind in ("watch", "briefing"):
        call.engine.open_watch(added, topics)


def _manage(call: Call, kind: ScheduleKind) -> None:
    verb = call.arguments.keyword("add", "添加", "list", "列表", *REMOVE)
    if verb in REMOVE:
        _remove(call)
    elif verb in ("add", "添加") or (verb is None and call.arguments):
        _add_as_typed(call, kind)
    else:
        lines = [_line(call, each) for each in _listed(call)]
        heading = call.words(f"{call.name}.heading", zone=str(zone(call.settings)))
        call.say(paragraphs(section(call, heading, lines) or call.words(f"{call.name}.none"), call.usage))


def _add_as_typed(call: Call, kind: ScheduleKind) -> None:
    typed, home = call.arguments.rest, zone(call.settings)
    if not typed:
        raise Refusal(call.usage)
    try:
        timing, text = parse_time(typed, call.now, home, call.words, recurring=kind != "reminder")
    except Unread as fault:
        if _NO_TEXT.fullmatch(typed):
            raise Refusal(plain(str(fault)), call.usage) from fault
        call.say(plain(str(fault)), call.words("schedule.to_taizi"))
        whole = f"/{call.name} {typed}"
        call.engine.read_time(call.message.model_copy(update={"text": whole, "unread_time": True}))
        return
    except TwoReadings as fault:
        raise Refusal(plain(str(fault)), buttons=_readings(call, fault)) from fault
    except BadTime as fault:
        raise Refusal(plain(str(fault))) from fault
    if not text:
        raise Refusal(
            call.words("remind.text_missing" if kind == "reminder" else "commands.text_missing"), call.usage
        )
    if timing.with_court and kind == "edict":
        raise Refusal(call.words("schedule.court_is_for_watches"))
    add(call, kind, timing, _LEAD_IN.sub("", text) if kind == "reminder" else text)


def _readings(call: Call, fault: TwoReadings) -> list[Button]:
    home = zone(call.settings)
    choices = [[f"/{call.name} {exactly(at, home)} {fault.rest}"] for at in fault.moments]
    labels = [moment(call.words, at, call.now, home) for at in fault.moments]
    # The hour that the clocks repeat reads the same both times.
    labels = [f"{each} ({n + 1})" if labels.count(each) > 1 else each for n, each in enumerate(labels)]
    commands = offers.keep(call.tx, call.message, choices)
    return [Button(label=label, command=each) for label, each in zip(labels, commands, strict=True)]


def _listed(call: Call) -> list[Schedule]:
    """/schedule lists every kind, and the other two commands their own."""
    return [
        each
        for each in schedules.listed(call.tx)
        if call.name in ("schedule", scheduling.COMMANDS[each.kind])
        and call.message.sender.may_govern(each.message.sender)
    ]


def _named(call: Call, number: int, found: Schedule | None) -> Schedule:
    if found is None or not call.message.sender.may_govern(found.message.sender):
        raise Refusal(call.words(f"{call.name}.no_such", id=number))
    return found


def _remove(call: Call) -> None:
    if not call.arguments:
        listed = _listed(call)
        raise Refusal(
            call.words(f"{call.name}.which" if listed else f"{call.name}.none"),
            *(_line(call, each) for each in listed),
            buttons=[
                call.button("schedule.remove", f"/{call.name} remove {each.id}", id=each.id)
                for each in listed[-MOST_BUTTONS:]
            ],
        )
    number = last_number(call)
    found = _named(call, number, call.tx.get(SCHEDULES, number))
    call.engine.remove_schedule(found)
    call.log()
    name = scheduling.COMMANDS[found.kind]
    call.say(call.words(f"{name}.removed", id=number, text=one_line(found.message.text)))


def _snooze(call: Call) -> None:
    number = call.arguments.number()
    seconds = parse_delay(call.arguments.rest) if call.arguments else SNOOZE_S
    if number is None or seconds is None:
        raise Refusal(call.words("remind.bad_snooze"))
    kept = call.tx.get(SCHEDULES, number) or call.tx.get(SENT_REMINDERS, number)
    found, home = (
        _named(call, number, kept if kept and kept.kind == "reminder" else None),
        zone(call.settings),
    )
    is_revived = call.tx.get(SCHEDULES, number) is None
    if is_revived and (refused := scheduling.refusal(call.tx, call.words, "reminder", found, found.message)):
        raise Refusal(plain(refused))
    until = later(call.now, seconds, home)
    if found.recurs:
        found.snoozed_until = until
    else:
        found.at = until
    call.tx.put(SCHEDULES, number, found)
    call.tx.unset(SENT_REMINDERS.key(number))
    call.log()
    shown = moment(call.words, until, call.now, home)
    call.say(call.words("remind.snoozed", until=shown, text=one_line(found.message.text)))


def _line(call: Call, each: Schedule) -> Text:
    words, home, text = call.words, zone(call.settings), one_line(each.message.text)
    if not people.keeps_role(call.tx, call.settings, each.message.sender):
        return words("schedule.stopped_line", id=each.id, text=text)
    if call.name == "schedule" and each.kind != "edict":
        text = f"/{scheduling.COMMANDS[each.kind]} {text}"
    if each.with_court:
        return words("schedule.court_line", id=each.id, text=text)
    rule = words.line("schedule.every", length=words.duration(each.every_s)) if each.every_s else each.cron
    rule = " ".join(filter(None, [rule or words.line("schedule.one_off"), each.zone]))
    at = due_at(each, home)
    coming = "–" if at is None else moment(words, at, call.now, home)
    return words("schedule.line", id=each.id, text=text, cron=rule, next=coming)
