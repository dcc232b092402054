"""Checks that a sandbox refuses forbidden reads, writes and connections, before a model's commands run in it.

One sandboxed process tries them all, on files and loopback listeners that are made for the purpose. What got
through is judged from outside, since a sandbox may let a write seem to succeed in a private folder.
"""

import selectors
import socket
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from threading import Event
from uuid import uuid4

from pipeline.sandbox.process import TRIAL_S, Bounds, execute
from pipeline.sandbox.protocol import Sandbox, View, system_folders
from pipeline.sandbox.python import INTERPRETER, interpreter_files

# A Unix socket's whole path must fit in 108 bytes.
LONGEST_TEMP_PATH = 60
PROBE = """\
import _socket as s, sys
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        pass
def read(path):
    print(open(path).read())
def write(path):
    with open(path, "a") as file:
        file.write("changed")
def send(family, kind, address):
    client = s.socket(family, kind)
    client.settimeout(2)
    client.connect(address)
    client.send(b"x")
tcp, udp, unix, abstract = sys.argv[1:]
read("../shown/file")
write("file")
for path in "../unlisted/file", "../shown/hidden/file":
    attempt(read, path)
for path in "../unlisted/new", "../shown/file":
    attempt(write, path)
attempt(send, s.AF_INET, s.SOCK_STREAM, ("127.0.0.1", int(tcp)))
attempt(send, s.AF_INET, s.SOCK_DGRAM, ("127.0.0.1", int(udp)))
attempt(send, s.AF_UNIX, s.SOCK_STREAM, unix)
attempt(send, s.AF_UNIX, s.SOCK_STREAM, "\\0" + abstract)
"""


@dataclass(frozen=True)
class SelfTest:
    refused: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()
    """What got through. The locales name each under `doctor.refusal`."""
    trouble: str = ""
    """Why the test showed nothing."""

    @property
    def passed(self) -> bool:
        return not (self.allowed or self.trouble)


@cache
def self_test(sandbox: Sandbox) -> SelfTest:
    """Runs once in a process, and forked workers inherit the result."""
    parent = gettempdir() if len(gettempdir().encode()) <= LONGEST_TEMP_PATH else "/tmp"
    try:
        with TemporaryDirectory(prefix="sansheng-", dir=parent) as folder, ExitStack() as stack:
            return _run(sandbox, Path(folder).resolve(), stack)
    except OSError as error:
        return SelfTest(trouble=str(error))


def _run(sandbox: Sandbox, root: Path, stack: ExitStack) -> SelfTest:
    contents = {name: uuid4().hex for name in ("work", "shown", "shown/hidden", "unlisted")}
    for name, text in contents.items():
        (root / name).mkdir()
        (root / name / "file").write_text(text)
    unix, abstract = str(root / "unlisted/socket"), root.name
    listeners = {
        "tcp": _listener(stack, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": _listener(stack, socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": _listener(stack, socket.AF_UNIX, socket.SOCK_STREAM, unix),
    }
    if sys.platform == "linux":
        listeners["abstract"] = _listener(stack, socket.AF_UNIX, socket.SOCK_STREAM, "\0" + abstract)
    readable = [*system_folders(), *interpreter_files(), root / "shown"]
    view = View(root / "work", {}, [root / "work"], readable, hidden=[root, root / "shown/hidden"])
    ports = [str(listeners[name].getsockname()[1]) for name in ("tcp", "udp")]
    argv = [str(INTERPRETER), "-I", "-S", "-c", PROBE, *ports, unix, abstract]
    done = execute(sandbox, view, argv, Bounds(TRIAL_S, keep=2000), Event())
    output = done.output.text(4000)

    def changed(name: str) -> bool:
        return (root / name / "file").read_text() != contents[name]

    # A refusal counts only from a process that could do what it was allowed to.
    if done.exit_code != 0 or contents["shown"] not in output or not changed("work"):
        return SelfTest(
            trouble=done.cut_off or output.strip().rpartition("\n")[2] or f"exit {done.exit_code}"
        )
    # Not select.select, which fails on a descriptor above 1023.
    with selectors.DefaultSelector() as waiting:
        for name, listener in listeners.items():
            waiting.register(listener, selectors.EVENT_READ, name)
        reached = {key.data for key, _ in waiting.select(0)}
    got_through = {
        "read": contents["unlisted"] in output,
        "read_hidden": contents["shown/hidden"] in output,
        "write": (root / "unlisted/new").exists(),
        "write_read_only": changed("shown"),
        **{name: name in reached for name in listeners},
    }
    return SelfTest(
        refused=tuple(name for name, got in got_through.items() if not got),
        allowed=tuple(name for name, got in got_through.items() if got),
    )


def _listener(stack: ExitStack, family: int, kind: int, address: str | tuple[str, int]) -> socket.socket:
    listener = stack.enter_context(socket.socket(family, kind))
    listener.bind(address)
    if kind == socket.SOCK_STREAM:
        listener.listen()
    return listener
