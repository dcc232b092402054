"""Listing a clone's files from the host, without following links."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from pipeline.workspace import WorkspaceError

CACHES = frozenset(
    {
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".ipynb_checkpoints"),
        *(".venv", ".tox", ".nox", ".coverage", "node_modules", ".npm", ".gradle", ".cache", ".DS_Store"),
    }
)
CACHE_ENDINGS = (".pyc", ".egg-info")
MAX_FILES = 500_000


def scan(root: Path, top: str = ".") -> dict[str, os.stat_result]:
    """The files and links under `top`, by path from `root`. Tool caches and git's folders are left out."""
    found: dict[str, os.stat_result] = {}
    folders = ["" if top == "." else f"{top}/"]
    while folders:
        folder = folders.pop()
        for name, entry in _entries(f"{root}/{folder}", is_top=folder in ("", f"{top}/")):
            if name in CACHES or name.endswith(CACHE_ENDINGS) or name.lower() == ".git":
                continue
            if stat.S_ISDIR(entry.st_mode):
                folders.append(f"{folder}{name}/")
            elif stat.S_ISREG(entry.st_mode) or stat.S_ISLNK(entry.st_mode):
                found[folder + name] = entry
            elif name.startswith(".git"):
                # git would wait for ever on a FIFO named .gitignore.
                Path(root, folder, name).unlink()
        if len(found) > MAX_FILES:
            raise WorkspaceError(f"The workspace holds more than {MAX_FILES} files. Delete those not needed.")
    return found


def find(root: Path, path: str) -> os.stat_result | None:
    """One file or link, even in a cache, unless the way to it is through a link."""
    file = root / path
    with suppress(OSError):
        if os.path.realpath(file.parent) == str(file.parent):
            entry = file.lstat()
            return entry if stat.S_ISREG(entry.st_mode) or stat.S_ISLNK(entry.st_mode) else None
    return None


def _entries(folder: str, is_top: bool) -> list[tuple[str, os.stat_result]]:
    try:
        path = Path(folder)
        if (mode := path.stat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
            path.chmod(mode | stat.S_IRWXU)
        with os.scandir(folder) as listing:
            entries = [(entry.name, entry.stat(follow_symlinks=False)) for entry in listing]
    except OSError as error:
        raise WorkspaceError(f"A folder cannot be listed ({error.strerror}). Delete it.") from error
    is_virtual_environment = not is_top and any(name == "pyvenv.cfg" for name, _ in entries)
    return [] if is_virtual_environment else entries
