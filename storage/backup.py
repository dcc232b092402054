"""Backups: gzipped JSON lines with every key and stored file, written and read a piece at a time."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from pathlib import Path
from uuid import uuid4

from config.words import Translatable
from storage import garbage, migrations, queues, snapshot
from storage.errors import FileGone
from storage.files import index
from storage.files.backends import sync_folder
from storage.locks import is_locked, open_lock, try_lock
from storage.records.backup import BackupEntry, BackupHeader
from storage.store import Store, StoreError

HEADER_BYTES = 100
DRAFT = ".sansheng-{}.draft"


class IncompleteBackup(StoreError):
    """The backup was written, without some stored files."""

    def __init__(self, path: Path, lost: list[str]) -> None:
        self.lost = lost
        super().__init__(
            f"The backup was written to {path}, but lacks {len(lost)} stored files that are gone or damaged, "
            f"such as {lost[0]}. Keep your older backups, which may hold them."
        )


def backup(store: Store, path: Path) -> int:
    """Write everything that is stored to `path`, and return the number of keys. The bot may be running.

    The file is private to its owner, and replaces an earlier one only when it is whole. If stored files
    are lost, the rest is saved all the same, and then `IncompleteBackup` is raised.
    """
    format, lost = migrations.stored_format(store), list[str]()
    try:
        with (
            _replacing(path) as draft,
            garbage.suspended(store) as renew,
            # Nothing runs on an older format, and there may be no room for a copy of it.
            snapshot.taken(store, in_place=format < migrations.CURRENT) as taken,
        ):
            _write(draft, format, chain(taken.entries(), _files(store, taken, renew, lost)))
    except OSError as error:
        raise StoreError(
            Translatable("store.backup_unwritable", file=str(path), cause=str(error.strerror))
        ) from error
    if lost:
        raise IncompleteBackup(path, lost)
    return taken.keys


def restore(store: Store, path: Path, *, replace: bool = False) -> int:
    """Load a backup, and return the number of keys. Open edicts resume when the bot next starts.

    The bot and its workers must be stopped. The file is checked first, and the records change all at once.
    """
    for _ in _read(path):
        pass
    if not replace and snapshot.holds_data(store):
        raise StoreError(Translatable("store.not_empty"))
    with snapshot.staging(store) as staged:
        for (is_file, name), entries in groupby(_read(path), lambda each: (each.kind == "file", each.key)):
            if is_file:
                _restore_file(store, name, entries)
            else:
                for entry in entries:
                    staged.add(entry)
        count = staged.swap_in()
    for pattern in queues.RQ_PATTERNS:
        for name in store.redis.scan_iter(pattern, count=5000):
            store.redis.delete(name)
    migrations.migrate(store)
    return count


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    # A draft is locked while it is written, so the others are those of backups that were killed.
    for other in path.parent.glob(DRAFT.format("*")):
        with suppress(OSError):
            if not is_locked(other):
                other.unlink()
    draft = path.parent / DRAFT.format(uuid4().hex)
    with open_lock(draft) as lock:
        try:
            try_lock(lock, patience_s=1)
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def _write(draft: Path, format: int, entries: Iterator[BackupEntry]) -> None:
    def header(lines: int) -> bytes:
        line = BackupHeader(backup_of="sansheng", format=format, keys=lines).model_dump_json()
        return gzip.compress(f"{line:{HEADER_BYTES}}\n".encode(), compresslevel=0)

    lines = 0
    with draft.open("r+b") as raw:
        # The header is a gzip member of a fixed size, so that its count can be filled in at the end.
        raw.write(header(0))
        with gzip.open(raw, "wb", compresslevel=1) as file:
            for entry in entries:
                file.write(f"{entry.model_dump_json()}\n".encode())
                lines += 1
        raw.seek(0)
        raw.write(header(lines))
        raw.flush()
        os.fsync(raw)


def _files(
    store: Store, taken: snapshot.StoreSnapshot, renew: Callable[[], None], lost: list[str]
) -> Iterator[BackupEntry]:
    for file in taken.files():
        try:
            for chunk in index.chunks(store.files.backend, file):
                renew()
                yield BackupEntry(key=file.name, kind="file", expires_at_ms=0, values=[chunk])
        except FileGone:
            lost.append(file.name)


def _restore_file(store: Store, name: str, pieces: Iterator[BackupEntry]) -> None:
    # A damaged copy must not replace a sound one.
    with suppress(FileGone):
        index.copy_in(store.files.backend, name, (piece.values[0] for piece in pieces))


def _read(path: Path) -> Iterator[BackupEntry]:
    try:
        with gzip.open(path) as file:
            header = BackupHeader.model_validate_json(file.readline(1000))
            migrations.refuse_newer(header.format)
            count = 0
            for line in file:
                count += 1
                yield BackupEntry.model_validate_json(line)
            if count != header.keys:
                raise EOFError
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise StoreError(Translatable("store.bad_backup", file=str(path))) from error
    except OSError as error:
        raise StoreError(
            Translatable("store.backup_unreadable", file=str(path), cause=str(error.strerror))
        ) from error
