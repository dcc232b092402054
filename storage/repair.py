"""For an embedded store that will not load: cuts off an unfinished write, or says which backup to restore.

The server syncs each write before it acknowledges it. So after a crash or a power cut only the last write can
be unfinished: it stops short, or it ends in zeros where its blocks never reached the disk.
"""

import logging
import mmap
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from config.words import Translatable
from storage.store import StoreError

COPIES_KEPT = 3
LOG_IN_MANIFEST = re.compile(rb"^file ([\w.]+) seq \d+ type i\b", re.MULTILINE)
COMMAND = re.compile(rb"\*(\d{1,10})\r\n")
ARGUMENT = re.compile(rb"\$(\d{1,10})\r\n")
CUT_HEADER = re.compile(rb"(?:[*$]\d*\r?)?")
LATER_COMMAND = re.compile(rb"\r\n\*\d+\r\n\$\d+\r\n")
BLOCK = 1 << 16

log = logging.getLogger(__name__)


class DamagedStore(StoreError):
    def __init__(self, home: Path, data: Path, cause: str) -> None:
        self.data = data
        super().__init__(Translatable("store.damaged", folder=str(data), cause=cause, cure=_cure(home)))


def backup_folder(home: Path) -> Path:
    return home / "backups"


def _cure(home: Path) -> str:
    folder = backup_folder(home)
    newest = max(folder.glob("*.gz"), key=lambda file: file.stat().st_mtime, default=None)
    if newest is None:
        return Translatable("store.no_backup", folder=str(folder))
    taken = time.strftime("%Y-%m-%d %H:%M", time.localtime(newest.stat().st_mtime))
    return Translatable("store.newest_backup", taken=taken, file=shlex.quote(str(newest)))


@contextmanager
def set_aside(data: Path) -> Iterator[Path]:
    """Move damaged data out of the way of a new store, and back again if the block fails."""
    aside = data.rename(data.with_name(f"damaged-{_stamp()}"))
    try:
        yield aside
    except BaseException:
        shutil.rmtree(data, ignore_errors=True)
        aside.rename(data)
        raise


def ends_in_zeros(data: Path) -> bool:
    """Ask before a start: the server takes zeros at the end of the last value for part of that value."""
    if (file := _last_log(data)) is None:
        return False
    with file.open("rb") as opened:
        opened.seek(-1, os.SEEK_END)
        return opened.read() == b"\0"


def cut_unfinished_write(data: Path) -> bool:
    """Keep a copy of the log and cut it, if that is all that is wrong with it. The server must be stopped."""
    if (file := _last_log(data)) is None:
        return False
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        size, whole = len(content), _whole_length(content)
    if whole is None or whole == size:
        return False
    copies = data.with_name("repaired")
    copies.mkdir(exist_ok=True)
    copy = copies / f"{_stamp()}-{file.name}"
    try:
        shutil.copyfile(file, copy)
    except OSError:
        copy.unlink(missing_ok=True)
        raise
    for old in sorted(copies.iterdir())[:-COPIES_KEPT]:
        old.unlink()
    os.truncate(file, whole)
    log.warning(
        "The store's last write was unfinished, as after a crash or a power cut. Its %d bytes were cut off. "
        "The file as it was is kept as %s",
        size - whole,
        copy,
    )
    return True


def _last_log(data: Path) -> Path | None:
    """The append-only file that was being written, unless it is missing or empty."""
    with suppress(OSError):
        if names := LOG_IN_MANIFEST.findall((data / "appendonly.aof.manifest").read_bytes()):
            file = data / os.fsdecode(names[-1])
            return file if file.stat().st_size else None
    return None


def _whole_length(content: mmap.mmap) -> int | None:
    """Where the last whole command or transaction ends. None if what follows is not one unfinished write."""
    end = len(content)
    while end and content[end - 1] == 0:
        start = max(0, end - BLOCK)
        end = start + len(content[start:end].rstrip(b"\0"))
    at = whole = 0
    in_transaction = False
    while header := COMMAND.match(content, at, end):
        at, name = header.end(), b""
        for index in range(int(header[1])):
            if not (argument := ARGUMENT.match(content, at, end)):
                return whole if CUT_HEADER.fullmatch(content, at, end) else None
            start, at = argument.end(), argument.end() + int(argument[1]) + 2
            if at > end:
                # A damaged length also runs past the end, but over the commands that came after it.
                return None if LATER_COMMAND.search(content, start, end) else whole
            if content[at - 2 : at] != b"\r\n":
                return None
            name = name if index else content[start : at - 2].upper()
        in_transaction = name == b"MULTI" or (in_transaction and name != b"EXEC")
        whole = whole if in_transaction else at
    return whole if CUT_HEADER.fullmatch(content, at, end) else None


def _stamp() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
