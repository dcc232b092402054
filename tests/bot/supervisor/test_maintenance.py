"""The supervisor's loop, on a real store, with stand-ins for the worker processes."""

import time
from types import SimpleNamespace

import pytest

from bot.supervisor.maintenance import Maintenance
from bot.supervisor.pool import Pool
from config.settings import ModelSettings, SandboxSettings
from pipeline.engine.engine import Engine
from pipeline.runtime.hosts import WorkerHost
from pipeline.runtime.runner import LeaseKeeper
from storage import audit, conversations, dockets, outbox, queues, steps
from storage.records.chat import Chat, Person, UserMessage
from storage.steps import STEPS
from tests.fakes.anthropic import FakeAnthropic
from tests.support.drain import drain
from tests.support.scripts import ScriptedCourt
from tests.support.waiting import until

CHAT = Chat(channel="terminal", id="local")
MESSAGE = UserMessage(chat=CHAT, sender=Person(channel="terminal", id="local"), text="Write a greeting")
GRACE_S = 0.5


class Process:
    exitcode = None

    def kill(self):
        self.exitcode = -9

    def close(self):
        pass


@pytest.fixture
def supervisor(store, settings, monkeypatch):
    monkeypatch.setattr("bot.supervisor.maintenance.GRACE_S", GRACE_S)
    monkeypatch.setattr("bot.supervisor.maintenance.TICK_S", 0.02)
    workers, host = {}, WorkerHost(store, settings)
    maintenance = Maintenance(host, Pool(host, lambda name, target: workers.setdefault(name, Process())))

    def run_for(seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            maintenance.run_once()
        maintenance.run_once()

    maintenance.run_once()
    yield SimpleNamespace(run_once=maintenance.run_once, run_for=run_for, workers=workers)
    maintenance.interrupt()


@pytest.fixture
def running(store, settings, supervisor):
    """A step that the pool's one worker has claimed."""
    store.transact(lambda tx: Engine(tx, settings).receive(MESSAGE))
    [step], [worker] = store.all(STEPS), supervisor.workers
    assert steps.claim(store, step.id, step.epoch, worker)
    return step, supervisor.workers[worker]


@pytest.fixture
def skip_a_day(monkeypatch):
    """Moves both clocks. Everything else here runs in real time.

    The weeks-long test needs this: it shows that *nothing* wakes up, including a timer that someone adds
    later. Ageing the stored records, or passing in a time, would reach only the timers that we know of.
    """

    def skip():
        wall, monotonic = time.time, time.monotonic
        monkeypatch.setattr(time, "time", lambda: wall() + 86400)
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 86400)

    return skip


def expire_lease(store, step):
    store.redis.zadd(queues.PREFIX + "leases", {step.id: 0})


def test_a_slow_step_is_left_alone_for_as_long_as_its_worker_lives(store, supervisor, running):
    step, worker = running
    with LeaseKeeper(store, step.model_copy(update={"limit_s": 7200}), on_hang=worker.kill) as keeper:
        for _ in range(5):
            expire_lease(store, step)
            until(lambda: not queues.survey(store).leases[0].expired)
            supervisor.run_for(GRACE_S / 2)
    assert not keeper.stop.is_set()
    assert (store.all(STEPS), worker.exitcode) == ([step], None)


def test_a_frozen_worker_is_killed_and_its_step_runs_again(store, supervisor, running):
    step, worker = running
    expire_lease(store, step)
    until(lambda: supervisor.run_once() or worker.exitcode)
    assert worker.exitcode == -9
    assert store.get(STEPS, step.id).epoch > step.epoch
    assert sum(queues.survey(store).backlog.values()) == 1


def test_after_the_machine_has_slept_a_worker_gets_time_to_renew_its_lease(store, supervisor, running):
    step, worker = running
    expire_lease(store, step)
    time.sleep(queues.LEASE_S / 2)
    supervisor.run_once()
    assert worker.exitcode is None
    assert steps.renew(store, step)
    supervisor.run_for(GRACE_S)
    assert (store.all(STEPS), worker.exitcode) == ([step], None)


def test_weeks_of_idleness_call_no_model_and_send_nothing_and_only_conversations_expire(
    store, settings, supervisor, skip_a_day
):
    with FakeAnthropic(ScriptedCourt(), key=None) as model:
        changes = {
            "model": ModelSettings(api_key="dummy", base_url=model.url),
            "sandbox": SandboxSettings(mode="none"),
        }
        settings = settings.model_copy(update=changes)
        store.transact(lambda tx: Engine(tx, settings).open_edict(MESSAGE))
        drain(store, settings)

        def kept():
            said = outbox.waiting(store, CHAT), outbox.stale_progress(store, CHAT)
            records = store.get(dockets.EDICTS, 1), store.get(dockets.MEMORIALS, 1), audit.entries(store)
            return said, records, len(model.requests)

        before, talk = kept(), conversations.Log("e1", "e1-zhongshu-0")
        assert store.get(dockets.EDICTS, 1).report.status == "delivered"
        for day in range(1, 40):
            skip_a_day()
            supervisor.run_once()
            assert store.all(STEPS) == []
            assert bool(talk.read(store)) == (day < settings.limits.retention_days)
        assert kept() == before
    assert len(supervisor.workers) == 1
