"""This host's workers. The pool grows the moment work waits; idle workers leave by themselves."""

import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from multiprocessing.process import BaseProcess
from uuid import uuid4

from bot.supervisor.children import Life
from config.roles import Actor
from config.settings import Settings
from pipeline.hosts import Host, by_turn
from storage.lanes import Lane
from storage.queues import Lease, Survey

BESIDES_CLERKS = 4
"""Workers that serve anyone number this many more than the clerks."""
RESERVED: dict[Actor, int] = {"taizi": 8, "zhongshu": 4, "menxia": 4, "shangshu": 4}
"""When those are all busy, each actor may still have this many of its own; one, if it is not listed."""
DOUBT_S = 2
STILLBORN_S = 1


@dataclass
class Hand:
    process: BaseProcess
    lanes: frozenset[Lane]
    reserved_for: Actor | None
    born: float
    expected_since: float | None = None
    """Since when work has waited that this worker should take."""
    doubted: bool = False
    """It let work wait, so it may be frozen. Nothing is left to it until it is seen working."""


class Pool:
    def __init__(self, host: Host, start: Callable[[str, Life], BaseProcess]) -> None:
        self._host = host
        self._start = start
        self._hands: dict[str, Hand] = {}
        self._rest_until = 0.0
        place = f"{socket.gethostname()} {host.settings.home.resolve()}"
        self._prefix = f"worker-{sha256(place.encode(errors='replace')).hexdigest()[:8]}-"

    @property
    def processes(self) -> list[BaseProcess]:
        return [hand.process for hand in self._hands.values()]

    def reap(self) -> bool:
        """Forget the workers that have ended. True if there were any."""
        ended = [name for name, hand in self._hands.items() if hand.process.exitcode is not None]
        for name in ended:
            hand, now = self._hands.pop(name), time.monotonic()
            if (hand.process.exitcode or 0) >= 0 and now - hand.born < STILLBORN_S:
                self._rest_until = now + STILLBORN_S
            hand.process.close()
        return bool(ended)

    def orphaned(self, lease: Lease) -> bool:
        """Whether its owner was a worker of this home, now or before a restart, and has ended."""
        return lease.owner.startswith(self._prefix) and lease.owner not in self._hands

    def dismiss(self, owner: str) -> None:
        """Kill a worker that has stopped renewing its lease, if it is one of ours."""
        if hand := self._hands.get(owner):
            hand.process.kill()

    def staff(self, survey: Survey) -> None:
        """Start a worker for each waiting step that no idle worker is about to take."""
        now = time.monotonic()
        busy = {lease.owner for lease in survey.leases}
        for name, hand in self._hands.items():
            late = hand.expected_since is not None and now - hand.expected_since > DOUBT_S
            hand.doubted = name not in busy and (hand.doubted or late)
        idle = [hand for name, hand in self._hands.items() if name not in busy and not hand.doubted]
        idle.sort(key=lambda hand: len(hand.lanes))
        expected = []
        served = cache(partial(self._host.lanes, survey.backlog))
        for lane in by_turn(survey.backlog):
            for _ in range(survey.backlog[lane]):
                if taker := next((hand for hand in idle if lane in hand.lanes), None):
                    idle.remove(taker)
                    expected.append(taker)
                elif not self._hire_for(lane, served):
                    break
        for hand in self._hands.values():
            hand.expected_since = (hand.expected_since or now) if hand in expected else None
        if not self._hands and now >= self._rest_until:
            self._hire(served(), None)

    def _hire_for(self, lane: Lane, served: Callable[[], list[Lane]]) -> bool:
        kinds = [hand.reserved_for for hand in self._hands.values()]
        general = kinds.count(None) < self._host.settings.limits.clerks + BESIDES_CLERKS
        room = general or kinds.count(lane.actor) < RESERVED.get(lane.actor, 1)
        if not room or time.monotonic() < self._rest_until or lane not in served():
            return False
        if general:
            self._hire(served(), None)
        else:
            self._hire([each for each in served() if each.actor == lane.actor], lane.actor)
        return True

    def _hire(self, lanes: list[Lane], reserved_for: Actor | None) -> None:
        name = self._prefix + uuid4().hex[:8]
        life = partial(_serve, self._host.settings, name, lanes, resident=not self._hands)
        self._hands[name] = Hand(self._start(name, life), frozenset(lanes), reserved_for, time.monotonic())


def _serve(settings: Settings, name: str, lanes: list[Lane], resident: bool) -> int:
    from pipeline.worker import serve

    return serve(settings, name, lanes, resident)
