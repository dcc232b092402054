"""Keeps a large project's used checkouts, so that the next clone writes only the files that differ.

Nothing that a command did is carried over. The kernel renews an entry's change time (ctime) whenever its
content, mode, attributes or names change, and no command can set it back. Only what still has the inode and
change time that it had at checkout moves to the next clone. Git writes the rest anew.
"""

import json
import mmap
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from config.settings import Settings
from pipeline.workspace.folders import area
from pipeline.workspace.listing import FOLDER

LEAST_FILES = 1000
"""A smaller checkout is as quickly made anew."""
PER_PROJECT = 3
# What a setup built is dated a day back, so that make and cargo take every source file for newer.
OLDEST_NS = 12 * 3600 * 10**9
NOT_REUSED = ""


@dataclass(frozen=True)
class Manifest:
    """A checkout as git left it."""

    entries: Mapping[str, str]
    """The `_stamp` of each file and folder."""
    attributes: list[str]
    """The index's rows for the `.gitattributes` files, which decide the other files' line ends."""


class Spares:
    """One clone's dealings with the spare checkouts of its project. Renames stand in for locks."""

    def __init__(self, settings: Settings, mirror: Path, work: Path) -> None:
        self._slots = [area(settings, "spares") / f"{mirror.stem}-{n}" for n in range(PER_PROJECT)]
        self._work = work
        self._taken, self._own = work.with_name("taken"), work.with_name("spare")

    def take(self, index: Path) -> list[str] | None:
        """Put what is untouched of a spare in the empty work folder, and its git index at `index`.

        Returns the spare's `Manifest.attributes`, or None if there was no spare.
        """
        for slot in self._slots:
            with suppress(FileNotFoundError):
                slot.rename(self._taken)
                break
        try:
            manifest = Manifest(**json.loads((self._taken / "manifest").read_bytes()))
            touched = set(_touched(self._taken / "work", manifest))
            (self._taken / "index").rename(index)
        except (OSError, ValueError):  # There is none, or a power cut left it incomplete.
            return None
        _move_the_rest(self._taken / "work", self._work, manifest, touched)
        return manifest.attributes

    def record(
        self, index: Path, files: Mapping[str, os.stat_result], submodules: list[str], attributes: list[str]
    ) -> None:
        """Note the checkout, before anything but git has touched it."""
        if len(files) < LEAST_FILES or not stamps_every_write(self._work.parent):
            return
        found = {**files, **{name: (self._work / name).lstat() for name in _folders([*files, *submodules])}}
        self._own.mkdir()
        # A change within the same tick of the file system's clock would not show.
        now = self._own.stat().st_ctime_ns
        entries = dict.fromkeys(submodules, NOT_REUSED) | {
            path: _stamp(entry) if entry.st_ctime_ns < now else NOT_REUSED for path, entry in found.items()
        }
        # Git replaces an index, and never writes into one.
        (self._own / "index").hardlink_to(index)
        (self._own / "manifest").write_text(json.dumps(vars(Manifest(entries, attributes))))

    def give(self) -> None:
        """Leave the work folder as a spare, if there is room. No command may be running in it."""
        if not (self._own / "manifest").exists():
            return
        with suppress(OSError):
            self._work.rename(self._own / "work")
            for slot in self._slots:
                with suppress(OSError):
                    self._own.rename(slot)
                    return


def stamps_every_write(folder: Path) -> bool:
    """On tmpfs, for one, a write through a memory map leaves the file's times as they were."""
    with suppress(OSError), TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"a")
        with mmap.mmap(file.fileno(), 1) as memory:
            first = memory[0]
            os.utime(file.fileno(), ns=(0, 0))
            memory[0] = first + 1
            return os.fstat(file.fileno()).st_mtime_ns != 0
    return False


def _move_the_rest(old: Path, new: Path, manifest: Manifest, touched: set[str]) -> None:
    """A folder moves whole if nothing in it was touched. Otherwise a new one takes its untouched parts."""
    touched = {"", *touched, *_folders(touched)}
    for path in manifest.entries:
        if path not in touched and (folder := path.rpartition("/")[0]) in touched:
            # Git writes whatever cannot be moved, as out of a folder that a command made read-only.
            with suppress(OSError):
                (new / folder).mkdir(parents=True, exist_ok=True)
                (old / path).rename(new / path)


def _touched(work: Path, manifest: Manifest) -> Iterator[str]:
    """It follows no link: one in a folder's place could lead elsewhere by the time that files are moved."""
    oldest = time.time_ns() - OLDEST_NS
    root, folders = os.open(work, FOLDER), {""}
    try:
        for path in sorted(manifest.entries):
            entry = None
            if path.rpartition("/")[0] in folders:
                with suppress(OSError):
                    entry = os.lstat(path, dir_fd=root)
            if entry and stat.S_ISDIR(entry.st_mode):
                folders.add(path)
            if not entry or _stamp(entry) != manifest.entries[path] or entry.st_mtime_ns < oldest:
                yield path
    finally:
        os.close(root)


def _stamp(entry: os.stat_result) -> str:
    return f"{entry.st_ino} {entry.st_ctime_ns}"


def _folders(paths: Iterable[str]) -> set[str]:
    """All that lie above these paths, but for the root."""
    parents = {path.rpartition("/")[0] for path in paths} - {""}
    found: set[str] = set()
    while parents:
        found |= parents
        parents = {path.rpartition("/")[0] for path in parents} - {""}
    return found
