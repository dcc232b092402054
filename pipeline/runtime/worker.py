"""The RQ worker process. A job only names a step; the claim in the store decides whether it runs."""

import logging
import os
import socket
import time
from collections.abc import Sequence
from importlib import import_module
from types import FrameType
from typing import Any

from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer

from config import prompting
from config.settings import Settings
from pipeline.agents import phases
from pipeline.model import client
from pipeline.runtime.runner import StepRunner, perform
from pipeline.steps import dispatch
from storage.connection import SOCKET_TIMEOUT_S, connect
from storage.queues import QueueName
from storage.records.base import build_validators

IDLE_S = 20
HEARTBEAT_S = 30


class Worker(SimpleWorker):
    """RQ's loop without its bookkeeping: leases do that, and each write would delay a step by an fsync."""

    def __init__(
        self, runner: StepRunner, name: str, queue_names: Sequence[QueueName], resident: bool = False
    ) -> None:
        """A resident worker waits for ever, as long as it has only done triage and so is still small."""
        super().__init__(
            [queue_name.name for queue_name in queue_names],
            name=name,
            connection=runner.store.redis,
            serializer=JSONSerializer,
            # RQ blocks for 15 s less than this, which keeps its reads within the client's timeout.
            worker_ttl=SOCKET_TIMEOUT_S,
            prepare_for_work=False,
        )
        # Each attempt logs one line of its own, which names the edict.
        self.log.setLevel(logging.WARNING)
        self.hostname, self.pid = socket.gethostname(), os.getpid()
        self._runner = runner
        self._resident = resident
        self._busy = False
        self._beat_at = time.monotonic()

    def execute_job(self, job: Job, queue: Queue) -> None:
        # The function that a job names is never imported: writing to Redis must not mean running code.
        id, epoch = job.args
        self._resident &= QueueName.from_key(queue.key).actor == "taizi"
        self._busy = True
        self._runner.run(id, epoch, self.name)
        self._busy = False

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        return super().dequeue_job_and_maintain_ttl(timeout, None if self._resident else IDLE_S)

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        self._stop_requested = True
        if not self._busy:
            raise StopRequested

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        if time.monotonic() - self._beat_at > HEARTBEAT_S:
            self._beat_at = time.monotonic()
            super().heartbeat(timeout, pipeline)

    def bootstrap(self, *_: Any, **__: Any) -> None:
        self.register_birth()  # type: ignore[no-untyped-call]

    def set_state(self, state: str, pipeline: Any = None) -> None:
        self._state = state

    def check_for_suspension(self, burst: bool) -> None:
        """The emperor pauses edicts; nobody pauses workers."""

    def run_maintenance_tasks(self) -> None:
        """The sweeper does this."""


def warm(settings: Settings) -> None:
    """Do once, before any fork, what every worker would otherwise do for itself."""
    client.warm(settings)
    phases.warm()
    if any(agent.coder for agent in settings.agents.values()):
        import_module("pipeline.coders.step")
    dispatch.warm(settings)
    prompting.warm(settings.home)
    build_validators()
    time.strptime("0", "%S")  # RQ parses each job's dates with it, and it loads its module late.


def serve(settings: Settings, name: str, queue_names: Sequence[QueueName], resident: bool) -> int:
    """A worker process's whole life. After SIGTERM it finishes its step and takes no other."""
    runner = StepRunner(connect(settings), settings, perform, on_hang=lambda: os._exit(1))
    Worker(runner, name, queue_names, resident).work()
    return 0
