"""kill -9 for the processes of one bot, and how long its work then takes to resume."""

import signal
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle

import psutil
from redis import RedisError

from storage import queues, steps
from tests.support.process import is_alive
from tests.support.waiting import until

SHARES = {"worker": 80, "channel": 6, "store": 12, "supervisor": 1, "everything": 1}
LOOK_FOR_WORK_S = 0.2


class Killer:
    """With `watch`, a kill returns once the bot has recovered. Without, the next fault may overlap it."""

    def __init__(self, bot, store, model, dice, channels):
        self._bot, self._store, self._model, self._dice = bot, store, model, dice
        self._channels = cycle(channels)
        self.kills = Counter()
        self.workers_at_work = 0
        self.takeovers_s = []
        self.recalls_s = []
        self.restarts_s = []

    def kill(self, what, watch):
        getattr(self, f"_kill_{what}")(watch)
        self.kills[what] += 1

    def _kill_worker(self, watch):
        settle_at = time.monotonic() + LOOK_FOR_WORK_S
        worker, lease, step = self._bot.until(lambda: self._catch_worker(time.monotonic() > settle_at))
        earlier, calls = len(self._model.requests), self._open_calls(step) if step else []
        at = time.monotonic()
        _end(worker)
        self.workers_at_work += step is not None
        if not (step and watch):
            return
        self._bot.until(lambda: self._taken_over(lease))
        self.takeovers_s.append(time.monotonic() - at)

        def repeats():
            return [request for request in self._model.requests[earlier:] if request.body in calls]

        self._bot.until(lambda: not calls or repeats() or self._has_ended(lease))
        self.recalls_s += [request.at - at for request in repeats()[:1]]

    def _open_calls(self, step):
        """Only an edict's calls can be traced to their step."""
        edict = steps.edict_of(step)
        calls = self._model.seen(edict=edict, agent=step.actor, answered_at=None) if edict else []
        return [request.body for request in calls if not request.abandoned.is_set()]

    def _catch_worker(self, idle_will_do):
        """A worker and its step. It is left stopped, so that the step cannot end before the kill."""
        with suppress(psutil.Error, RedisError):
            workers = {process.pid: process for process in self._bot.named("worker")}
            leases = [lease for lease in queues.survey(self._store).leases if self._pid(lease) in workers]
            if not leases:
                return idle_will_do and workers and (self._dice.choice(list(workers.values())), None, None)
            lease = self._dice.choice(leases)
            worker = workers[self._pid(lease)]
            worker.suspend()
            step = None
            with suppress(RedisError):
                step = self._store.get(steps.STEPS, lease.step)
            return worker, lease, step if step and step.epoch == lease.epoch else None
        return None

    def _pid(self, lease):
        return int(self._store.redis.hget(f"rq:worker:{lease.owner}", "pid") or 0)

    def _taken_over(self, lost):
        with suppress(RedisError):
            leases = queues.survey(self._store).leases
            taken = any(lease.step == lost.step and lease.epoch > lost.epoch for lease in leases)
            return taken or self._has_ended(lost)
        return False

    def _has_ended(self, lease):
        with suppress(RedisError):
            return self._store.get(steps.STEPS, lease.step) is None
        return False

    def _kill_channel(self, watch):
        name = next(self._channels)
        _end(self._bot.until(lambda: self._bot.named(name))[0])

    def _kill_store(self, watch):
        _end(self._bot.until(lambda: self._bot.named("valkey"))[0])
        if watch:
            self._bot.until(self._answers)

    def _answers(self):
        with suppress(RedisError):
            return self._store.redis.ping()
        return False

    def _kill_supervisor(self, watch):
        self._bot.stop(signal.SIGKILL)
        until(lambda: self._bot.processes() == self._bot.named("valkey"), message=self._bot.processes)
        self._bot.start().ready()

    def _kill_everything(self, watch):
        at = time.monotonic()
        self._bot.restart()
        earlier = len(self._model.requests)
        self._bot.ready()
        self._bot.until(lambda: self._model.requests[earlier:] or self._is_idle())
        if calls := self._model.requests[earlier:]:
            self.restarts_s.append(calls[0].at - at)

    def _is_idle(self):
        with suppress(RedisError):
            return not self._store.members(steps.STEPS.index)
        return False


def _end(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()
    until(lambda: not is_alive(process))
