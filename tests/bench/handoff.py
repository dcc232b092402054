"""From one agent's answer to the next agent's request."""

from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from storage.server import Server
from tests.bench import orders
from tests.bench.figures import Figure
from tests.bench.rig import Rig, running
from tests.fakes.anthropic import FakeAnthropic
from tests.support import scripts
from tests.support.waiting import until

VETOES = 2
DIRECT = {("plan", "review"), ("review", "plan")}
"""The hand-offs with no git or check between the two agents."""
WARM_HOPS = 4


def measure(size):
    with Rig(vetoing_court()) as rig:
        rig.ready().order(orders.text())
        samples = [gap for _ in range(size(10)) for gap in sample(rig)]
    bare = median(bare_hops(size(100)))
    name = "A hand-off, answer received to next request sent, median"
    return [Figure(name, median(samples), "ms", bare, "a bare durable RQ hop", times=2)]


def vetoing_court():
    """Each veto adds two hand-offs to an edict."""

    def review(request):
        vetoes = sum(message["role"] == "assistant" for message in request.messages)
        return scripts.veto() if vetoes < VETOES else scripts.APPROVE

    return orders.full_court(review=review)


def sample(rig):
    """See one edict through, and return the seconds of its hand-offs."""
    requests = rig.model.seen(edict=rig.order(orders.text())[1].id)
    gaps = [b.at - a.answered_at for a, b in pairwise(requests) if (a.phase, b.phase) in DIRECT]
    assert len(gaps) == 2 * VETOES + 1, [request.phase for request in requests]
    return gaps


def bare_hops(count):
    with TemporaryDirectory(prefix="sansheng-bench-") as home, FakeAnthropic() as model:
        server, hops = Server(Path(home)), WARM_HOPS + count
        with server.in_use(), running("bare_hop", server.url, model.url, model.key, str(hops)):
            until(lambda: len(model.requests) == hops)
    return [request.at - float(request.text) for request in model.requests[WARM_HOPS:]]
