"""How soon the bot answers in the chat."""

import threading
import time
from functools import partial
from itertools import cycle, islice
from statistics import median

from tests.bench import orders
from tests.bench.figures import Figure, p95
from tests.bench.rig import BareRig, Rig
from tests.fakes.anthropic import say
from tests.support import scripts
from tests.support.scripts import ScriptedCourt

CLERKS = 12
REST_S = 0.06
"""Between samples, so that each finds the bot waiting in a poll."""


def chatting(request):
    return say("Good morning. All is quiet at court.")


def small_talk(size):
    with Rig(chatting) as rig, BareRig(chatting) as bare:
        rig.ready()
        bare.start()
        ours, theirs = [], []
        for _ in range(1 + size(60)):
            for stage, samples in ((rig, ours), (bare, theirs)):
                samples.append(stage.ask("Good morning"))
                time.sleep(REST_S)
        sizes = rig.model.requests[0].size, bare.model.requests[0].size
    name = "Small talk, update offered to reply sent, median"
    return [
        Figure(name, median(ours[1:]), "ms", median(theirs[1:]), "a bare bot", times=3.5),
        Figure("Small-talk request, first message", sizes[0], "bytes", sizes[1], "a bare bot", at_most=6000),
    ]


def commands(size):
    """The same open edict twice: while its plan is with menxia, and then with every clerk at work."""
    reviewed, never = threading.Event(), threading.Event()
    court = ScriptedCourt(
        plan=orders.wide_plan(CLERKS), review=scripts.APPROVE.held(reviewed), work=scripts.DONE.held(never)
    )
    with Rig(court) as rig:
        rig.ready().owner.say(orders.text())
        rig.bot.until(lambda: rig.model.seen(phase="review"))
        idle = _sample_commands(rig, size(120))
        reviewed.set()
        rig.bot.until(lambda: len(rig.model.seen(phase="work")) == CLERKS)
        busy = _sample_commands(rig, size(120))
        assert not any(request.abandoned.is_set() for request in rig.model.requests)
    name = f"A command or button, with all {CLERKS} clerks busy, p95"
    return [Figure(name, p95(busy), "ms", p95(idle), "with no clerk busy", at_most=0.05)]


def _sample_commands(rig, count):
    _, status = rig.timed(partial(rig.owner.say, "/status 1"), lambda message: message.buttons)
    acts = [
        *(partial(rig.owner.say, command) for command in ("/status", "/board", "/cost", "/help")),
        *(partial(rig.owner.press, status, command) for command in ("/status 1", "/plan 1")),
    ]
    samples = []
    for act in islice(cycle(acts), len(acts) + count):
        time.sleep(REST_S / 2)
        samples.append(rig.timed(act)[0])
    return samples[len(acts) :]
