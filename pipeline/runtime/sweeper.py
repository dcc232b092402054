"""Puts back whatever has fallen: steps without an owner or a queue, and timers that have run out."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial

from config.settings import Settings
from pipeline.engine.engine import Engine, held_for
from pipeline.runtime import retention
from pipeline.runtime.abandonment import abandon
from storage import dockets, queues, steps
from storage.connection import is_outage
from storage.queues import Lease
from storage.records.docket import HoldReason
from storage.store import Store, StoreError, Tx

RETRY_DAMAGED_S = 60

log = logging.getLogger(__name__)


class Sweeper:
    """Any number may run at once. Only an outage of the store raises; a damaged record is logged."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._shunned: dict[str, float] = {}

    def reopen(self) -> None:
        """A start may have mended a key, a budget or a fault, so try again whatever waits for one."""
        queues.set_limits(self._store, self._settings.limits)
        self._store.redis.delete(steps.ABANDONED)
        for reason in ("credentials", "budget"):
            self.guarded(f"{reason} holds", partial(self._wake, reason))

    def revive(self, leases: Iterable[Lease], *, died: bool = True) -> None:
        for lease in leases:
            self._mend(lease.step, partial(steps.revive, epoch=lease.epoch, died=died))
            log.info("Step %s lost its worker %s, and will run again", lease.step, lease.owner)

    def requeue_strays(self) -> None:
        for id in queues.strays(self._store):
            self._mend(id, steps.push_again)

    def fire_timers(self) -> None:
        for docket in dockets.due(self._store, time.time()):
            self._change(docket, lambda engine, docket: engine.tick(docket))

    def tidy(self) -> None:
        """The slow rounds: steps that the queues have forgotten, and RQ's leftovers."""
        for id in steps.unplaced(self._store):
            self._mend(id, steps.replace)
        queues.delete_leftovers(self._store)

    def expire(self) -> None:
        days = self._settings.limits.retention_days
        self.guarded("retention", lambda: retention.expire(self._store, time.time() - days * 86400))

    def guarded(self, what: str, work: Callable[[], object], rest_s: float = RETRY_DAMAGED_S) -> None:
        """Do the work. If it breaks, log that and leave it alone for a while."""
        if self._shunned.get(what, 0) > time.monotonic():
            return
        try:
            work()
        except Exception as error:
            if is_outage(error):
                raise
            self._shunned[what] = time.monotonic() + rest_s
            log.exception("Could not attend to %s", what)

    def _wake(self, reason: HoldReason) -> None:
        for docket in held_for(self._store, reason):
            self._change(docket, lambda engine, docket: engine.wake(docket, reason))

    def _change(self, docket: str, change: Callable[[Engine, str], object]) -> None:
        self.guarded(
            docket, lambda: self._store.transact(lambda tx: change(Engine(tx, self._settings), docket))
        )

    def _mend(self, id: str, change: Callable[[Tx, str], None]) -> None:
        try:
            self._store.transact(lambda tx: change(tx, id))
        except StoreError as error:
            abandon(self._store, self._settings, id, error)
