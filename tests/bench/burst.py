"""Many edicts sent at once. Each is a direct order, the cheapest kind that does real work."""

import time
from dataclasses import astuple, dataclass
from functools import cache
from statistics import median

from storage import dockets
from tests.bench import orders
from tests.bench.figures import Figure
from tests.bench.rig import Rig, is_report
from tests.support.scripts import ScriptedCourt, writes

ALONE = 3


@dataclass(frozen=True)
class Each:
    """Seconds for each edict."""

    elapsed: float
    bot_cpu: float
    fakes_cpu: float


def hundred(size):
    count = size(100)
    alone, together = _measure(count)
    return _figures(count, together, alone, "one at a time")


def thousand(size):
    count, fewer = size(1000), size(100)
    return _figures(count, _measure(count)[1], _measure(fewer)[1], f"{fewer} at once", times=1.3)


def _figures(count, each, baseline, against, times=None):
    name = f"{count:,} edicts sent at once, all delivered"
    return [
        Figure(f"{name}: time for each", each.elapsed, "ms", baseline.elapsed, against, times=times),
        Figure(
            f"{name}: CPU for each, outside the sandbox", each.bot_cpu, "ms", each.fakes_cpu, "the fakes' own"
        ),
    ]


@cache
def _measure(count):
    """On a new bot: one edict at a time, and then `count` at once."""
    court = ScriptedCourt(work=lambda request: writes({f"{request.edict}.txt": f"Hello {request.edict}\n"}))
    with Rig(court) as rig:
        rig.ready()
        _, *alone = [_send(rig, 1) for _ in range(1 + ALONE)]
        together = _send(rig, count)
        _check(rig, 1 + ALONE + count)
    return Each(*map(median, zip(*map(astuple, alone), strict=True))), together


def _send(rig, count):
    def send():
        for number in range(count):
            rig.owner.say(f"/direct {orders.MINISTRIES[number % 4]} {orders.text()}")

    bot, fakes = rig.cpu_s(), time.process_time()
    seconds, _ = rig.timed(send, lambda message: message.file_name, count)
    return Each(seconds / count, (rig.cpu_s() - bot) / count, (time.process_time() - fakes) / count)


def _check(rig, count):
    """Every edict has had one report and its own file, and is recorded as delivered."""
    ids = range(1, count + 1)
    with rig.bot.store() as store:
        statuses = [edict.report and edict.report.status for edict in store.many(dockets.EDICTS, ids)]
    assert statuses == ["delivered"] * count
    assert sum(map(is_report, rig.owner.messages)) == count
    assert rig.owner.files == {f"{id}.txt": f"Hello {id}\n".encode() for id in ids}
