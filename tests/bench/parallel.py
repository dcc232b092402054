"""Twelve subtasks at once, against one."""

from statistics import median

from storage import audit
from tests.bench import orders
from tests.bench.figures import Figure
from tests.bench.rig import Rig
from tests.support import scripts
from tests.support.scripts import ScriptedCourt

WIDTH = 12
THINKING_S = 5


def measure(size):
    work_of_one, gates_of_one, work, gates = map(
        median, zip(*(_trial() for _ in range(size(3))), strict=True)
    )
    name = f"{WIDTH} subtasks that each wait {THINKING_S} s on the model"
    return [
        Figure(f"{name}: work phases", work, "s", work_of_one, "one subtask", times=1.5),
        Figure(f"{name}: gates after that", gates, "s", gates_of_one, "one subtask"),
    ]


def _trial():
    """On a new bot each time, so that no clerk is left from the trial before."""
    court = ScriptedCourt()
    with Rig(court) as rig:
        rig.ready().order(orders.text())
        court.phases["work"] = _slow_work
        return *_phases(rig, court, 1), *_phases(rig, court, WIDTH)


def _slow_work(request):
    return scripts.work(request).after(0 if request.turn else THINKING_S)


def _phases(rig, court, width):
    """The seconds from dispatch to the last submission, and from there to the last merge."""
    court.phases["plan"] = orders.wide_plan(width)
    _, edict = rig.order(orders.text())
    with rig.bot.store() as store:
        entries = audit.entries(store, edict.id)
    handoffs = [each for each in entries if each.action == "handoff"]
    dispatched = [each.ts for each in handoffs if each.to in orders.MINISTRIES]
    submitted = [each.ts for each in handoffs if each.origin in orders.MINISTRIES]
    merged = [each.ts for each in entries if each.action == "merged"]
    assert len(dispatched) == len(submitted) == len(merged) == width, entries
    return max(submitted) - min(dispatched), max(merged) - max(submitted)
