"""Listing a clone's files from the host, without following links, even one made meanwhile by a server."""

import os
import stat
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.workspace import WorkspaceError

CACHES = frozenset(
    {
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".ipynb_checkpoints"),
        *(".venv", ".tox", ".nox", ".coverage", "node_modules", ".npm", ".gradle", ".cache", ".DS_Store"),
    }
)
CACHE_ENDINGS = (".pyc", ".egg-info")
VENV_MARK = "pyvenv.cfg"
MAX_FILES = 500_000
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def scan(root: Path, top: str = ".", but: Set[str] = frozenset()) -> dict[str, os.stat_result]:
    """The files and links under `top`, by path from `root`. Tool caches and git's folders are left out.

    So are the files in `but`, which saves asking the system about each.
    """
    found: dict[str, os.stat_result] = {}
    folders = ["" if top == "." else f"{top}/"]
    longest = os.pathconf(root, "PC_PATH_MAX") - len(os.fsencode(root))
    while folders:
        folder = folders.pop()
        if len(os.fsencode(folder)) >= longest:
            raise WorkspaceError("A folder cannot be listed (its path is too long). Delete it.")
        for name, entry in _entries(root, folder, is_top=folder in ("", f"{top}/"), but=but):
            if name in CACHES or name.endswith(CACHE_ENDINGS) or name.lower() == ".git":
                continue
            if stat.S_ISDIR(entry.st_mode):
                folders.append(f"{folder}{name}/")
            elif (stat.S_ISREG(entry.st_mode) or stat.S_ISLNK(entry.st_mode)) and folder + name not in but:
                found[folder + name] = entry
        _check_count(len(found) + len(but))
    return found


def _check_count(files: int) -> None:
    if files > MAX_FILES:
        raise WorkspaceError(f"The workspace holds more than {MAX_FILES} files. Delete those not needed.")


def find(root: Path, path: str) -> os.stat_result | None:
    """One file or link, even in a cache, unless the way to it is through a link."""
    folder, _, name = path.rpartition("/")
    with suppress(OSError), _opened(root, folder) as descriptor:
        entry = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
        return entry if stat.S_ISREG(entry.st_mode) or stat.S_ISLNK(entry.st_mode) else None
    return None


def as_checked_out(root: Path, paths: Set[str]) -> dict[str, os.stat_result]:
    """Only for a checkout in which no command has run: a link on the way to a file would be followed."""
    _check_count(len(paths))
    descriptor, found = os.open(root, FOLDER), {}
    try:
        for path in paths:
            found[path] = os.lstat(path, dir_fd=descriptor)
    except OSError as error:
        raise WorkspaceError(f"A checked-out file cannot be read ({error.strerror}).") from error
    finally:
        os.close(descriptor)
    return found


def make_readable(root: Path, path: str) -> None:
    folder, _, name = path.rpartition("/")
    with suppress(OSError), _opened(root, folder) as descriptor:
        _permit(name, descriptor, stat.S_IRUSR)


def _permit(name: str, folder: int | None, rights: int) -> None:
    mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
    if mode & rights != rights:
        # Python raises one of these if a link has taken the name.
        with suppress(NotImplementedError, ValueError):
            os.chmod(name, stat.S_IMODE(mode) | rights, dir_fd=folder, follow_symlinks=False)


@contextmanager
def _opened(root: Path, folder: str) -> Iterator[int]:
    """A folder's descriptor, reached one name at a time. Rights that a command took away are given back."""
    _permit(str(root), None, stat.S_IRWXU)
    descriptor = os.open(root, FOLDER)
    try:
        for name in filter(None, folder.split("/")):
            _permit(name, descriptor, stat.S_IRWXU)
            descriptor, parent = os.open(name, FOLDER, dir_fd=descriptor), descriptor
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def _entries(root: Path, folder: str, is_top: bool, but: Set[str]) -> list[tuple[str, os.stat_result]]:
    entries = []
    try:
        with suppress(FileNotFoundError, NotADirectoryError), _opened(root, folder) as descriptor:
            for item in list(os.scandir(descriptor)):
                name = item.name
                if folder + name in but and name != VENV_MARK and item.is_file(follow_symlinks=False):
                    continue
                with suppress(FileNotFoundError):
                    entry = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                    if name.startswith(".git") and stat.S_ISFIFO(entry.st_mode):
                        # git would wait for ever on a FIFO named .gitignore.
                        os.unlink(name, dir_fd=descriptor)
                    entries.append((name, entry))
    except OSError as error:
        raise WorkspaceError(f"A folder cannot be listed ({error.strerror}). Delete it.") from error
    is_virtual_environment = not is_top and any(name == VENV_MARK for name, _ in entries)
    return [] if is_virtual_environment else entries
