"""What must hold after a chaos run. Each function yields the faults that it finds."""

import re
from collections import Counter

from storage import audit, dockets, inbox, outbox, queues, steps
from tests.chaos.orders import SHAPES
from tests.support.gateway import unsent

WEATHER = ("fault", "retry")
"""The audit entries that a flaky model may add."""


def course(store, edict):
    """Everything that the edict's steps committed. A step that committed twice, or never, would change it."""
    entries = [entry for entry in audit.entries(store, edict.id) if entry.action not in WEATHER]
    done = Counter((entry.action, entry.origin, entry.to) for entry in entries)
    return done + Counter({"steps and questions": edict.serial})


def of_edicts(store, exchanges, calm):
    """`calm` are exchanges that met no fault, one of each shape."""
    edicts = store.all(dockets.EDICTS)
    founded = {}
    for exchange in exchanges:
        found = [edict for edict in edicts if edict.request == exchange.order.text]
        if len(found) == 1:
            founded[exchange.order] = found[0]
        else:
            yield f"{exchange.order} became {len(found)} edicts"
    usual = {each.order.shape: course(store, founded[each.order]) for each in calm if each.order in founded}
    for exchange in exchanges:
        if (edict := founded.get(exchange.order)) is None:
            continue
        name = f"Edict {edict.id} ({exchange.order})"
        if edict.open:
            yield f"{name} is stuck in {edict.state.value}: {edict.steps} {edict.holds} {edict.questions}"
            continue
        expected, taken = usual.get(exchange.order.shape, Counter()), course(store, edict)
        if taken != expected:
            yield f"{name} committed {dict(taken - expected)} too often, and lacks {dict(expected - taken)}"
        if exchange.reported != edict.id:
            yield f"{name} was not reported as delivered"
        if exchange.files != SHAPES[exchange.order.shape].files:
            yield f"{name} delivered {exchange.files}"


def leftovers(store):
    left = {
        "steps": store.members(steps.STEPS.index),
        "places in the queues": queues.placed(store),
        "open decisions": dockets.open_decisions(store),
        "unread messages": inbox.waiting(store, "telegram"),
        "unsent messages": unsent(store, "telegram"),
        "messages set aside": outbox.dead_letters(store),
    }
    return [f"There are {what}: {found}" for what, found in left.items() if found]


def of_the_stopped_bot(bot, model, telegram):
    if left := bot.processes():
        yield f"Processes outlived the bot: {left}"
    if clones := list(bot.home.glob("workshop/clones/*")):
        yield f"Clones were left behind: {clones}"
    # Telegram refuses an edit that is repeated, as one must be when its acknowledgement was lost.
    refused = [call for call in telegram.refusals if "not modified" not in call.reply["description"]]
    for refusal in [*model.refused, *refused]:
        yield f"A request was malformed: {refusal}"
    crashes = re.findall(r"^Traceback.*\n(?:[ \t].*\n)+(.*)", bot.output, re.MULTILINE)
    for crash, count in Counter(crashes).items():
        yield f"The log has {count} tracebacks that end in {crash}"
