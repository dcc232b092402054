"""One sandbox that stays up for many commands, so that each can reach what an earlier one left running.

The program inside, `keeper`, is within a command's reach. So the limits are enforced from here, and nothing
that it sends is trusted with more than the text and the exit code that a model reads.
"""

import json
import os
import selectors
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from threading import Event, Lock, Thread

from config.settings import Limits
from pipeline.abort import Aborted
from pipeline.sandbox import keeper, launcher, process
from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.disk import DiskWatch
from pipeline.sandbox.process import GRACE_S, TICK_S, WATCH_S, Capture
from pipeline.sandbox.protocol import View
from pipeline.sandbox.python import INTERPRETER

START = "import sys; sys.path.append(sys.argv[1]); from pipeline.sandbox.keeper import main; main()"
IDLE_WATCH_S = 1


@dataclass
class Job:
    """A command, and all that it started."""

    id: int
    output: Capture
    group: int | None = None
    """Its process group, as commands in the session see it."""
    exit_code: int | None = None
    exited: Event = field(default_factory=Event)
    gone: Event = field(default_factory=Event)


class Session:
    """A live sandbox. Its jobs share the limits on memory, processes and disk; passing one ends them all."""

    def __init__(self, directory: SandboxDir, view: View, limits: Limits) -> None:
        self.view = view
        self.ended: str | None = None
        """Why it is over, worded for a model."""
        self._directory, self._limits = directory, limits
        self._jobs: dict[int, Job] = {}
        self._ids = count(1)
        self._disk = DiskWatch(view.cwd)
        self._lock, self._closing = Lock(), Event()
        self._requests, theirs = socket.socketpair()
        self._requests.settimeout(GRACE_S)
        # A sandbox dies with the thread that started it, so the thread that watches it does that.
        self._thread = Thread(target=self._serve, args=(theirs,), name="session", daemon=True)
        self._thread.start()

    def start(self, argv: list[str]) -> Job:
        job = Job(next(self._ids), Capture(4 * self._limits.output_chars))
        with self._lock:
            if not self._jobs:
                self._disk = DiskWatch(self.view.cwd)
            self._jobs[job.id] = job
        self._request(job, argv)
        return job

    def wait(self, event: Event, seconds: float) -> bool:
        """Whether a job's event came in time. Raises `Aborted` once the directory's `stop` is set."""
        deadline = time.monotonic() + seconds
        while not event.wait(TICK_S) and not self.ended and time.monotonic() < deadline:
            pass
        if self._directory.stop.is_set():
            raise Aborted
        return event.is_set()

    def take_output(self, job: Job, chars: int) -> str:
        """What the job has printed since this was last called."""
        with self._lock:
            taken, job.output = job.output, Capture(4 * self._limits.output_chars)
        return taken.text(chars)

    def end(self, job: Job) -> None:
        """End whatever is left of the job, and forget it."""
        self._request(job, None)
        if not self.wait(job.gone, GRACE_S):
            self.close()
        with self._lock:
            del self._jobs[job.id]

    def close(self) -> None:
        """Returns when every process in it has ended."""
        self._closing.set()
        self._thread.join()
        self._requests.close()

    def _request(self, job: Job, argv: list[str] | None) -> None:
        try:
            self._requests.sendall(json.dumps([job.id, argv]).encode() + b"\n")
        except OSError:
            self.close()

    def _serve(self, requests: socket.socket) -> None:
        why = "Cut off: the sandbox ended."
        try:
            with requests, ExitStack() as stack:
                why = self._watch(self._launch(requests, stack)) or why
        except OSError as error:
            why = f"The sandbox could not start: {error}"
        finally:
            self.ended = why

    def _launch(self, requests: socket.socket, stack: ExitStack) -> "subprocess.Popen[bytes]":
        programs = self._directory.folder / "keeper"
        (package := programs / "pipeline/sandbox").mkdir(parents=True, exist_ok=True)
        for source in (Path(keeper.__file__), Path(launcher.__file__)):
            shutil.copyfile(source, package / source.name)
        view = replace(self.view, readable=[*self.view.readable, programs])
        argv = process.with_ulimits(
            [str(INTERPRETER), "-I", "-S", "-B", "-c", START, str(programs)], self._limits
        )
        launch = stack.enter_context(self._directory.sandbox.launch(view, argv))
        running = stack.enter_context(process.spawn(launch, view, requests.fileno(), errors_apart=True))
        stack.callback(process.end, running, launch)
        return running

    def _watch(self, running: "subprocess.Popen[bytes]") -> str | None:
        assert running.stdout and running.stderr
        frames, errors, watched = bytearray(), Capture(1000), time.monotonic()
        with selectors.DefaultSelector() as pipes:
            pipes.register(running.stdout, selectors.EVENT_READ, frames.extend)
            pipes.register(running.stderr, selectors.EVENT_READ, errors.add)
            while not (self._closing.is_set() or self._directory.stop.is_set()):
                for pipe, _ in (ready := pipes.select(TICK_S)):
                    if chunk := os.read(pipe.fd, 1 << 16):
                        pipe.data(chunk)
                    else:
                        pipes.unregister(pipe.fileobj)
                self._receive(frames)
                if not ready and running.poll() is not None:
                    return f"Cut off: the sandbox's own process ended. {errors.text(500)}".strip()
                if self._jobs and self._disk.filling():
                    return process.DISK_FULL
                if time.monotonic() - watched > (WATCH_S if self._jobs else IDLE_WATCH_S):
                    if cut_off := process.exceeded_limit(running.pid, self._limits):
                        return cut_off
                    watched = time.monotonic()
        return None

    def _receive(self, frames: bytearray) -> None:
        """Take the whole frames from the front."""
        while len(frames) >= keeper.HEADER.size:
            id, kind, length = keeper.HEADER.unpack_from(frames)
            if len(frames) < (end := keeper.HEADER.size + length):
                return
            data = bytes(frames[keeper.HEADER.size : end])
            del frames[:end]
            with self._lock, suppress(KeyError, ValueError):
                job = self._jobs[id]
                match kind:
                    case keeper.STARTED:
                        job.group = int(data)
                    case keeper.OUTPUT:
                        job.output.add(data)
                    case keeper.EXITED:
                        job.exit_code = int(data)
                        job.exited.set()
                    case keeper.GONE:
                        job.exited.set()
                        job.gone.set()
