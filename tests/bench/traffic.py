"""What an edict sends to the model."""

from tests.bench import orders
from tests.bench.caching import PromptCache
from tests.bench.figures import Table
from tests.bench.rig import Rig
from tests.support import scripts


def measure(size):
    court, totals, details = orders.full_court(), [], []
    with Rig(court) as rig:
        rig.ready()
        for kind, mode, triage in [
            ("Fast track", "fast_track", orders.fast_track()),
            ("Full", "full", scripts.edict()),
        ]:
            court.phases["triage"], cache = triage, PromptCache()
            first, second = _requests(rig, mode), _requests(rig, mode)
            cold, warm = ([cache.share(each.body) for each in requests] for requests in (first, second))
            sent = sum(request.size for request in first)
            totals.append([kind, len(first), f"{sent:,}", _overall(first, cold), _overall(second, warm)])
            details += [
                [kind, f"{request.agent}, {request.phase}", f"{request.size:,}", f"{a:.0%}", f"{b:.0%}"]
                for request, a, b in zip(first, cold, warm, strict=True)
            ]
    shares = ["Cacheable, first edict", "Cacheable, next edict"]
    return [
        Table(["Edict", "Model calls", "Request bytes", *shares], totals),
        Table(["Edict", "Request", "Bytes", *shares], details),
    ]


def _requests(rig, mode):
    before = len(rig.model.requests)
    assert rig.order(orders.text())[1].mode == mode
    return rig.model.requests[before:]


def _overall(requests, shares):
    cached = sum(request.size * share for request, share in zip(requests, shares, strict=True))
    return f"{cached / sum(request.size for request in requests):.0%}"
