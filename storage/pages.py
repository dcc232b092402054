"""The archive's pages, and reading them. A page is a stored file that holds keys taken out of Redis.

A key's name decides its page. Writes always go to Redis: there a string replaces the archived one, and a
list, set or hash adds to it. `storage.archive` writes the pages.
"""

import re
import struct
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

from redis import Redis
from redis.client import Pipeline

from storage.files.index import FileStore
from storage.records.base import PREFIX

PAGES = PREFIX + "archive"
"""Each page's digest, by its name."""
RECORDS_PER_PAGE = 250
SHARED_KINDS = ("memorials", "decisions", "exchanges")
"""Their pages hold `RECORDS_PER_PAGE` records each."""
SENT_PAGES = 64

_KEYS = re.compile(
    rf"""{PREFIX}(?:
      (?:edict:|audit:|spend:edict-|memory:edict-|shown:)(?P<edict>\d+)(?::.*)?
    | conversations?:e(?P<conversations>\d+)(?::.*)?
    | memorial:(?P<memorials>\d+)
    | exchange:(?P<exchanges>\d+)
    | decision:(?P<decisions>\d+)
    | audit-part:(?P<audit>\d+)
    | sent:(?P<sent>.*)
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_HEADER = struct.Struct(">IQI")
"""The key's length, its expiry and the number of its values. Then come their lengths, the key and they."""


@dataclass(frozen=True)
class Archived:
    values: list[bytes]
    """One for a string. A hash's alternate field and value."""
    expires_at_ms: int = 0

    @property
    def expired(self) -> bool:
        return bool(self.expires_at_ms) and self.expires_at_ms < time.time() * 1000


Page = dict[str, Archived]


def page_of(key: str) -> str | None:
    """`KIND-NUMBER`, or None for a key that always stays in Redis."""
    if not (found := _KEYS.fullmatch(key)):
        return None
    kind = cast(str, found.lastgroup)
    if kind == "sent":
        return f"sent-{zlib.crc32(key.encode()) % SENT_PAGES}"
    return f"{kind}-{int(found[kind]) // (RECORDS_PER_PAGE if kind in SHARED_KINDS else 1)}"


def encode(page: Page) -> bytes:
    parts = []
    for key, entry in sorted(page.items()):
        name, count = key.encode(), len(entry.values)
        lengths = struct.pack(f">{count}I", *map(len, entry.values))
        parts += [_HEADER.pack(len(name), entry.expires_at_ms, count), lengths, name, *entry.values]
    return zlib.compress(b"".join(parts), 3)


def decode(compressed: bytes) -> Page:
    data, at, page = zlib.decompress(compressed), 0, {}
    while at < len(data):
        name_length, expires_at_ms, count = _HEADER.unpack_from(data, at)
        lengths = struct.unpack_from(f">{count}I", data, at + _HEADER.size)
        at += _HEADER.size + 4 * count
        name, *values = (data[at : (at := at + length)] for length in (name_length, *lengths))
        page[name.decode()] = Archived(values, expires_at_ms)
    return page


class Pages:
    def __init__(self, redis: Redis, files: FileStore) -> None:
        self._redis, self._files = redis, files
        # One view of an edict reads its two pages many times.
        self._recent = lru_cache(maxsize=2)(self.load)

    def load(self, digest: bytes | None) -> Page:
        return decode(self._files.get(digest.decode())) if digest else {}

    def fill(self, keys: Sequence[str], found: Sequence[bytes | None]) -> list[bytes | None]:
        """The strings `found` in Redis, with archived ones in the gaps."""
        filled, gaps = list(found), dict[str, list[int]]()
        for at, key in enumerate(keys):
            if found[at] is None and (name := page_of(key)):
                gaps.setdefault(name, []).append(at)
        digests = cast(list[bytes | None], self._redis.hmget(PAGES, list(gaps))) if gaps else []
        for places, digest in zip(gaps.values(), digests, strict=True):
            for at in places:
                filled[at] = next(iter(self._values(digest, keys[at])), None)
        return filled

    def beside(
        self, keys: Sequence[str], read: Callable[[Pipeline, str], object]
    ) -> list[tuple[list[bytes], Any]]:
        """For each key, at one instant: its archived values, and what the command `read` finds in Redis."""
        with self._redis.pipeline() as pipe:
            for key in keys:
                read(pipe, key)
            pipe.hmget(PAGES, [page_of(key) or "" for key in keys] or [""])
            *found, digests = pipe.execute()
        return [(self._values(digests[at], key), found[at]) for at, key in enumerate(keys)]

    def _values(self, digest: bytes | None, key: str) -> list[bytes]:
        entry = self._recent(digest).get(key) if digest else None
        return entry.values if entry and not entry.expired else []
