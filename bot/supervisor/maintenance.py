"""One pass of the supervisor's loop: scale the worker pool, requeue lost steps and run periodic jobs."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from redis import RedisError
from redis.client import PubSub

from bot import pairing, schedules
from bot.supervisor.pool import Pool
from config import logs
from pipeline.runtime.hosts import ADVERTISED_S, WorkerHost
from pipeline.runtime.merge_watch import MergeWatch
from pipeline.runtime.sweeper import Sweeper
from pipeline.workspace import folders
from storage import queues
from storage.upkeep import StoreUpkeep

TICK_S = 0.2
CLAIM_S = 0.01
"""After news of a step: the time that an idle worker gets to claim it, before the pool is looked at."""
GRACE_S = 2
"""After a gap between passes, as when a laptop slept: how long living workers get to renew their leases."""


@dataclass
class PeriodicJob:
    name: str
    every_s: float
    work: Callable[[], object]
    due: float = 0


class Maintenance:
    def __init__(self, host: WorkerHost, pool: Pool, more_jobs: Iterable[PeriodicJob] = ()) -> None:
        self._store, self._settings = store, settings = host.store, host.settings
        self._pool = pool
        self._sweeper = sweeper = Sweeper(store, settings)
        self._wakeups: PubSub | None = None
        self._last_pass = 0.0
        self._trust_leases_at = 0.0
        self._after_deaths = [
            PeriodicJob("stray steps", 1, sweeper.requeue_strays),
            PeriodicJob("leftover clones", 600, lambda: folders.sweep(settings)),
        ]
        self._jobs = [
            *self._after_deaths,
            PeriodicJob("the queues", 600, sweeper.tidy),
            PeriodicJob("coders' homes", 30, lambda: folders.sweep_coder_homes(settings, store)),
            PeriodicJob("the log", 60, lambda: logs.rotate(settings.home)),
            *more_jobs,
        ]
        if host.gateway:
            self._jobs = [
                PeriodicJob("held work", float("inf"), sweeper.reopen),
                *self._jobs,
                PeriodicJob("timers", TICK_S, sweeper.fire_timers),
                PeriodicJob("schedules", 1, lambda: schedules.tick(store, settings, time.time())),
                PeriodicJob("pairing", 1, lambda: pairing.renew(store, settings)),
                PeriodicJob("merge offers", 5, MergeWatch(store, settings).look),
                PeriodicJob("retention", 5, sweeper.expire),
                PeriodicJob("the archive", TICK_S, StoreUpkeep(store).advance),
            ]
        else:
            self._jobs.append(PeriodicJob("projects", ADVERTISED_S / 10, host.advertise))

    def run_once(self) -> None:
        """Make one pass, then wait until there is new work or the next is due."""
        if self._wakeups is None:
            wakeups = self._store.redis.pubsub()
            wakeups.subscribe(queues.WAKE_TOPIC)
            self._wakeups = wakeups
        if self._pool.reap():
            for job in self._after_deaths:
                job.due = 0
        survey = queues.survey(self._store)
        self._revive(survey.leases)
        self._sweeper.guarded("the workers", lambda: self._pool.scale_up(survey), rest_s=1)
        for job in self._jobs:
            if (now := time.monotonic()) >= job.due:
                self._sweeper.guarded(job.name, job.work)
                job.due = now + job.every_s
        wait_s = TICK_S if survey.next_due_s is None else min(TICK_S, survey.next_due_s)
        if self._wakeups.get_message(timeout=wait_s):
            time.sleep(CLAIM_S)
            while self._wakeups.get_message():
                pass

    def interrupt(self) -> None:
        """The store has gone away."""
        self._last_pass = 0
        if self._wakeups:
            self._wakeups.close()
        self._wakeups = None

    def requeue_own_steps(self) -> None:
        """Once the workers have ended, requeue their steps, so that another host need not wait."""
        self._pool.reap()
        with suppress(RedisError):
            self._sweeper.revive(filter(self._pool.orphaned, queues.survey(self._store).leases), died=False)

    def _revive(self, leases: list[queues.Lease]) -> None:
        # The wall clock, because the monotonic one stands still while a laptop sleeps.
        now = time.time()
        if abs(now - self._last_pass) > queues.LEASE_S / 2:
            self._trust_leases_at = time.monotonic() + GRACE_S
        self._last_pass = now
        trusted = time.monotonic() >= self._trust_leases_at
        lost = [lease for lease in leases if self._pool.orphaned(lease) or (lease.expired and trusted)]
        for lease in lost:
            self._pool.kill(lease.owner)
        self._sweeper.revive(lost)
