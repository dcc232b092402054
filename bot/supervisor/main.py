"""The supervisor's start-up, main loop and shutdown. It has one thread, so that it can fork."""

import logging
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING

import anyio
from redis import RedisError

from bot import pairing
from bot.commands.registry import commands
from bot.supervisor import children
from bot.supervisor.children import ChildService, Spawner, serve_board, serve_channel
from config.loading import MISCONFIGURED, ignored_people, terminal_words
from config.logs import redact
from config.roles import AgentId
from config.settings import Settings, zone
from config.words import words_for
from storage import people
from storage.connection import connect, opened, risks
from storage.locks import home_lock
from storage.records.base import build_validators
from storage.records.chat import ChannelName
from storage.server import Server
from storage.store import StoreError

if TYPE_CHECKING:
    from bot.supervisor.maintenance import Maintenance

OUTAGE_PAUSE_S = 0.1
STORE_RESTART_S = 1

log = logging.getLogger(__name__)


def run(
    settings: Settings,
    channels: list[ChannelName],
    *,
    gateway: bool = True,
    agents: list[AgentId] | None = None,
    foreground: Callable[[], int] | None = None,
) -> int:
    """Run until SIGTERM or SIGINT, and return the exit code. A fault that prevents a start is printed.

    `foreground` runs in a child that keeps stdin, and its exit ends the run with its code. Without
    `gateway` only workers run, for `agents` if any are named.
    """
    if not gateway and not settings.redis.url:
        print(terminal_words().line("startup.worker_needs_redis"), file=sys.stderr)
        return MISCONFIGURED
    supervisor = Supervisor(Spawner(settings, screen=foreground is None))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # Under nohup a hang-up stays ignored.
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, supervisor.request_stop)
    try:
        with home_lock(settings):
            supervisor.spawner.start_log()
            for fault in ignored_people(settings) if channels else []:
                log.warning(terminal_words().translate(fault))
            with opened(settings, supervisor.server) as store:
                for risk in risks(store) if settings.redis.url else []:
                    log.warning(risk)
                if gateway and (line := pairing.announcement(store, settings)):
                    print(line, flush=True)
                return supervisor.supervise(channels, gateway, agents, foreground)
    except (StoreError, RedisError, OSError) as error:
        print(redact(terminal_words().translate(error)), file=sys.stderr)
        return 1


class Supervisor:
    def __init__(self, spawner: Spawner) -> None:
        self.spawner = spawner
        self.server = None if spawner.settings.redis.url else Server(spawner.settings.home)
        self._stopping = False
        self._channels: list[ChildService] = []
        self._services: list[ChildService] = []
        self._foreground: BaseProcess | None = None
        self._trouble = ""
        self._store_restart_at = 0.0

    def request_stop(self, *_: object) -> None:
        self._stopping = True

    def supervise(
        self,
        channels: list[ChannelName],
        gateway: bool,
        agents: list[AgentId] | None,
        foreground: Callable[[], int] | None,
    ) -> int:
        settings = self.spawner.settings
        with ExitStack() as stack:
            stack.callback(lambda: children.stop(self._processes()))
            if children.FORKS:
                _warm_shared(settings)
            self._channels = [
                ChildService(self.spawner, name, partial(serve_channel, settings, name)) for name in channels
            ]
            self._services = list(self._channels)
            if gateway and settings.board:
                self._services.append(ChildService(self.spawner, "board", partial(serve_board, settings)))
            if foreground:
                self._foreground = self.spawner.start("terminal", foreground, keyboard=True)

            # Only now, so that the channels neither wait for these imports nor carry them.
            from bot.supervisor.daily_backup import DailyBackup
            from bot.supervisor.disk_warning import DiskWarning
            from bot.supervisor.maintenance import Maintenance, PeriodicJob
            from bot.supervisor.pool import Pool
            from pipeline.runtime.hosts import ACTORS, WorkerHost
            from pipeline.runtime.worker import warm

            if children.FORKS:
                warm(settings)
            # Fail at once if the store is away, since this is the process that restarts it.
            host = WorkerHost(connect(settings, patience_s=0), settings, gateway, agents or ACTORS)
            pool = Pool(host, self.spawner.start)
            backups = DailyBackup(host.store, settings, self.spawner.start)
            jobs = [PeriodicJob("the disk", 1, DiskWarning(host.store, settings).look)]
            if gateway:
                jobs.append(PeriodicJob("the daily backup", 0, lambda: backups.tend(time.time())))
                end_logins = partial(people.end_revoked_board_logins, settings=settings)
                jobs.append(PeriodicJob("the board's logins", 3600, lambda: host.store.transact(end_logins)))
            maintenance = Maintenance(host, pool, jobs)
            stack.callback(maintenance.requeue_own_steps)
            stack.callback(lambda: children.stop(self._processes() + pool.processes + backups.processes))
            log.info("Sansheng is running in %s", settings.home)
            while (code := self._exit_code()) is None:
                self._maintain(maintenance)
            log.info("Stopping")
            return code

    def _processes(self) -> list[BaseProcess]:
        return [service.process for service in self._services] + (
            [self._foreground] if self._foreground else []
        )

    def _exit_code(self) -> int | None:
        if self._stopping:
            return 0
        if self._foreground:
            code = self._foreground.exitcode
            return code if code is None or code >= 0 else 128 - code
        if self._channels and all(channel.given_up for channel in self._channels):
            return MISCONFIGURED
        return None

    def _maintain(self, maintenance: "Maintenance") -> None:
        try:
            for service in self._services:
                service.restart_if_dead()
            maintenance.run_once()
        except (RedisError, OSError) as error:
            maintenance.interrupt()
            if not self._trouble and not self._stopping:
                self._log_once(f"Work waits for the store: {error}")
            self._restart_store()
            time.sleep(OUTAGE_PAUSE_S)
        else:
            if self._trouble:
                log.info("The store answers again")
            self._trouble = ""

    def _restart_store(self) -> None:
        if (
            not self.server
            or self._stopping
            or self.server.alive
            or time.monotonic() < self._store_restart_at
        ):
            return
        self._store_restart_at = time.monotonic() + STORE_RESTART_S
        if cause := self.server.last_error():
            self._log_once(f"The store ended: {cause}")
        try:
            self.server.start()
        except StoreError as error:
            self._log_once(str(error))

    def _log_once(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.error(trouble)
        self._trouble = trouble


def _warm_shared(settings: Settings) -> None:
    """Load before any fork what channels and workers both use, so that memory holds one copy.

    Load nothing else here. Python writes to the objects that it uses, so about half of these pages end up
    copied, and what only one process needs is cheaper loaded there.
    """
    anyio.run(anyio.sleep, 0)  # It imports its back end at first use.
    commands()
    words_for(settings.language)
    zone(settings)
    build_validators()
