"""The thread that holds an attempt's lease, and stops the attempt when it is lost or out of time."""

import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from threading import Event, Thread
from typing import Self

from redis import RedisError

from storage import steps
from storage.records.docket import QueuedStep
from storage.store import Store

LOOK_EVERY_S = 0.1
GRACE_S = 5


class LeaseKeeper:
    def __init__(self, store: Store, step: QueuedStep, on_hang: Callable[[], None]) -> None:
        """`on_hang` is called, in the keeper's thread, if the attempt ignores `stop` for `GRACE_S`."""
        self.stop = Event()
        self.timed_out = False
        self._store = store
        self._step = step
        self._on_hang = on_hang
        self._ended = Event()

    def __enter__(self) -> Self:
        Thread(target=copy_context().run, args=(self._keep,), name="lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def _keep(self) -> None:
        deadline = time.monotonic() + self._step.limit_s
        while not self._ended.wait(LOOK_EVERY_S):
            owned = self._renew()
            overdue = time.monotonic() > deadline
            if self.stop.is_set():
                if overdue and not self._ended.is_set():
                    return self._on_hang()
            elif overdue or not owned:
                self.timed_out = owned
                self.stop.set()
                deadline = time.monotonic() + GRACE_S
        return None

    def _renew(self) -> bool:
        # While the store is away nobody else can take the step, and a late write would be fenced.
        with suppress(RedisError):
            return steps.renew(self._store, self._step)
        return True
