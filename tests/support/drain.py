"""Run the court in this process, through real RQ."""

import time
from uuid import uuid4

from pipeline.runtime.hosts import WorkerHost
from pipeline.runtime.runner import StepRunner
from pipeline.runtime.runner import perform as real_perform
from pipeline.runtime.sweeper import Sweeper
from pipeline.runtime.worker import Worker
from storage import dockets, queues


def drain(store, settings, *, perform=real_perform, until=None, horizon_s=1.5, most_steps=500):
    """Run steps one at a time until none can run, or `until()` is true. Returns how many ran.

    Delays and timers that are due within `horizon_s` are waited for. `perform(run) -> Ending` may stand in
    for the agents and code steps.
    """
    queues.set_limits(store, settings.limits)
    sweeper = Sweeper(store, settings)
    attempts = StepRunner(store, settings, perform, on_hang=lambda: None)
    deadline = time.monotonic() + 120
    ran = 0
    while not (until and until()):
        assert ran < most_steps and time.monotonic() < deadline, f"The court is still busy after {ran} steps"
        sweeper.fire_timers()
        sweeper.requeue_strays()
        survey = queues.survey(store)
        if queue_names := [
            queue_name
            for queue_name in WorkerHost(store, settings).queue_names(survey.backlog)
            if queue_name in survey.backlog
        ]:
            _run_one(attempts, queue_names[0])
            ran += 1
            continue
        delay_soon = survey.next_due_s is not None and survey.next_due_s <= horizon_s
        if not delay_soon and not dockets.due(store, time.time() + horizon_s):
            break
        time.sleep(0.005)
    return ran


class _Guest(Worker):
    """Leaves the test's signals alone, and lets through what RQ would only log."""

    escaped = None

    def _install_signal_handlers(self):
        pass

    def execute_job(self, job, queue):
        try:
            super().execute_job(job, queue)
        except BaseException as error:
            self.escaped = error


def _run_one(attempts, queue_name):
    # Two queues, as in a real worker: RQ reads a single one through an intermediate list.
    worker = _Guest(attempts, f"drain-{uuid4().hex}", [queue_name, queue_name])
    worker.work(burst=True, max_jobs=1)
    if worker.escaped:
        raise worker.escaped
