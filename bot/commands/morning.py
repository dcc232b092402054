"""/court, the daily digest or "morning court" (rule H5)."""

from datetime import timedelta

from bot.commands.archive import memorial_line
from bot.commands.call import Call
from bot.commands.money import spent
from bot.commands.overview import (
    LISTED,
    open_section,
    paragraphs,
    section,
    waiting_decisions,
    waiting_section,
)
from bot.commands.registry import command
from pipeline.rules.recurrence import DAY_S
from storage import dockets, ledger, people, schedules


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
    for each in schedules.listed(call.tx):
        if each.with_court and people.is_still_emperor(call.tx, call.settings, each.message.sender):
            call.engine.run_watch(each.id)
