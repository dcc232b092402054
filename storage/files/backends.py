"""Where stored files are kept: the `Backend` protocol, a folder, and Redis. S3 has a module of its own."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Protocol, cast
from uuid import uuid4

from redis import Redis

from config.words import Translatable
from storage.errors import FilesUnavailable
from storage.records.base import PREFIX

CHUNK = 2**20
ABANDONED_DRAFT_S = 3600
IN_REDIS = PREFIX + "file:"


class Backend(Protocol):
    """Named files that never change. A fault raises `FilesUnavailable`."""

    @property
    def place(self) -> str:
        """The same on every host that sees the same files."""

    def write(self, name: str, content: IO[bytes]) -> None:
        """On return the file survives a power cut. Nobody ever sees a part of it."""

    def read(self, name: str, offset: int, length: int) -> bytes:
        """Fewer bytes than asked for, or none, if the file is short or missing."""

    def size(self, name: str) -> int | None:
        """None if there is no such file."""

    def delete(self, name: str) -> None:
        """A missing file is no fault."""


class Folder:
    place = "folder"

    def __init__(self, root: Path) -> None:
        self._root = root

    def write(self, name: str, content: IO[bytes]) -> None:
        path, draft = self._path(name), self._root / "drafts" / uuid4().hex
        with self._explained():
            make_folder(path.parent)
            make_folder(draft.parent)
            self._remove_abandoned(draft.parent)
            try:
                draft.touch(mode=0o600)
                with draft.open("wb") as file:
                    shutil.copyfileobj(content, file, CHUNK)
                    file.flush()
                    os.fsync(file)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            sync_folder(path.parent)

    def read(self, name: str, offset: int, length: int) -> bytes:
        with self._explained(), suppress(FileNotFoundError), self._path(name).open("rb") as file:
            file.seek(offset)
            return file.read(length)
        return b""

    def size(self, name: str) -> int | None:
        with self._explained(), suppress(FileNotFoundError):
            return self._path(name).stat().st_size
        return None

    def delete(self, name: str) -> None:
        with self._explained():
            self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._root / name[:2] / name

    def _remove_abandoned(self, drafts: Path) -> None:
        for draft in drafts.iterdir():
            with suppress(FileNotFoundError):
                if draft.stat().st_mtime < time.time() - ABANDONED_DRAFT_S:
                    draft.unlink()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FilesUnavailable(
                Translatable("store.files_unusable", folder=str(self._root), cause=str(error.strerror))
            ) from error


class InRedis:
    """For hosts that share nothing but Redis. Every file stays in its memory."""

    place = "redis"

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def write(self, name: str, content: IO[bytes]) -> None:
        self._redis.set(IN_REDIS + name, content.read())

    def read(self, name: str, offset: int, length: int) -> bytes:
        return cast(bytes, self._redis.getrange(IN_REDIS + name, offset, offset + length - 1))

    def size(self, name: str) -> int | None:
        length = self._redis.strlen(IN_REDIS + name)
        return length if length or self._redis.exists(IN_REDIS + name) else None

    def delete(self, name: str) -> None:
        self._redis.delete(IN_REDIS + name)


def make_folder(path: Path) -> None:
    """Make a private folder and its parents, so that they survive a power cut."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Make the names in a folder survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
