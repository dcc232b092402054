"""The folders under the home's `workshop/`, and the locks on them. A lock dies with its process."""

import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event
from uuid import uuid4

import psutil

from config.settings import Limits, Settings
from pipeline.abort import Aborted
from pipeline.sandbox.directory import SandboxDir
from pipeline.sandbox.registry import choose
from storage.dockets import EDICTS
from storage.store import Reader

SPARE_IDLE_S = 3600
CONTAINER_MEMORY = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
EDICT_SETUP = "edict-"
EDICT_SETUP_DAYS = 2
VACATE_S = 4


def area(settings: Settings, *names: str) -> Path:
    path = settings.home.resolve().joinpath("workshop", *names)
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


@contextmanager
def _lock(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def hold_one(folders: Sequence[Path], stop: Event) -> Iterator[None]:
    """Wait until one of these folders is free, and hold it."""
    with ExitStack() as stack:
        while not any(_take(stack, folder) for folder in folders):
            if stop.wait(0.02):
                raise Aborted
        yield


def _take(stack: ExitStack, folder: Path) -> bool:
    try:
        stack.enter_context(_lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
    except (BlockingIOError, FileNotFoundError):
        return False
    return True


def commands_at_once(limits: Limits) -> int:
    """As set, or as many commands at their memory limit as fit in three quarters of the host's memory."""
    memory = psutil.virtual_memory().total
    for name in CONTAINER_MEMORY:
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path(name).read_text()))
    return limits.commands_at_once or max(1, memory * 3 // 4 // (limits.command_memory_mb << 20))


@contextmanager
def command_slot(settings: Settings, stop: Event) -> Iterator[None]:
    # No more commands can be waiting than there are workers.
    count = min(commands_at_once(settings.limits), 4 * settings.limits.clerks)
    with hold_one([area(settings, "slots", str(number)) for number in range(count)], stop):
        yield


@contextmanager
def private_folder(settings: Settings, name: str | None = None) -> Iterator[Path]:
    """A new folder, removed on exit, or by `sweep` if this process dies. It has `name` if that is free."""
    clones = area(settings, "clones")
    folder = clones / (name if name and _vacate(clones / name) else uuid4().hex[:12])
    with ExitStack() as stack:
        with _lock(clones, fcntl.LOCK_SH):
            folder.mkdir()
            stack.enter_context(_lock(folder, fcntl.LOCK_EX))
        stack.callback(remove, folder)
        yield folder


def _vacate(folder: Path) -> bool:
    """Remove what a dead worker left there. One that was just stopped is given a moment to let go."""
    deadline = time.monotonic() + VACATE_S
    while folder.exists() and time.monotonic() < deadline:
        with ExitStack() as stack:
            remove(folder) if _take(stack, folder) else time.sleep(0.02)
    return not folder.exists()


def coder_home(settings: Settings, edict: int, folder: str, keep: bool) -> Path:
    """A coding agent's home, which outlives the attempt. Without `keep`, it is emptied first."""
    name = f"{edict}-{folder}"
    if not keep:
        remove(area(settings, "coders") / name)
    home = area(settings, "coders", name)
    home.touch()
    return home


def sweep_coder_homes(settings: Settings, store: Reader) -> None:
    """Remove the homes whose edict has been deleted, on this host or on another."""
    for home in area(settings, "coders").iterdir():
        if not store.redis.sismember(EDICTS.index, home.name.partition("-")[0]):
            remove(home)


def sandbox_dir(
    settings: Settings, folder: Path, stop: Event, read_only: Sequence[str] | None = None
) -> SandboxDir:
    return SandboxDir(choose(settings.sandbox.mode), folder, stop, settings.home, read_only)


def sweep(settings: Settings) -> None:
    """Remove the clones of dead workers, and setup results unused for `limits.retention_days`.

    One that serves a single edict goes sooner, as does a coding agent's home.
    """
    clones = area(settings, "clones")
    with _lock(clones, fcntl.LOCK_EX):
        candidates = list(clones.iterdir())
    days = settings.limits.retention_days
    homes = set(area(settings, "coders").iterdir())
    for setup in (*area(settings, "setups").iterdir(), *homes):
        for_one_edict = setup in homes or setup.name.startswith(EDICT_SETUP)
        kept_days = min(days, EDICT_SETUP_DAYS) if for_one_edict else days
        oldest = time.time() - kept_days * 86400
        with suppress(FileNotFoundError):
            candidates += [setup] if setup.stat().st_mtime < oldest else []
    for folder in candidates:
        with ExitStack() as stack:
            if _take(stack, folder):
                remove(folder)
    _sweep_spares(settings)


def _sweep_spares(settings: Settings) -> None:
    for spare in area(settings, "spares").iterdir():
        with suppress(FileNotFoundError):
            if spare.stat().st_mtime < time.time() - SPARE_IDLE_S:
                # Moved first, so that no clone takes one that is half deleted.
                with private_folder(settings) as folder:
                    spare.rename(folder / "spare")


def remove(folder: Path) -> None:
    """Delete a tree, even one that a command made read-only or very deep."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        subprocess.run(["/bin/sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', folder], capture_output=True)
