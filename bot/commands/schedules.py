"""/schedule, which manages recurring edicts, and /court, the daily digest or "morning court" (rule H5)."""

from datetime import timedelta

from bot.commands.archive import memorial_line
from bot.commands.call import Call, Refusal
from bot.commands.money import spent
from bot.commands.overview import (
    LISTED,
    moment,
    open_section,
    paragraphs,
    section,
    waiting_decisions,
    waiting_section,
)
from bot.commands.recurrence import take_recurrence
from bot.commands.registry import command
from bot.commands.targets import last_number
from config.settings import zone
from config.text import one_line
from config.words import Text
from storage import dockets, ledger, people, schedules
from storage.records.chat import Button
from storage.records.owner import Schedule
from storage.schedules import SCHEDULES, next_run

DAY_S = 86_400
MAX_SCHEDULES = 50


@command()
def court(call: Call) -> None:
    words = call.words
    today, yesterday = call.today, call.today - timedelta(days=1)
    spends = ledger.totals(call.tx, [ledger.day(yesterday), ledger.day(today), ledger.month(today)])
    before, so_far, month = (spent(call, each) for each in spends)
    count = call.tx.redis.zcount(dockets.CLOSED, call.now - DAY_S, "+inf")
    ids = dockets.closed_ids(call.tx, min(count, LISTED)) if count else []
    finished = [memorial_line(call, each) for each in call.tx.many(dockets.MEMORIALS, ids)]
    waiting = waiting_decisions(call)
    call.say(
        paragraphs(
            words("morning.heading", date=today.isoformat()),
            section(call, words("morning.finished", count=count), finished, count) or words("morning.quiet"),
            open_section(call),
            words("morning.cost", yesterday=before, today=so_far, month=month),
            waiting_section(call, waiting),
        )
    )
    for decision in waiting[:LISTED]:
        call.engine.ask_again(decision, call.message.chat)


@command()
def schedule(call: Call) -> None:
    verb = call.arguments.keyword("add", "添加", "list", "列表", "remove", "delete", "del", "rm", "删除")
    if verb in ("remove", "delete", "del", "rm", "删除"):
        _remove(call)
    elif verb in ("add", "添加") or (verb is None and call.arguments):
        _add(call)
    else:
        lines = [_line(call, each) for each in schedules.listed(call.tx)]
        heading = call.words("schedule.heading", zone=str(zone(call.settings)))
        call.say(paragraphs(section(call, heading, lines) or call.words("schedule.none"), call.usage))


def _add(call: Call) -> None:
    if not call.arguments:
        raise Refusal(call.usage)
    cron = take_recurrence(call)
    if not call.arguments:
        raise Refusal(call.words("commands.text_missing"), call.usage)
    if len(schedules.listed(call.tx)) >= MAX_SCHEDULES:
        raise Refusal(call.words("schedule.full", count=MAX_SCHEDULES))
    added = Schedule(
        id=call.tx.next_id("schedule"),
        cron=cron,
        message=call.message.model_copy(update={"text": call.arguments.rest, "about": None}),
        after=call.now,
    )
    call.tx.put(SCHEDULES, added.id, added)
    call.log()
    call.say(
        call.words("schedule.added", zone=str(zone(call.settings))),
        _line(call, added),
        buttons=[_remove_button(call, added)],
    )


def _remove(call: Call) -> None:
    if not call.arguments:
        listed = schedules.listed(call.tx)
        raise Refusal(
            call.words("schedule.which" if listed else "schedule.none"),
            *(_line(call, each) for each in listed),
            buttons=[_remove_button(call, each) for each in listed],
        )
    number = last_number(call)
    if (found := call.tx.get(SCHEDULES, number)) is None:
        raise Refusal(call.words("schedule.no_such", id=number))
    call.tx.delete(SCHEDULES, number)
    call.log()
    call.say(call.words("schedule.removed", id=number, text=one_line(found.message.text)))


def _line(call: Call, each: Schedule) -> Text:
    if not people.is_still_emperor(call.tx, call.settings, each.message.sender):
        return call.words("schedule.stopped_line", id=each.id, text=one_line(each.message.text))
    at = next_run(each.cron, each.after, zone(call.settings))
    coming = "–" if at is None else moment(call, at)
    return call.words(
        "schedule.line", id=each.id, text=one_line(each.message.text), cron=each.cron, next=coming
    )


def _remove_button(call: Call, each: Schedule) -> Button:
    return call.button("schedule.remove", f"/schedule remove {each.id}", id=each.id)
