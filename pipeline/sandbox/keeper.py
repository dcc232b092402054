"""The program inside a `Session`'s sandbox. It starts each job, and tells the host what the job does.

Standard input brings a line of JSON for each request: [job, argv] starts a job, and [job, null] ends it.
Standard output carries frames. Only this file and `launcher` are in the sandbox, so it imports no other.
"""

import ctypes
import json
import os
import select
import signal
import struct
import sys
from contextlib import suppress

from pipeline.sandbox import launcher

HEADER = struct.Struct("!IBH")
"""A frame's job, its kind, and the length of what follows."""
STARTED, OUTPUT, EXITED, GONE = range(4)
"""Followed by: the process group; some output; the first process's exit code; nothing, as none is left."""
CHUNK = select.PIPE_BUF - HEADER.size
"""Jobs share one pipe, which keeps a write whole up to this size."""
PIPE_BYTES = 1 << 20
PR_SET_NAME = 15
POLL_S = 0.5


def send(job: int, kind: int, data: bytes = b"") -> None:
    os.write(1, HEADER.pack(job, kind, len(data)) + data)


def relay(job: int, output: int) -> bool:
    """Pass on what the pipe holds now. False once nobody can write to it."""
    try:
        data = os.read(output, PIPE_BYTES)
    except BlockingIOError:
        return True
    for start in range(0, len(data), CHUNK):
        send(job, OUTPUT, data[start : start + CHUNK])
    return bool(data)


def any_left(job: int, child: int, output: int) -> bool:
    """Reap the job's exited processes, and tell whether any still runs.

    Only Linux reparents orphans to this process, so the process group is checked too.
    """
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                relay(job, output)
                code = os.waitstatus_to_exitcode(ended[1])
                send(job, EXITED, b"%d" % (code if code >= 0 else 128 - code))
        return True
    with suppress(OSError):
        os.killpg(child, 0)
        return True
    return False


def supervise(job: int, argv: list[bytes], lifeline: int) -> None:
    """Run one job until its last process has ended, or the lifeline is closed."""
    os.setsid()
    signals = launcher.adopt_orphans()
    output, theirs = os.pipe()
    if (child := os.fork()) == 0:
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (theirs, 1), (theirs, 2)):
            os.dup2(source, target)
        launcher.exec_command(argv)
    os.close(theirs)
    os.set_blocking(output, False)
    watched = [lifeline, signals, output]
    try:
        send(job, STARTED, b"%d" % child)
        while any_left(job, child, output):
            ready = select.select(watched, [], [], POLL_S)[0]
            if lifeline in ready or (signals in ready and signal.SIGTERM in os.read(signals, 4096)):
                break
            if output in ready and not relay(job, output):
                watched.remove(output)
    finally:
        launcher.reap(child)
    relay(job, output)
    send(job, GONE)


def main() -> None:
    lifelines: dict[int, int] = {}

    def collect(*_: object) -> None:
        """A job whose supervisor was killed cannot be ended by itself, so the whole sandbox ends."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[1]:
                    os._exit(1)

    if launcher.LINUX:
        # `pkill python` is a usual way to stop a server.
        name = ctypes.create_string_buffer(b"keeper")
        launcher.call("prctl", PR_SET_NAME, ctypes.addressof(name))
    signal.signal(signal.SIGCHLD, collect)
    for line in sys.stdin.buffer:
        job, argv = json.loads(line)
        if argv is None:
            os.close(lifelines.pop(job))
            continue
        lifeline, lifelines[job] = os.pipe()
        if os.fork() == 0:
            for descriptor in lifelines.values():
                os.close(descriptor)
            supervise(job, [word.encode(errors="replace") for word in argv], lifeline)
            os._exit(0)
        os.close(lifeline)
