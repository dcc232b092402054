"""What must hold after a chaos run. Each function yields the faults that it finds."""

import re
from collections import Counter

from storage import audit, dockets, inbox, outbox, queues, steps
from tests.chaos.orders import FIRST
from tests.support.gateway import unsent
from tests.support.repos import git

WEATHER = ("fault", "retry")
"""The audit entries that a flaky model may add."""
OF_AN_OFFER = {"steps and questions", ("ask", "taizi", "emperor")} | {
    (action, None, None)
    for action in ("ruling", "errand_begun", "errand_failed", "errand_done", "offer_closed")
}
FILTERED = "230028"
TOLD_WITHIN_S = 60


def of_run(run, repo):
    """Once the bot has stopped."""
    exchanges = run.emperors.exchanges
    yield from of_the_stopped_bot(run.bot, run.model, run.platforms)
    yield from of_repository(repo, exchanges)
    yield from of_spells([spell for each in run.weathers.values() for spell in each.spells], run.emperors)
    with run.bot.store() as store:
        yield from of_edicts(store, exchanges, exchanges[: run.calm], run.full_disks)
        yield from of_notices(store, run.emperors)
        yield from leftovers(store, run.plan.channels)


def course(store, edict):
    """Everything that the edict's steps committed. A step that committed twice, or never, would change it."""
    entries = [entry for entry in audit.entries(store, edict.id) if entry.action not in WEATHER]
    done = Counter((entry.action, entry.origin, entry.to) for entry in entries)
    return done + Counter({"steps and questions": edict.serial})


def of_edicts(store, exchanges, calm, full_disks=()):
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
        met_full_disk = any(edict.created_at < end and start < edict.closed_at for start, end in full_disks)
        if taken != expected and not is_excused(store, edict, taken, expected, met_full_disk):
            yield f"{name} committed {dict(taken - expected)} too often, and lacks {dict(expected - taken)}"
        if exchange.reported != edict.id:
            yield f"{name} was not reported as delivered"
        files = dict(exchange.files)
        patch = files.pop("patch", b"")
        if files != exchange.order.files or (FIRST in patch) != exchange.order.in_project:
            yield f"{name} delivered {exchange.files}"


def is_excused(store, edict, taken, expected, met_full_disk):
    """A merge that was cut off is offered again, and a full disk may cost a redo or a question."""
    failures = [entry.reason for entry in audit.entries(store, edict.id) if entry.action == "errand_failed"]
    if failures and (met_full_disk or all("was cut off" in reason for reason in failures)):
        taken, expected = (
            Counter({what: count for what, count in each.items() if what not in OF_AN_OFFER})
            for each in (taken, expected)
        )
    return taken >= expected if met_full_disk else taken == expected


def leftovers(store, channels):
    left = {
        "steps": store.members(steps.STEPS.index),
        "places in the queues": queues.placed(store),
        "open decisions": dockets.open_decisions(store),
        "unread messages": [each for name in channels for each in inbox.waiting(store, name)],
        "unsent messages": sum(unsent(store, name) for name in channels),
    }
    return [f"There are {what}: {found}" for what, found in left.items() if found]


def of_notices(store, emperors):
    """Each message that was set aside has been told of, in its own chat."""
    told = {(each.platform.name, number) for each in emperors.all for number in each.notices}
    for letter in outbox.dead_letters(store):
        if (letter.channel, letter.number) not in told:
            yield f"A message was set aside in silence: {letter}"


def of_spells(spells, emperors):
    """A notice that files are late is later text, so it also shows that they held up nothing."""
    for spell in spells:
        muted = any(other.kind in ("text", "late") and other.overlaps(spell) for other in spells)
        if spell.kind == "file" and not muted and spell.end - (spell.first_hit or spell.end) > TOLD_WITHIN_S:
            here = [each for each in emperors.all if each.platform.name == spell.channel]
            if not any(spell.start < at < spell.end for each in here for at in each.told_of_delay_at):
                yield f"Nobody was told while files failed: {spell}"


def of_repository(repo, exchanges):
    """The owner's main branch has each order's file from one commit, and their checkout is clean."""
    if dirt := git(repo, "status", "--short") or [path.name for path in repo.glob(".git/**/*.lock")]:
        yield f"The owner's repository was left with {dirt}"
    added = Counter(git(repo, "log", "main", "--no-merges", "--format=", "--name-only").split())
    for order in (each.order for each in exchanges if each.order.in_project):
        path = repo / order.path("hello")
        if added[path.name] != 1 or not path.exists() or path.read_bytes() != FIRST:
            yield f"{order} is in {added[path.name]} commits of main, or its file is wrong"


def of_the_stopped_bot(bot, model, platforms):
    if left := bot.processes():
        yield f"Processes outlived the bot: {left}"
    if clones := list(bot.home.glob("workshop/clones/*")):
        yield f"Clones were left behind: {clones}"
    refused = [each for platform in platforms for each in platform.refusals if FILTERED not in str(each)]
    for refusal in [*model.refused, *refused]:
        yield f"A request was malformed: {refusal}"
    crashes = re.findall(r"^Traceback.*\n(?:[ \t].*\n)+(.*)", bot.output, re.MULTILINE)
    for crash, count in Counter(crashes).items():
        yield f"The log has {count} tracebacks that end in {crash}"
