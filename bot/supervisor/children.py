"""Starts, restarts and stops the supervisor's child processes, which never outlive it."""

import ctypes
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.process import BaseProcess

from config import logs
from config.loading import MISCONFIGURED, secrets, terminal_words
from config.settings import Settings
from storage.records.chat import ChannelName

ChildMain = Callable[[], int]
"""What a child does, returning its exit code."""

# macOS aborts a forked child that uses its system frameworks, as any HTTP call does.
FORKS = sys.platform == "linux"
PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
STOP_S = 2
FIRST_DELAY_S = 0.2
LONGEST_DELAY_S = 30
STEADY_S = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Spawner:
    settings: Settings
    screen: bool
    """Whether the log is shown as well as filed."""

    def start_log(self) -> None:
        logs.start(self.settings.home, secrets(self.settings), screen=self.screen)

    def start(self, name: str, target: ChildMain, *, keyboard: bool = False) -> BaseProcess:
        """Only the child with the `keyboard` reads stdin and hears Ctrl-C. Any other `target` must pickle."""
        kind = (
            multiprocessing.get_context("fork") if FORKS or keyboard else multiprocessing.get_context("spawn")
        )
        process = kind.Process(target=self._run_child, args=(target, os.getpid(), keyboard), name=name)
        # A collection in the child would otherwise touch, and so copy, every page that it shares with us.
        gc.freeze()
        process.start()
        return process

    def _run_child(self, target: ChildMain, parent: int, keyboard: bool) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler if keyboard else lambda *_: None)
        _die_with(parent)
        if sys.platform == "linux":
            # For `ps` and `top`, where forks would all look alike.
            ctypes.CDLL(None).prctl(PR_SET_NAME, multiprocessing.current_process().name.encode())
        if keyboard:
            # multiprocessing has swapped sys.stdin for the null device, but left the descriptor open.
            sys.stdin = open(0, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        if not FORKS:
            self.start_log()
        try:
            code = target()
        except KeyboardInterrupt:
            code = 0
        except Exception as error:
            log.exception("The process crashed")
            if keyboard:
                words, log_file = terminal_words(), str(logs.log_file(self.settings.home))
                said = words.line("startup.crashed", cause=words.translate(error), log=log_file)
                print(logs.redact(said), file=sys.stderr)
            code = 1
        sys.exit(code)


def stop(processes: Sequence[BaseProcess]) -> None:
    """Ask the processes to end, then end those that have not, with everything that they started."""
    import psutil

    for process in processes:
        process.terminate()
    deadline = time.monotonic() + STOP_S
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
    descendants: list[psutil.Process] = []
    for process in processes:
        if process.is_alive():
            with suppress(psutil.Error):
                descendants += psutil.Process(process.pid).children(recursive=True)
            process.kill()
            process.join()
    # SIGTERM first, on which git removes its lock files.
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for descendant in descendants:
            with suppress(psutil.Error):
                end(descendant)
        _, descendants = psutil.wait_procs(descendants, timeout=0.5)


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent:
            return
    threading.Thread(target=watch, name="parent", daemon=True).start()


class ChildService:
    """A channel's process or the board's. It is restarted with growing delays, unless it is misconfigured."""

    def __init__(self, spawner: Spawner, name: str, target: ChildMain) -> None:
        self._start = partial(spawner.start, name, target)
        self._delay_s = FIRST_DELAY_S
        self._started_at = time.monotonic()
        self._restart_at: float | None = None
        self.process: BaseProcess = self._start()

    @property
    def given_up(self) -> bool:
        """Its settings are wrong, and it has said so. Starting it again would mend nothing."""
        return self.process.exitcode == MISCONFIGURED

    def restart_if_dead(self) -> None:
        code, now = self.process.exitcode, time.monotonic()
        if code in (None, MISCONFIGURED):
            return
        if self._restart_at is None:
            # Only a process that keeps failing by itself is made to wait longer each time.
            if (code or 0) < 0 or now - self._started_at > STEADY_S:
                self._delay_s = FIRST_DELAY_S
            log.warning("%s ended (%s); starting it again in %.1f s", self.process.name, code, self._delay_s)
            self._restart_at = now + self._delay_s
            self._delay_s = min(2 * self._delay_s, LONGEST_DELAY_S)
        elif now >= self._restart_at:
            self.process, self._started_at, self._restart_at = self._start(), now, None


def serve_channel(settings: Settings, name: ChannelName) -> int:
    # Imported in the child, as is the board, so that the supervisor and the workers do not carry it.
    from bot.gateway.serve import serve

    return serve(settings, name)


def serve_board(settings: Settings, announce: bool = False, demo: bool = False) -> int:
    from bot.board.server import serve

    return serve(settings, announce, demo)
