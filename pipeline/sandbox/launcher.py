"""A program that runs one command, and leaves none of its descendants alive.

Arguments: LIFELINE RULESET FILTER COMMAND... The command ends when the LIFELINE pipe becomes readable, as
it does when the worker dies. RULESET is an open Landlock ruleset, or -1. FILTER is a seccomp program in hex.
It starts for every command, so it imports little.
"""

import ctypes
import os
import select
import signal
import sys
import time

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
SECCOMP_MODE_FILTER = 2
LANDLOCK_RESTRICT_SELF = 446
CAPABILITY_VERSION = 0x20080522
LINUX = sys.platform == "linux"
LIBC = ctypes.CDLL(None, use_errno=True)


class SockFprog(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def call(function: str, *arguments: int) -> None:
    """Call a libc function that returns 0 on success."""
    padded = (*arguments, 0, 0, 0, 0)[:5]
    if getattr(LIBC, function)(*map(ctypes.c_ulong, padded)) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def confine(ruleset: int, seccomp: bytes) -> None:
    call("prctl", PR_SET_NO_NEW_PRIVS, 1)
    header, no_capabilities = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    call("capset", ctypes.addressof(header), ctypes.addressof(no_capabilities))
    call("syscall", LANDLOCK_RESTRICT_SELF, ruleset)
    os.close(ruleset)
    if seccomp:
        program = SockFprog(len(seccomp) // 8, seccomp)
        call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program))


def exec_command(argv: list[str] | list[bytes], ruleset: int = -1, seccomp: bytes = b"") -> None:
    """Replace this forked child with the command, confined if there is a ruleset. Never returns."""
    try:
        os.setsid()
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        if LINUX:
            call("prctl", PR_SET_PDEATHSIG, signal.SIGKILL)
        if ruleset >= 0:
            confine(ruleset, seccomp)
        os.execv(argv[0], argv)
    except OSError as error:
        print(f"The command could not start: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(126)


def wait(child: int, lifeline: int, signals: int) -> int:
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if pid == 0:
            ready = select.select([lifeline, signals], [], [])[0]
            if lifeline in ready or signal.SIGTERM in os.read(signals, 4096):
                return 128 + signal.SIGKILL


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if LINUX else []):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        except (OSError, IndexError):
            continue
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def kill(pid: int) -> None:
    try:  # noqa: SIM105
        os.kill(pid, signal.SIGKILL)
    except OSError:
        pass


def reap(child: int) -> None:
    """Kill every descendant. This process adopts orphans, so none is left once it has no child."""
    while True:
        kill(-child)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for pid in descendants():
            kill(pid)
        time.sleep(0.001)


def adopt_orphans() -> int:
    """Become a subreaper. Returns a pipe that gets the number of each SIGCHLD and SIGTERM."""
    if LINUX:
        call("prctl", PR_SET_CHILD_SUBREAPER, 1)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return signals


def main() -> None:
    lifeline, ruleset, seccomp, *argv = sys.argv[1:]
    os.set_inheritable(int(lifeline), False)
    signals = adopt_orphans()
    child = os.fork()
    if child == 0:
        exec_command(argv, int(ruleset), bytes.fromhex(seccomp))
    try:
        code = wait(child, int(lifeline), signals)
    finally:
        reap(child)
    os._exit(code)


if __name__ == "__main__":
    main()
