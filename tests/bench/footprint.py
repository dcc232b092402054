"""What the bot costs before it does anything: its memory, and the time that it takes to start."""

import time
from statistics import median

from tests.bench import orders
from tests.bench.chat import chatting
from tests.bench.figures import Figure
from tests.bench.rig import BareRig, Rig

SETTLE_S = 1
MESSAGES = 10
TARGET = 195e6


def memory(size):
    with BareRig(chatting) as stage:
        stage.start()
        bare = _after_talk(stage)
    with Rig(chatting) as rig:
        found = {"just started": _pss(rig.ready()), "after small talk": _after_talk(rig)}
        idle = len(rig.processes())
        rig.model.script = orders.full_court()
        rig.order(orders.text())
        # The workers that did the edict leave when they have been idle for a while, and a new one is forked.
        workers = set(rig.bot.named("worker"))
        rig.bot.until(lambda: len(now := rig.processes()) == idle and workers.isdisjoint(now))
        rig.model.script = chatting
        found["after an edict and more small talk"] = _after_talk(rig)
    return [
        Figure(f"Idle memory with Telegram, PSS, {when}", pss, "MB", bare, "a bare bot", at_most=TARGET)
        for when, pss in found.items()
    ]


def _after_talk(stage):
    for _ in range(MESSAGES):
        stage.ask("Good morning")
    return _pss(stage)


def _pss(stage):
    time.sleep(SETTLE_S)
    return sum(process.memory_full_info().pss for process in stage.processes())


def start(size):
    # The first start may have bytecode to write.
    _start(Rig)
    ours, bare = zip(*((_start(Rig), _start(BareRig)) for _ in range(size(3))), strict=True)
    (poll, reply), (bare_poll, bare_reply) = (map(median, zip(*each, strict=True)) for each in (ours, bare))
    return [
        Figure("Start to first poll, median", poll, "s", bare_poll, "a bare bot", at_most=1.5),
        Figure("Start to the reply to a waiting message, median", reply, "s", bare_reply, "a bare bot"),
    ]


def _start(kind):
    """The seconds to the first poll, and to the first reply."""
    with kind(chatting) as stage:
        stage.owner.say("Good morning")
        polls = []
        reply, _ = stage.timed(lambda: polls.append(stage.start()))
    return polls[0], reply
