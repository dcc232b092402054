"""Runs one process in a sandbox: captures its output, enforces its limits, and ends all that it started."""

import os
import selectors
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event

import psutil

from config.settings import Limits
from config.text import cut
from config.words import Translatable
from pipeline.abort import Aborted
from pipeline.sandbox.disk import DiskWatch
from pipeline.sandbox.protocol import Launch, Sandbox, View, system_folders

MB = 1 << 20
TICK_S = 0.02
WATCH_S = 0.1
GRACE_S = 5
TRIAL_S = 30
THREADS_PER_PROCESS = 8
DISK_FULL = "Cut off: the disk is nearly full. Delete what it wrote, and do the job in less space."


class Capture:
    """The first and last `keep` bytes of a stream of any length."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self.data = bytearray()
        self.dropped = 0

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if (over := len(self.data) - 2 * self._keep) > 0:
            del self.data[self._keep : self._keep + over]
            self.dropped += over

    def text(self, limit: int) -> str:
        return cut(self.data.decode(errors="replace"), limit, dropped=self.dropped)


@dataclass(frozen=True)
class Bounds:
    seconds: float
    keep: int
    """Bytes of output kept from each end."""
    limits: Limits | None = None
    """The limits on memory, processes and file size, where they apply."""


@dataclass(frozen=True)
class Finished:
    exit_code: int | None
    output: Capture
    errors: Capture
    """Standard error, when it was kept apart."""
    seconds: float
    cut_off: str | None
    """The limit that ended it, worded for a model."""


def execute(
    sandbox: Sandbox,
    view: View,
    argv: list[str],
    bounds: Bounds,
    stop: Event,
    *,
    stdin: bytes = b"",
    errors_apart: bool = False,
) -> Finished:
    """Returns when the process and all that it started have ended. Raises `Aborted` if `stop` is set."""
    if stop.is_set():
        raise Aborted
    began, disk = time.monotonic(), DiskWatch(view.cwd)
    output, errors = Capture(bounds.keep), Capture(4000)
    with ExitStack() as stack:
        launch = stack.enter_context(sandbox.launch(view, with_ulimits(argv, bounds.limits)))
        source = stack.enter_context(TemporaryFile()) if stdin else None
        if source:
            source.write(stdin)
            source.seek(0)
        descriptor = source.fileno() if source else subprocess.DEVNULL
        process = stack.enter_context(spawn(launch, view, descriptor, errors_apart))
        pipes = stack.enter_context(selectors.DefaultSelector())
        for pipe, capture in ((process.stdout, output), (process.stderr, errors)):
            if pipe:
                pipes.register(pipe, selectors.EVENT_READ, capture)
        try:
            cut_off = _supervise(process, pipes, bounds, disk, stop)
        finally:
            end(process, launch)
        last_call = time.monotonic() + 1
        while pipes.get_map() and time.monotonic() < last_call:
            _read(pipes)
    code = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return Finished(None if cut_off else code, output, errors, time.monotonic() - began, cut_off)


def spawn(launch: Launch, view: View, stdin: int, errors_apart: bool) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [word.encode(errors="replace") for word in launch.argv],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if errors_apart else subprocess.STDOUT,
        cwd=view.cwd,
        env=view.env,
        pass_fds=launch.descriptors,
        start_new_session=True,
    )


def try_out(sandbox: Sandbox) -> Sandbox | str:
    """The sandbox if an empty command runs in it, or else what went wrong."""
    view = View(Path("/"), env={}, writable=[], readable=system_folders())
    done = execute(sandbox, view, ["/bin/sh", "-c", ":"], Bounds(TRIAL_S, keep=1000), Event())
    if done.exit_code == 0:
        return sandbox
    cause = done.output.text(300).strip() or done.cut_off or str(done.exit_code)
    return Translatable("sandbox.trial_failed", cause=cause)


def with_ulimits(argv: list[str], limits: Limits | None) -> list[str]:
    """The command under the kernel's limits: a backstop for bursts between two calls of `exceeded_limit`."""
    if limits is None:
        return argv
    # More than the work may hold, since a command's scratch and build files count too.
    file_mb = 2 * max(limits.file_mb, limits.bundle_mb)
    script = f"ulimit -c 0; ulimit -f {int(file_mb * MB / 512)};"
    script += f"ulimit -d {2 * limits.command_memory_mb * 1024};"
    with suppress(OSError):
        # This limit counts all the user's threads, so it sits above those that the host has now.
        threads = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        most = threads + THREADS_PER_PROCESS * limits.command_processes
        script += f"ulimit -u {most} || ulimit -p {most};"
    return ["/bin/sh", "-c", f'{{ {script} }} 2>/dev/null; exec "$@"', "sh", *argv]


def _supervise(
    process: "subprocess.Popen[bytes]",
    pipes: selectors.BaseSelector,
    bounds: Bounds,
    disk: DiskWatch,
    stop: Event,
) -> str | None:
    began = watched = time.monotonic()
    while process.poll() is None:
        if stop.is_set():
            raise Aborted
        now = time.monotonic()
        if now - began > bounds.seconds:
            return f"Cut off: it ran for more than {bounds.seconds:g} s."
        if disk.filling():
            return DISK_FULL
        if bounds.limits and now - watched > WATCH_S:
            if over := exceeded_limit(process.pid, bounds.limits):
                return over
            watched = time.monotonic()
        if pipes.get_map():
            _read(pipes)
        else:
            with suppress(subprocess.TimeoutExpired):
                process.wait(TICK_S)
    return None


def _read(pipes: selectors.BaseSelector) -> None:
    for pipe, _ in pipes.select(TICK_S):
        if chunk := os.read(pipe.fd, 1 << 16):
            pipe.data.add(chunk)
        else:
            pipes.unregister(pipe.fileobj)


def exceeded_limit(pid: int, limits: Limits) -> str | None:
    """The limit that a process's descendants have passed, if any, worded for a model.

    The kernel limits neither root's processes nor a whole tree's memory, so both are counted here.
    """
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        family = psutil.Process(pid).children(recursive=True)
    if len(family) > limits.command_processes:
        return f"Cut off: it had more than {limits.command_processes} processes at once."
    used = 0
    for member in family:
        with suppress(psutil.Error):
            used += member.memory_info().rss
    if used > limits.command_memory_mb * MB:
        return f"Cut off: it used more than {limits.command_memory_mb} MB of memory."
    return None


def end(process: "subprocess.Popen[bytes]", launch: Launch) -> None:
    """Ask the launcher to end the command, and kill the process group if it is still there."""
    if process.poll() is None and launch.lifeline is not None:
        os.write(launch.lifeline, b"\n")
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_S)
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
