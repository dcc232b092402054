from types import SimpleNamespace

import pytest

from bot.supervisor import pool as pools
from bot.supervisor.pool import BESIDES_CLERKS, RESERVED, Pool
from pipeline.runtime.hosts import WorkerHost
from storage.queues import Lease, QueueName, Survey


@pytest.fixture
def started():
    return {}


@pytest.fixture
def new_pool(store, settings, started):
    def start(name, target):
        started[name] = SimpleNamespace(exitcode=None, close=lambda: None)
        return started[name]

    return lambda **host: Pool(WorkerHost(store, settings, **host), start)


def survey(busy=(), **backlog):
    leases = [Lease("step", 1, owner, expired=False) for owner in busy]
    return Survey({QueueName(actor): count for actor, count in backlog.items()}, leases, None)


def test_the_pool_idles_at_one_reuses_idle_workers_and_grows_at_once(new_pool, started):
    pool = new_pool()
    for seen in (survey(), survey(), survey(zhongshu=1)):
        pool.scale_up(seen)
    assert len(started) == 1
    for _ in range(2):
        pool.scale_up(survey(gongbu=3, hubu=3))
    assert len(started) == 6


def test_a_flood_is_bounded_and_triage_and_the_departments_still_get_workers(new_pool, started, settings):
    pool, general = new_pool(), settings.limits.clerks + BESIDES_CLERKS
    pool.scale_up(survey(workshop=1000))
    assert len(started) == general + 1
    pool.scale_up(survey(started, workshop=1000, taizi=1, menxia=1000))
    assert len(started) == general + 1 + 1 + RESERVED["menxia"]


def test_a_host_starts_no_worker_for_another_hosts_work(new_pool, started):
    pool = new_pool(gateway=False, actors=["hubu"])
    pool.scale_up(survey(gongbu=3))
    assert len(started) == 1


def test_work_does_not_wait_for_an_idle_worker_that_never_takes_it(new_pool, started, monkeypatch):
    monkeypatch.setattr(pools, "UNRESPONSIVE_S", 0)
    pool = new_pool()
    for seen in (survey(), survey(taizi=1), survey(taizi=1)):
        pool.scale_up(seen)
    assert len(started) == 2


def test_a_lease_is_orphaned_when_its_worker_ends_or_was_of_an_earlier_run(new_pool, started):
    pool = new_pool()
    pool.scale_up(survey())
    [ours, foreign] = survey([*started, "worker-of-another-host"]).leases
    assert not pool.orphaned(ours)
    assert new_pool().orphaned(ours)
    started[ours.owner].exitcode = -9
    assert pool.reap()
    assert pool.orphaned(ours)
    assert not pool.orphaned(foreign)


def test_a_worker_that_cannot_start_is_not_forked_in_a_storm(new_pool, started):
    pool = new_pool()
    for _ in range(5):
        pool.scale_up(survey(taizi=1))
        for process in started.values():
            process.exitcode = 1
        pool.reap()
    assert len(started) == 1
