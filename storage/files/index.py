"""Stores and reads files by their SHA-256, and keeps in Redis which there are and what holds them.

Every file in the index is loose or held, or both. `storage.garbage` removes the loose ones that nothing
holds or names.
"""

import re
import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import cast

from redis import Redis
from redis.client import Pipeline

from storage.errors import FileGone
from storage.files.backends import CHUNK, Backend
from storage.records.base import PREFIX

INDEX = PREFIX + "files:index"
"""By digest: the suffix of the file's name and, once it is durable, a space and its size."""
LOOSE = PREFIX + "files:loose"
"""The digests that may be garbage, scored by when each was last stored or released."""
HELD = PREFIX + "files:held"
"""Members `DIGEST HOLDER`, sorted as text. A holder is a scope of blobs, or a page of the archive."""
TRASH = PREFIX + "files:trash"
"""The names of files that have left the index, and are yet to be deleted."""
PLACE = PREFIX + "files:place"

KEPT = "kept"
NAMED = re.compile(rf"{KEPT}:([0-9a-f]{{64}})".encode())
"""A record names a file by containing this."""

CONFIRM = """
local entry = redis.call('HGET', KEYS[1], ARGV[1])
if not entry or string.match(entry, '^%S+') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2] .. ' ' .. ARGV[3])
return 1
"""


@dataclass(frozen=True)
class StoredFile:
    digest: str
    suffix: str
    """New each time the content enters the index, so that a late deletion cannot hit a later copy."""
    size: int | None
    """None until it has been written."""

    @classmethod
    def parse(cls, digest: str, entry: bytes) -> "StoredFile":
        suffix, _, size = entry.decode().partition(" ")
        return cls(digest, suffix, int(size) if size else None)

    @property
    def name(self) -> str:
        return f"{self.digest}-{self.suffix}"


class FileStore:
    def __init__(self, redis: Redis, backend: Backend) -> None:
        self._redis = redis
        self.backend = backend

    def put(self, data: bytes) -> str:
        """Make the bytes durable, and return their digest. They are garbage unless soon held or named."""
        digest = sha256(data).hexdigest()
        while True:
            # Indexed first, so that a writer that dies leaves no file of which nobody knows.
            with self._redis.pipeline() as pipe:
                pipe.hsetnx(INDEX, digest, secrets.token_hex(4))
                pipe.zadd(LOOSE, {digest: time.time()})
                pipe.hget(INDEX, digest)
                file = StoredFile.parse(digest, pipe.execute()[-1])
            if file.size is not None and self.backend.size(file.name) == len(data):
                return digest
            self.backend.write(file.name, BytesIO(data))
            if self._redis.eval(CONFIRM, 1, INDEX, digest, file.suffix, len(data)):
                return digest
            self.backend.delete(file.name)  # It was taken for garbage while this process stalled.

    def find(self, digest: str) -> StoredFile | None:
        entry = cast(bytes | None, self._redis.hget(INDEX, digest))
        return StoredFile.parse(digest, entry) if entry else None

    def get(self, digest: str) -> bytes:
        file = self.find(digest)
        if file is None or file.size is None:
            raise FileGone(f"The stored file {digest} is gone.")
        data = self.backend.read(file.name, 0, file.size) if file.size else b""
        if sha256(data).hexdigest() != digest:
            raise FileGone(f"The stored file {digest} is {'damaged' if data else 'gone'}. Restore a backup.")
        return data

    def written(self, index: str = INDEX) -> Iterator[StoredFile]:
        """Every durable file, in the index or in a copy of it."""
        for digest, entry in self._redis.hscan_iter(index, count=1000):
            if (file := StoredFile.parse(digest.decode(), entry)).size is not None:
                yield file


def chunks(backend: Backend, file: StoredFile) -> Iterator[bytes]:
    """The content, in pieces. Raises `FileGone`, at the latest after the last, unless it is whole."""
    found = sha256()
    for offset in range(0, file.size or 0, CHUNK):
        if not (chunk := backend.read(file.name, offset, CHUNK)):
            break
        found.update(chunk)
        yield chunk
    if found.hexdigest() != file.digest:
        raise FileGone(f"The stored file {file.digest} is gone or damaged.")


def copy_in(backend: Backend, name: str, content: Iterable[bytes]) -> None:
    """Write a file that comes in pieces. Raises `FileGone`, and writes nothing, unless it fits its name."""
    found = sha256()
    with SpooledTemporaryFile(CHUNK) as spool:
        for chunk in content:
            found.update(chunk)
            spool.write(chunk)
        if not name.startswith(found.hexdigest()):
            raise FileGone(f"The stored file {name} is damaged.")
        spool.seek(0)
        backend.write(name, spool)


def hold(digest: str, holder: str, pipe: Pipeline) -> None:
    pipe.zadd(HELD, {f"{digest} {holder}": 0})


def release(digest: str, holder: str, pipe: Pipeline, at_once: bool = False) -> None:
    """Unless `at_once`, the file stays a while for those who are still reading it."""
    pipe.zrem(HELD, f"{digest} {holder}")
    pipe.zadd(LOOSE, {digest: 0 if at_once else time.time()}, gt=True)


def named_in(value: bytes) -> set[str]:
    return {digest.decode() for digest in NAMED.findall(value)}
