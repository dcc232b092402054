"""Sets aside, until the next start, a step whose failure cannot even be recorded, and tells the chat."""

import logging
import time
from contextlib import suppress

from config.logs import redact
from config.settings import Settings
from config.text import clean
from config.words import words_for
from storage import audit, dockets, outbox, preferences, steps
from storage.records.chat import Chat, Say
from storage.records.docket import QueuedStep
from storage.records.report import AuditEntry
from storage.store import Store, StoreError, Tx

DETAIL_CHARS = 500

log = logging.getLogger(__name__)


def describe(error: Exception) -> str:
    """An unexpected error, fit for a record and for the chat."""
    text = str(error) if isinstance(error, StoreError) else f"{type(error).__name__}: {error}"
    return clean(redact(text)[:DETAIL_CHARS])


def abandon(
    store: Store, settings: Settings, id: str, error: Exception, step: QueuedStep | None = None
) -> None:
    """`step` is the attempt that gives up, or None when the step's own record cannot be read."""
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
            words = words_for(preferences.in_force(tx, settings).language)
            text = (
                words("worker.abandoned_edict", id=edict, cause=cause)
                if edict
                else words("worker.abandoned", cause=cause)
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
