"""Two bots side by side, one new and one with a long history, measured in turn."""

import re
import time
from contextlib import contextmanager
from functools import partial
from statistics import median

import httpx

from tests.bench import archive, handoff
from tests.bench.chat import REST_S
from tests.bench.figures import Figure
from tests.bench.rig import Rig

PAGES = {
    "the board": "/",
    "the officials": "/officials",
    "the memorials": "/memorials",
    "a search that finds nothing": "/memorials?q=zebra",
}
TARGETS_S = {"/": 0.2, "/memorials?q=zebra": 0.3}


def measure(size):
    total = size(10_000)
    with _rig() as old, _rig() as new:
        archive.age(old, total)
        starts = [_start(old), _start(new)]
        # First what leaves the new bot without a finished edict.
        board = _in_turn(size(50), *(lambda rig=rig: [rig.ask("/board")] for rig in (old, new)))
        with _browser(old) as old_pages, _browser(new) as new_pages:
            first = _open(old_pages, "/") + _open(new_pages, "/")
            pages = {
                name: _in_turn(size(15), partial(_open, old_pages, path), partial(_open, new_pages, path))
                for name, path in PAGES.items()
            }
        handoffs = _in_turn(size(7), partial(handoff.sample, old), partial(handoff.sample, new))

    def figure(what, pair, unit="ms", **target):
        name = f"With {total:,} finished edicts: {what}"
        return Figure(name, pair[0], unit, pair[1], "with none", **target)

    return [
        figure("a hand-off, median", handoffs, times=1.2),
        figure("`/board`, median", board, times=1.2),
        figure("web page, the board, first opening", first, at_most=0.2),
        *(
            figure(f"web page, {name}, median", medians, at_most=TARGETS_S.get(PAGES[name]))
            for name, medians in pages.items()
        ),
        figure("start to first poll", starts, "s"),
    ]


def _rig():
    return Rig(handoff.vetoing_court(), board={"port": 0})


def _start(rig):
    seconds = rig.start()
    rig.bot.ready()
    return seconds


def _in_turn(rounds, *samplers):
    """The median of each sampler's times. Its first turn only warms it up."""
    samples = [[] for _ in samplers]
    for number in range(1 + rounds):
        for sampler, kept in zip(samplers, samples, strict=True):
            time.sleep(REST_S / 2)
            times = sampler()
            kept += times if number else []
    return [median(each) for each in samples]


@contextmanager
def _browser(rig):
    """Logged in by the link that /board gives."""
    rig.bot.until(lambda: "The board is at" in rig.bot.log)
    _, reply = rig.timed(lambda: rig.owner.say("/board"))
    link = re.search(r"(http://127\.0\.0\.1:\d+)/login/\w+", reply.text)
    with httpx.Client(base_url=link[1], trust_env=False) as client:
        assert client.post(link[0]).is_redirect
        yield client


def _open(client, path):
    began = time.perf_counter()
    client.get(path).raise_for_status()
    return [time.perf_counter() - began]
