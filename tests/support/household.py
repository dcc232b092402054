"""An owner on Telegram and the whole court, in this process: the real gateway, queues, rules and sandbox."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from config.settings import SandboxSettings
from pipeline.sandbox.registry import choose
from storage import dockets, queues
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.telegram import FakeTelegram
from tests.support.drain import drain
from tests.support.gateway import on_telegram, serving
from tests.support.model_steps import changed
from tests.support.scripts import ScriptedCourt

WORKERS = 2


class Household:
    def __init__(self, store, settings, telegram, model):
        self.store, self.settings, self.model = store, settings, model
        self.telegram, self.owner, self.seen = telegram, telegram.user(), model.seen

    def script(self, **phases):
        self.model.script = ScriptedCourt(**phases)

    def edict(self, id=1):
        return self.store.get(dockets.EDICTS, id)

    def results(self, **wanted):
        """Every tool result that the model was sent, in order."""
        return [result for request in self.seen(**wanted) for result in request.results]


def unattended(settings):
    """On a machine with no sandbox, the tests' own commands run without an approval for each."""
    waived = {"sandbox": SandboxSettings(mode="none")} if choose(settings.sandbox.mode).needs_approval else {}
    return settings.model_copy(update=waived)


@contextmanager
def household(store, settings, fake=FakeAnthropic, guests=(), **sections):
    """`fake` serves the model. `sections` are laid over the settings, as in `limits={"turns": 5}`."""
    stop = Event()
    with FakeTelegram() as telegram, fake(ScriptedCourt()) as model:
        settings = changed(settings, model=model.settings)
        settings = unattended(on_telegram(changed(settings, **sections), telegram, guests=guests))
        with serving(settings, store, "telegram"), ThreadPoolExecutor(WORKERS) as pool:
            workers = [pool.submit(_work, store, settings, stop) for _ in range(WORKERS)]
            try:
                yield Household(store, settings, telegram, model)
            finally:
                stop.set()
                model.closing.set()
                for worker in workers:
                    worker.result()
        assert model.refused == [] and telegram.refusals == []


def _work(store, settings, stop):
    while not stop.is_set():
        survey = queues.survey(store)
        if survey.backlog or survey.next_due_s is not None:
            drain(store, settings, horizon_s=0, until=iter([False, True]).__next__)
        stop.wait(0.001 if survey.backlog else 0.05)
