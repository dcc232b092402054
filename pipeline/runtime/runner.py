"""Runs one attempt at a step: claims it, holds its lease, performs it, and records the outcome."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event, Thread
from typing import Self

from redis import RedisError

from config import logs
from config.settings import Settings
from config.words import Words
from pipeline.abort import Aborted
from pipeline.agents import phases, transcription
from pipeline.engine.attempt import Attempt
from pipeline.engine.engine import Engine
from pipeline.rules import fallback
from pipeline.rules.events import Baselined, Failed, Integrated, Outcome, Verified
from pipeline.runtime.hosts import has_project
from pipeline.runtime.sweeper import abandon, describe
from pipeline.sandbox.process import DISK_FULL
from pipeline.steps import dispatch
from storage import preferences, steps
from storage.connection import is_outage
from storage.errors import FilesUnavailable
from storage.records.docket import QueuedStep
from storage.records.tasks import CodeTask, Ping, Transcribe, Work
from storage.steps import Claim, Fenced
from storage.store import Store, StoreError, Tx

MOST_DEATHS = 20
FULL_BELOW_BYTES = 5_000_000
LOOK_EVERY_S = 0.1
GRACE_S = 5

log = logging.getLogger(__name__)


class LeaseKeeper:
    """The thread that holds an attempt's lease, and stops the attempt when it is lost or out of time."""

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


@dataclass(frozen=True)
class StepRunner:
    """Only an outage of the store raises. The step then keeps its lease, and is revived when that lapses."""

    store: Store
    settings: Settings
    perform: Callable[[Attempt], Outcome]
    on_hang: Callable[[], None]
    """Ends the process: nothing else stops a thread that will not listen."""

    def run(self, id: str, epoch: int, owner: str) -> None:
        try:
            claim = steps.claim(self.store, id, epoch, owner)
        except StoreError as error:
            return abandon(self.store, self.settings, id, error)
        if claim is None:
            return None
        step = claim.step

        def hung() -> None:
            log.error("Step %s does not stop; ending its worker", step.id)
            try:
                if keeper.timed_out:
                    self._finish(step, self._timeout(step))
            finally:
                self.on_hang()

        keeper = LeaseKeeper(self.store, step, hung)
        began = time.monotonic()
        with logs.about(steps.edict_of(step), step.actor), keeper:
            outcome = self._attempt(claim, keeper)
            if isinstance(outcome, Failed):
                outcome = self._explained(outcome)
            elif isinstance(outcome, Baselined | Verified | Integrated) and _is_full(self.settings.home):
                # On a full disk any command may fail, which would blame the work or pass for its proof.
                outcome = self._disk_full(self._words().line("worker.checks_void"))
            if keeper.stop.is_set():
                # Whatever an interrupted attempt returns may be an effect of the interruption.
                outcome = self._timeout(step) if keeper.timed_out else None
            if outcome is not None:
                self._finish(step, outcome)
            log.info("Step %s, after %.2f s: %s", step.id, time.monotonic() - began, _for_log(outcome))
        return None

    def _attempt(self, claim: Claim, keeper: LeaseKeeper) -> Outcome | None:
        queued = claim.step

        def begin(tx: Tx) -> Attempt:
            engine = Engine.for_step(tx, self.settings, queued)
            docket, step, court = engine.begin(queued)
            return Attempt(self.store, engine.settings, queued, step, docket, court, keeper.stop)

        try:
            if claim.deaths >= MOST_DEATHS:
                return Failed("broken", self._words().line("worker.deaths", count=claim.deaths))
            attempt = self.store.transact(begin)
            if queued.project and not has_project(attempt.settings, queued.project):
                return Failed("broken", attempt.words.line("worker.no_project", project=queued.project))
            return self.perform(attempt)
        except (Fenced, Aborted):
            return None
        except FilesUnavailable as error:
            return Failed("transient", describe(error))
        except Exception as error:
            if is_outage(error):
                raise
            if not self._lacked_room(describe(error)):
                log.exception("Step %s broke", queued.id)
            return Failed("broken", describe(error))

    def _explained(self, fault: Failed) -> Failed:
        # The detail is often in another program's words, and goes to the audit log and the chat.
        detail = logs.redact(fault.detail)
        if fault.kind == "broken" and self._lacked_room(detail):
            return self._disk_full(detail)
        return replace(fault, detail=detail)

    def _lacked_room(self, detail: str) -> bool:
        """The disk is full, or the step's own git was stopped to keep it from that."""
        return DISK_FULL in detail or _is_full(self.settings.home)

    def _disk_full(self, detail: str) -> Failed:
        home = str(self.settings.home)
        return Failed("transient", self._words().line("worker.disk_full", home=home, detail=detail))

    def _finish(self, step: QueuedStep, outcome: Outcome) -> None:
        try:
            with suppress(Fenced):
                self.store.transact(lambda tx: Engine.for_step(tx, self.settings, step).finish(step, outcome))
        except Exception as error:
            if is_outage(error):
                raise
            log.exception("The outcome of step %s could not be recorded", step.id)
            if isinstance(outcome, Failed) and outcome.kind == "broken":
                abandon(self.store, self.settings, step.id, error, step)
            else:
                self._finish(step, Failed("broken", describe(error)))

    def _words(self) -> Words:
        return preferences.words(self.store, self.settings)

    def _timeout(self, step: QueuedStep) -> Failed:
        words = self._words()
        return Failed("timeout", words.line("worker.timeout", limit=words.duration(step.limit_s)))


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < FULL_BELOW_BYTES
    return False


def _for_log(outcome: Outcome | None) -> str:
    if isinstance(outcome, Failed):
        return f"failed ({outcome.kind}): {outcome.detail}"
    return type(outcome).__name__ if outcome else "revoked"


def perform(attempt: Attempt) -> Outcome:
    if isinstance(attempt.step.task, CodeTask):
        return dispatch.perform(attempt)
    if isinstance(task := attempt.step.task, Transcribe) and task.message.recording:
        return transcription.transcribe(attempt, task.message.recording)
    if attempt.court.is_tripped(attempt.step.agent) and not isinstance(attempt.step.task, Ping):
        return Failed("breaker", "")
    if _is_for_a_coder(attempt):
        from pipeline.coders import step

        return phases.on_serving_provider(attempt, step.perform)
    return phases.perform(attempt)


def _is_for_a_coder(attempt: Attempt) -> bool:
    agent, task = attempt.step.agent, attempt.step.task
    if agent == "workshop" or not (isinstance(task, Work) and attempt.settings.coder_of(agent)):
        return False
    subtask = attempt.edict.subtasks[task.subtask]
    on_fallback = fallback.serves(attempt.settings, attempt.court, agent, time.time())
    return not (subtask.coder_failed or (subtask.coder_failed_on_fallback and on_fallback))
