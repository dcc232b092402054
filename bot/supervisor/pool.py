"""This host's pool of worker processes. It grows as soon as steps wait; idle workers exit by themselves."""

import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from multiprocessing.process import BaseProcess
from uuid import uuid4

from bot.supervisor.children import ChildMain
from config.roles import Actor
from pipeline.runtime.hosts import WorkerHost, by_priority
from pipeline.runtime.worker import serve
from storage.queues import Lease, QueueName, Survey

BESIDES_CLERKS = 4
"""Workers that serve anyone number this many more than `limits.clerks`."""
RESERVED: dict[Actor, int] = {"taizi": 8, "zhongshu": 4, "menxia": 4, "shangshu": 4}
"""When those are all busy, each actor may still have this many of its own; one, if it is not listed."""
UNRESPONSIVE_S = 2
EARLY_EXIT_S = 1


@dataclass
class WorkerProcess:
    process: BaseProcess
    queue_names: frozenset[QueueName]
    reserved_for: Actor | None
    started_at: float
    expected_since: float | None = None
    """Since when work has waited that this worker should take."""
    unresponsive: bool = False
    """It let work wait, so it may be frozen. Nothing is left to it until it is seen working."""


class Pool:
    def __init__(self, host: WorkerHost, start: Callable[[str, ChildMain], BaseProcess]) -> None:
        self._host = host
        self._start = start
        self._workers: dict[str, WorkerProcess] = {}
        self._rest_until = 0.0
        place = f"{socket.gethostname()} {host.settings.home.resolve()}"
        self._prefix = f"worker-{sha256(place.encode(errors='replace')).hexdigest()[:8]}-"

    @property
    def processes(self) -> list[BaseProcess]:
        return [worker.process for worker in self._workers.values()]

    def reap(self) -> bool:
        """Forget the workers that have ended. True if there were any."""
        ended = [name for name, worker in self._workers.items() if worker.process.exitcode is not None]
        for name in ended:
            worker, now = self._workers.pop(name), time.monotonic()
            if (worker.process.exitcode or 0) >= 0 and now - worker.started_at < EARLY_EXIT_S:
                self._rest_until = now + EARLY_EXIT_S
            worker.process.close()
        return bool(ended)

    def orphaned(self, lease: Lease) -> bool:
        """Whether its owner was a worker of this home, now or before a restart, and has ended."""
        return lease.owner.startswith(self._prefix) and lease.owner not in self._workers

    def kill(self, owner: str) -> None:
        """Kill a worker that has stopped renewing its lease, if it is one of ours."""
        if worker := self._workers.get(owner):
            worker.process.kill()

    def scale_up(self, survey: Survey) -> None:
        """Start a worker for each waiting step that no idle worker is about to take."""
        now = time.monotonic()
        busy = {lease.owner for lease in survey.leases}
        for name, worker in self._workers.items():
            late = worker.expected_since is not None and now - worker.expected_since > UNRESPONSIVE_S
            worker.unresponsive = name not in busy and (worker.unresponsive or late)
        idle = [
            worker for name, worker in self._workers.items() if name not in busy and not worker.unresponsive
        ]
        idle.sort(key=lambda worker: len(worker.queue_names))
        expected = []
        served = cache(partial(self._host.queue_names, survey.backlog))
        for queue_name in by_priority(survey.backlog):
            for _ in range(survey.backlog[queue_name]):
                if taker := next((worker for worker in idle if queue_name in worker.queue_names), None):
                    idle.remove(taker)
                    expected.append(taker)
                elif not self._spawn_for(queue_name, served):
                    break
        for worker in self._workers.values():
            worker.expected_since = (worker.expected_since or now) if worker in expected else None
        if not self._workers and now >= self._rest_until:
            self._spawn(served(), None)

    def _spawn_for(self, queue_name: QueueName, served: Callable[[], list[QueueName]]) -> bool:
        kinds = [worker.reserved_for for worker in self._workers.values()]
        general = kinds.count(None) < self._host.settings.limits.clerks + BESIDES_CLERKS
        room = general or kinds.count(queue_name.actor) < RESERVED.get(queue_name.actor, 1)
        if not room or time.monotonic() < self._rest_until or queue_name not in served():
            return False
        if general:
            self._spawn(served(), None)
        else:
            self._spawn([each for each in served() if each.actor == queue_name.actor], queue_name.actor)
        return True

    def _spawn(self, queue_names: list[QueueName], reserved_for: Actor | None) -> None:
        name = self._prefix + uuid4().hex[:8]
        target = partial(serve, self._host.settings, name, queue_names, resident=not self._workers)
        self._workers[name] = WorkerProcess(
            self._start(name, target), frozenset(queue_names), reserved_for, time.monotonic()
        )
