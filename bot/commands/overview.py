"""Formats the lists of edicts and open decisions that several chat commands show."""

from bot.commands.call import Call
from config.settings import local_time
from config.text import one_line
from config.words import Text, flatten, join
from pipeline.rules.labels import state_label
from storage import dockets
from storage.records.chat import Decision
from storage.records.edict import Edict, EdictHeading
from storage.store import Table

LISTED = 10
CAN_WAIT = {"paused": 1, "offer": 2}

HEADINGS = Table(dockets.EDICTS.name, EdictHeading)


def open_headings(call: Call, newest: int | None = None) -> list[EdictHeading]:
    """The open edicts that the sender may see, newest first."""
    index = dockets.OPEN_EDICTS if call.by_emperor else dockets.open_by(call.message.sender.key)
    return call.tx.many(HEADINGS, sorted(map(int, call.tx.members(index)), reverse=True)[:newest])


def closed_headings(call: Call, newest: int) -> list[EdictHeading]:
    """None for a guest, whose closed edicts have no index: /memorials finds them."""
    return call.tx.many(HEADINGS, dockets.closed_ids(call.tx, newest)) if call.by_emperor else []


def waiting_decisions(call: Call) -> list[Decision]:
    """What holds work up comes first, oldest first. Then come pauses, and then offers, newest first."""
    mine = [each for each in dockets.open_decisions(call.tx) if call.message.sender.may_govern(each.owner)]
    return sorted(
        mine, key=lambda each: (CAN_WAIT[each.kind], -each.id) if each.kind in CAN_WAIT else (0, each.id)
    )


def open_section(call: Call) -> Text:
    count = dockets.open_count(call.tx, None if call.by_emperor else call.message.sender.key)
    if not count:
        return call.words("commands.no_open_edicts")
    lines = [
        call.words("overview.edict", id=each.id, title=one_line(each.title), state=state_of(call, each))
        for each in open_headings(call, LISTED)
    ]
    return section(call, call.words("overview.open", count=count), lines, count)


def waiting_section(call: Call, waiting: list[Decision]) -> Text:
    total = len(waiting)
    lines = [
        call.words("overview.decision", id=each.id, text=one_line(flatten(each.text).partition("\n")[0], 70))
        for each in waiting[:LISTED]
    ]
    return section(call, call.words("overview.waiting", count=total), lines, total)


def state_of(call: Call, edict: Edict | EdictHeading) -> Text:
    holds = [call.words(f"hold.{reason}") for reason in edict.holds]
    state = state_label(edict) if isinstance(edict, Edict) else edict.state.value
    return join([call.words(f"state.{state}"), *holds], " · ")


def section(call: Call, heading: Text, lines: list[Text], total: int = 0) -> Text:
    """Nothing if there are no lines. Says how many of `total` are left out."""
    more = call.words("overview.more", count=total - len(lines)) if total > len(lines) else []
    return join([heading, *lines, more]) if lines else []


def paragraphs(*parts: Text) -> Text:
    return join(parts, "\n\n")


def moment(call: Call, at: float) -> str:
    return f"{local_time(call.settings, at):%m-%d %H:%M}"
