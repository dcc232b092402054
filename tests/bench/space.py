"""What years of edicts cost in the store's memory and at a start, and what large files cost at their peak."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median
from threading import Event

import psutil

from tests.bench import archive, orders
from tests.bench.figures import Figure
from tests.bench.rig import Rig, is_report
from tests.fakes.anthropic import call
from tests.support import scripts
from tests.support.scripts import ScriptedCourt

YEAR = 7_300
YEARS_BYTES = 30e6
STARTS = 5
BYTES_IN, BYTES_OUT = 19_000_000, 21_000_000
PEAK_BYTES = 400e6
SAMPLE_S = 0.02


def year(size):
    return _aged(size(YEAR), size(STARTS))


def decade(size):
    return _aged(size(10 * YEAR), size(STARTS))


def _aged(total, starts):
    court = ScriptedCourt(plan=orders.wide_plan(3))
    with Rig(court) as old, Rig(court) as new:
        archive.age(old, total)
        memory = _store_memory(old), _store_memory(new)
        times = [
            median(each) for each in zip(*((_start(old), _start(new)) for _ in range(starts)), strict=True)
        ]
    name, limit = f"With {total:,} closed edicts", YEARS_BYTES * total / YEAR
    return [
        Figure(f"{name}: the store's memory", memory[0], "MB", memory[1], "with none", at_most=limit),
        Figure(f"{name}: start to first poll, median", times[0], "s", times[1], "with none", times=1.2),
    ]


def _store_memory(rig):
    with rig.bot.store() as store:
        return store.redis.info("memory")["used_memory"]


def _start(rig):
    seconds = rig.start()
    rig.bot.ready().stop()
    return seconds


def large_files(size):
    """Both files are random, so nothing compresses them."""
    make = call("run", command=f"head -c {BYTES_OUT} /dev/urandom > out.bin")
    court = ScriptedCourt(
        plan=scripts.plan(scripts.subtask("T1", "out.bin")), work=scripts.turns(make, scripts.DONE)
    )
    data, done = random.Random(1).randbytes(BYTES_IN), Event()
    with Rig(court) as rig, ThreadPoolExecutor(1) as sampler:
        idle, before = _pss(rig.ready()), _store_memory(rig)
        peak = sampler.submit(_peak, rig, done)
        try:
            rig.timed(lambda: rig.owner.send_file("in.bin", data, caption=orders.text()), is_report)
            assert len(rig.owner.wait_for(lambda message: message.file_name == "out.bin").data) == BYTES_OUT
        finally:
            done.set()
        name = "With 19 MB in and 21 MB out"
        return [
            Figure(
                f"{name}: all processes' peak, PSS", peak.result(), "MB", idle, "idle", at_most=PEAK_BYTES
            ),
            Figure(f"{name}: the store's memory afterwards", _store_memory(rig), "MB", before, "before"),
        ]


def _peak(rig, done):
    peak = 0
    while not done.wait(SAMPLE_S):
        peak = max(peak, _pss(rig))
    return peak


def _pss(rig):
    total = 0
    for process in rig.processes():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total
