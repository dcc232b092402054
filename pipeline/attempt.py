"""One attempt at a step, from its claim to its ending."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from config import logs
from config.settings import Settings
from config.words import Words, words_for
from pipeline.abandonment import abandon, describe
from pipeline.engine import Engine
from pipeline.hosts import has_project
from pipeline.lease_keeper import LeaseKeeper
from pipeline.rules.events import Ending, Failed
from pipeline.run import Run
from storage import preferences, steps
from storage.connection import is_outage
from storage.records.step import Step
from storage.steps import Claim, Fenced
from storage.store import Store, StoreError, Tx

MOST_DEATHS = 20
FULL_BELOW_BYTES = 5_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempts:
    """Only an outage of the store raises. The step then keeps its lease, and is revived when that lapses."""

    store: Store
    settings: Settings
    perform: Callable[[Run], Ending]
    on_hang: Callable[[], None]
    """Ends the process: nothing else stops a thread that will not listen."""

    def make(self, id: str, epoch: int, owner: str) -> None:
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
            ending = self._ending(claim, keeper)
            if isinstance(ending, Failed):
                ending = self._explained(ending)
            if keeper.stop.is_set():
                # Whatever an interrupted attempt returns may be an effect of the interruption.
                ending = self._timeout(step) if keeper.timed_out else None
            if ending is not None:
                self._finish(step, ending)
            log.info("Step %s, after %.2f s: %s", step.id, time.monotonic() - began, _outcome(ending))
        return None

    def _ending(self, claim: Claim, keeper: LeaseKeeper) -> Ending | None:
        step = claim.step

        def begin(tx: Tx) -> Run:
            engine = Engine.for_step(tx, self.settings, step)
            docket, duty, court = engine.begin(step)
            return Run(self.store, engine.settings, step, duty, docket, court, keeper.stop)

        try:
            if claim.deaths >= MOST_DEATHS:
                return Failed("broken", self._words().line("worker.deaths", count=claim.deaths))
            run = self.store.transact(begin)
            if step.project and not has_project(run.settings, step.project):
                return Failed("broken", run.words.line("worker.no_project", project=step.project))
            return self.perform(run)
        except Fenced:
            return None
        except Exception as error:
            if is_outage(error):
                raise
            log.exception("Step %s broke", step.id)
            return Failed("broken", describe(error))

    def _explained(self, fault: Failed) -> Failed:
        # The detail is often in another program's words, and goes to the audit log and the chat.
        detail, home = logs.redact(fault.detail), self.settings.home
        if fault.kind == "broken" and _is_full(home):
            return Failed("transient", self._words().line("worker.disk_full", home=str(home), detail=detail))
        return replace(fault, detail=detail)

    def _finish(self, step: Step, ending: Ending) -> None:
        try:
            with suppress(Fenced):
                self.store.transact(lambda tx: Engine.for_step(tx, self.settings, step).finish(step, ending))
        except Exception as error:
            if is_outage(error):
                raise
            log.exception("The ending of step %s could not be recorded", step.id)
            if isinstance(ending, Failed) and ending.kind == "broken":
                abandon(self.store, self.settings, step.id, error, step)
            else:
                self._finish(step, Failed("broken", describe(error)))

    def _timeout(self, step: Step) -> Failed:
        words = self._words()
        return Failed("timeout", words.line("worker.timeout", limit=words.duration(step.limit_s)))

    def _words(self) -> Words:
        return words_for(preferences.in_force(self.store, self.settings).language)


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < FULL_BELOW_BYTES
    return False


def _outcome(ending: Ending | None) -> str:
    if isinstance(ending, Failed):
        return f"failed ({ending.kind}): {ending.detail}"
    return type(ending).__name__ if ending else "revoked"
