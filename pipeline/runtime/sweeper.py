"""Upkeep: requeues lost steps, sets aside those that cannot be ended, fires timers, expires old data."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import cast

from config.logs import redact
from config.settings import Settings
from config.text import clean
from pipeline.engine.engine import Engine
from pipeline.engine.rule_runner import held_for
from pipeline.research import trail
from pipeline.rules.gist import explained
from storage import audit, dockets, outbox, preferences, queues, space, steps
from storage.connection import is_outage
from storage.errors import FilesUnavailable
from storage.queues import Lease
from storage.records.chat import Chat, Say
from storage.records.docket import HoldReason, QueuedStep
from storage.records.report import AuditEntry
from storage.store import Store, StoreError, Tx

RETRY_DAMAGED_S = 60
EXPIRY_BATCH = 100
DETAIL_CHARS = 500

log = logging.getLogger(__name__)


class Sweeper:
    """Any number may run at once. Only an outage of the store raises; a damaged record is logged."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._retry_at: dict[str, float] = {}

    def reopen(self) -> None:
        """At a start, retry held and abandoned steps: what stopped them may have been mended."""
        queues.set_limits(self._store, self._settings.limits)
        self._store.redis.delete(steps.ABANDONED)
        for reason in ("credentials", "budget"):
            self.guarded(f"{reason} holds", partial(self._wake, reason))

    def revive(self, leases: Iterable[Lease], *, died: bool = True) -> None:
        for lease in leases:
            self._change_step(lease.step, partial(steps.revive, epoch=lease.epoch, died=died))
            log.info("Step %s lost its worker %s, and will run again", lease.step, lease.owner)

    def requeue_strays(self) -> None:
        for id in queues.strays(self._store):
            self._change_step(id, steps.push_again)

    def fire_timers(self) -> None:
        for docket in dockets.due(self._store, time.time()):
            self._change_docket(docket, lambda engine, docket: engine.tick(docket))

    def tidy(self) -> None:
        """Requeue steps that are in no queue, and delete RQ's leftover keys. This is slow."""
        for id in steps.unplaced(self._store):
            self._change_step(id, steps.replace)
        queues.delete_leftovers(self._store)

    def expire(self) -> None:
        days = self._settings.limits.retention_days
        self.guarded("retention", lambda: expire_edicts(self._store, time.time() - days * 86400))

    def guarded(self, what: str, work: Callable[[], object], rest_s: float = RETRY_DAMAGED_S) -> None:
        """Do the work. If it breaks, log that and leave it alone for a while."""
        if self._retry_at.get(what, 0) > time.monotonic():
            return
        try:
            work()
        except Exception as error:
            if is_outage(error):
                raise
            self._retry_at[what] = time.monotonic() + rest_s
            if isinstance(error, FilesUnavailable):
                log.warning("Could not attend to %s: %s", what, error)
            else:
                log.exception("Could not attend to %s", what)

    def _wake(self, reason: HoldReason) -> None:
        for docket in held_for(self._store, reason):
            self._change_docket(docket, lambda engine, docket: engine.wake(docket, reason))

    def _change_docket(self, docket: str, change: Callable[[Engine, str], object]) -> None:
        self.guarded(
            docket, lambda: self._store.transact(lambda tx: change(Engine(tx, self._settings), docket))
        )

    def _change_step(self, id: str, change: Callable[[Tx, str], None]) -> None:
        try:
            self._store.transact(lambda tx: change(tx, id))
        except StoreError as error:
            abandon(self._store, self._settings, id, error)


def expire_edicts(store: Store, closed_before: float) -> None:
    """Drop the conversations and bundles of one batch of closed edicts. Records and reports stay."""

    def change(tx: Tx) -> None:
        tx.watch(dockets.CLOSED)
        done = int(tx.read(dockets.EXPIRED) or 0)
        oldest = tx.redis.zrange(dockets.CLOSED, done, done + EXPIRY_BATCH - 1, withscores=True)
        due = [int(id) for id, at in cast(list[tuple[bytes, float]], oldest) if at < closed_before]
        for id in due:
            space.drop_working_data(tx, id)
            trail.drop(tx, dockets.edict_key(id))
        if due:
            tx.set(dockets.EXPIRED, b"%d" % (done + len(due)))

    store.transact(change)


def describe(error: Exception) -> str:
    """An unexpected error, fit for a record and for the chat."""
    text = str(error) if isinstance(error, StoreError) else f"{type(error).__name__}: {error}"
    return clean(redact(text)[:DETAIL_CHARS])


def abandon(
    store: Store, settings: Settings, id: str, error: Exception, step: QueuedStep | None = None
) -> None:
    """Set aside, until the next start, a step whose failure cannot even be recorded, and tell the chat.

    `step` is the attempt that gives up, or None when the step's own record cannot be read.
    """
    edict = steps.edict_of(step) if step else None
    cause = describe(error)

    def change(tx: Tx) -> None:
        if step:
            steps.fence(tx, step)
        steps.abandon(tx, id)
        agent = step.actor if step else "workshop"
        audit.append(
            tx, AuditEntry(ts=time.time(), task=edict, agent=agent, action="abandoned", reason=cause)
        )
        with suppress(StoreError):
            words = preferences.words(tx, settings)
            text = (
                words("worker.abandoned_edict", id=edict, cause=explained(cause))
                if edict
                else words("worker.abandoned", cause=explained(cause))
            )
            outbox.post(tx, _chat(tx, step), Say(text=text), edict)

    with suppress(steps.Fenced):
        store.transact(change)
        log.error("Step %s is set aside until the next start: %s", id, cause)


def _chat(tx: Tx, step: QueuedStep | None) -> Chat:
    with suppress(StoreError):
        if step and (docket := dockets.load(tx, step.docket)):
            return docket.chat
    return dockets.court(tx).chat
