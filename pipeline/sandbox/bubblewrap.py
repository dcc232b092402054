"""The preferred sandbox, bubblewrap: new Linux namespaces, in which only the listed folders exist."""

import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from config.words import Translatable
from pipeline.sandbox.process import try_out
from pipeline.sandbox.protocol import Launch, Sandbox, View, enclosing

TMPFS_BYTES = 512 << 20
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# AppArmor lets the namespace be made, and then refuses the first privileged thing done in it.
APPARMOR_SIGNS = re.compile(r"[ug]id map: Permission denied|loopback: Failed RTM_NEW(ADDR|LINK)")


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    recent: bool
    """Version 0.8 or later, which can size a tmpfs and forbid further user namespaces."""
    name = "bubblewrap"
    needs_approval = False
    confines = True
    ends_every_process = True
    advice = ""

    def describe(self) -> list[str]:
        return [] if self.recent else [Translatable("sandbox.old_bubblewrap")]

    @contextmanager
    def launch(self, view: View, argv: list[str]) -> Iterator[Launch]:
        size = ["--size", str(TMPFS_BYTES)] if self.recent else []
        # No --new-session: the caller starts one, and its process group must include the namespace's init.
        yield Launch(
            [
                *(self.program, "--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"),
                *(["--disable-userns"] if self.recent else []),
                *(["--share-net"] if view.network else []),
                *("--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/dev/shm", *size, "--tmpfs", "/tmp"),
                *_mounts(view),
                *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(view.cwd), "--", *argv),
            ]
        )


def find() -> Sandbox | str:
    program = shutil.which("bwrap")
    return _try_versions(program) if program else Translatable("sandbox.no_bubblewrap")


def apparmor_cure(cause: str) -> str | None:
    """The command that lets bwrap make user namespaces, if AppArmor is the likely reason why it failed."""
    blocked = bool(APPARMOR_SIGNS.search(cause))
    with suppress(OSError):
        blocked = APPARMOR_SWITCH.read_text().strip() == "1"
    if not (blocked and (program := shutil.which("bwrap"))):
        return None
    profile = f'abi <abi/4.0>, profile bwrap "{Path(program).resolve()}" flags=(unconfined) {{ userns, }}'
    file = "/etc/apparmor.d/bwrap"
    return f"echo {shlex.quote(profile)} | sudo tee {file} && sudo apparmor_parser -r {file}"


@cache
def _try_versions(program: str) -> Sandbox | str:
    found = try_out(Bubblewrap(program, recent=True))
    return try_out(Bubblewrap(program, recent=False)) if isinstance(found, str) else found


def _mounts(view: View) -> list[str]:
    roots = view.roots()
    covered = [path for path in view.hidden if path.is_dir() and enclosing(path, roots)]
    mounts = {path: ["--ro-bind", str(path), str(path)] for path in roots}
    mounts |= {path: ["--tmpfs", str(path)] for path in covered}
    secrets = [path for path in view.hidden if path.is_file() and enclosing(path, roots)]
    mounts |= {path: ["--ro-bind", "/dev/null", str(path)] for path in secrets}
    mounts |= {path: ["--bind", str(path), str(path)] for path in view.writable}
    for path in sorted(view.readable):
        if not enclosing(path, mounts) and path.exists() and (real := path.resolve()) != path:
            mounts[path] = ["--symlink", str(real), str(path)]
    sealed = [word for path in covered for word in ("--remount-ro", str(path))]
    return [word for path in sorted(mounts) for word in mounts[path]] + sealed
