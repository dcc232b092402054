"""The sandbox for a Linux without bubblewrap: Landlock rules, built here and enforced by `launcher`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from config.words import Translatable
from pipeline.sandbox import seccomp
from pipeline.sandbox.process import try_out
from pipeline.sandbox.protocol import Launch, Sandbox, View, enclosing
from pipeline.sandbox.unconfined import through_launcher

DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom")]
TRUNCATE_ABI, SIGNAL_ABI, UNIX_SOCKET_ABI = 3, 6, 9


@dataclass(frozen=True)
class Landlock:
    abi: int
    name = "landlock"
    needs_approval = False
    confines = True
    advice = (
        "Without the network, localhost is closed too, so no server can listen. "
        "There is no /tmp, terminal or /dev/shm, so use threads and not multiprocessing."
    )

    @property
    def ends_every_process(self) -> bool:
        return self.abi >= SIGNAL_ABI

    def describe(self) -> list[str]:
        gaps: list[str] = [
            Translatable("sandbox.sees_files"),
            Translatable("sandbox.sees_processes"),
            Translatable("sandbox.no_localhost"),
        ]
        if self.abi < TRUNCATE_ABI:
            gaps.append(Translatable("sandbox.truncates"))
        if self.abi < SIGNAL_ABI:
            gaps.append(Translatable("sandbox.signals"))
        if seccomp.CALLS is None:
            gaps.append(Translatable("sandbox.unfiltered"))
        return gaps

    @contextmanager
    def launch(self, view: View, argv: list[str]) -> Iterator[Launch]:
        from landlockpy import AccessFS, AccessNet, Ruleset, fs_for_abi, net_for_abi, scope_for_abi

        read, everything = AccessFS.READ_FILE | AccessFS.EXECUTE, fs_for_abi(self.abi)
        network = AccessNet.NONE if view.network else net_for_abi(self.abi)
        scopes = scope_for_abi(self.abi)
        with Ruleset(handled_fs=everything, handled_net=network, scoped=scopes) as rules:
            for root in (*view.roots(), Path("/proc")):
                for path in _around(root, view.hidden):
                    rules.allow_path(path, read | AccessFS.READ_DIR if path.is_dir() else read)
            for device in filter(Path.exists, DEVICES):
                rules.allow_path(device, AccessFS.READ_FILE | AccessFS.WRITE_FILE)
            for path in view.writable:
                rules.allow_path(path, everything & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK))
            calls = seccomp.program(view.network, unix_sockets=self.abi >= UNIX_SOCKET_ABI)
            with through_launcher(argv, rules.fileno(), calls) as launch:
                yield launch


@cache
def find() -> Sandbox | str:
    if sys.platform == "linux":
        import landlockpy  # It is installed only on Linux.

        # A container's own filter may refuse even the question.
        with suppress(OSError):
            if abi := landlockpy.abi_version():
                return try_out(Landlock(abi))
    return Translatable("sandbox.no_landlock")


def _around(path: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """A rule covers a whole tree, so a folder with something hidden in it is granted piece by piece."""
    if not any(enclosing(each, [path]) for each in hidden):
        yield path
    elif path not in hidden:
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _around(child, hidden)
