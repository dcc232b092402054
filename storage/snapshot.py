"""Reads all of Redis as of one instant, and replaces all of it at one instant, a piece at a time."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count, islice
from typing import Any, cast
from uuid import uuid4

from redis import RedisError

from storage import blobs, queues
from storage.files import index
from storage.files.backends import IN_REDIS
from storage.garbage import SCRATCH
from storage.migrations import FORMAT, OLD_BLOBS
from storage.records.backup import BackupEntry
from storage.records.base import PREFIX
from storage.store import Store, StoreError

BATCH = 200
"""The keys, or the members of one key, that are handled at once."""
STAGED_BYTES = 2**20
COPY_LIFE_S = 6 * 3600
"""After this the copies of a backup that was killed are gone."""
STAGED = SCRATCH + "restored:"
NOT_DATA = (SCRATCH, queues.PREFIX, IN_REDIS, index.PLACE)

TAKE = """
local listing, prefix, copies, life = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local now = redis.call('TIME')[1] * 1000
local function is_data(key)
  for at = 4, #ARGV do
    if string.sub(key, 1, #ARGV[at]) == ARGV[at] then return false end
  end
  return true
end
for _, key in ipairs(redis.call('KEYS', prefix .. '*')) do
  if is_data(key) then
    local left = redis.call('PTTL', key)
    local expiry = string.format('%.0f', left < 0 and 0 or now + left)
    redis.call('RPUSH', listing, redis.call('TYPE', key).ok .. ' ' .. expiry .. ' ' .. key)
    if copies ~= '' then
      redis.call('COPY', key, copies .. key, 'REPLACE')
      redis.call('EXPIRE', copies .. key, life)
    end
  end
end
redis.call('EXPIRE', listing, life)
return redis.call('LLEN', listing)
"""

SWAP = """
local index, trash, place = unpack(KEYS)
local prefix, staged, files, place_now = unpack(ARGV)
local function under(key, start) return string.sub(key, 1, #start) == start end
local restored = redis.call('KEYS', staged .. '*')
if #restored == 0 then return 0 end
local function discard(name)
  local digest, suffix = string.match(name, '(%x+)-(%x+)')
  if string.match(redis.call('HGET', staged .. index, digest) or '', '^%S+') ~= suffix then
    redis.call('SADD', staged .. trash, name)
  end
end
local old = redis.call('HGETALL', index)
for at = 1, #old, 2 do discard(old[at] .. '-' .. string.match(old[at + 1], '^%S+')) end
for _, name in ipairs(redis.call('SMEMBERS', trash)) do discard(name) end
for _, key in ipairs(redis.call('KEYS', prefix .. '*')) do
  local stays = under(key, staged) or (place_now == 'redis' and under(key, files))
  if not stays then redis.call('DEL', key) end
end
for _, key in ipairs(redis.call('KEYS', staged .. '*')) do
  redis.call('RENAME', key, string.sub(key, #staged + 1))
end
redis.call('SET', place, place_now)
return #restored
"""


class StoreSnapshot:
    def __init__(self, store: Store, scratch: str, in_place: bool) -> None:
        self._store, self._listing = store, scratch + "keys"
        self._copies = "" if in_place else scratch
        self._has_files = False
        arguments = (PREFIX, self._copies, COPY_LIFE_S, *NOT_DATA)
        self.keys = int(store.redis.eval(TAKE, 1, self._listing, *arguments))

    def entries(self) -> Iterator[BackupEntry]:
        """A key with many members comes as several entries, one after another."""
        read = 0
        for row in self._members(self._listing, "list"):
            kind, expires_at_ms, key = row.decode().split(" ", 2)
            read, found = read + 1, False
            self._has_files |= key == index.INDEX
            for values in _batches(self._members(self._copies + key, kind)):
                found = True
                yield BackupEntry(
                    key=key, kind=cast(Any, kind), expires_at_ms=int(expires_at_ms), values=values
                )
            self._require(found or not self._copies)
        self._require(read == self.keys)

    def files(self) -> Iterator[index.StoredFile]:
        """After `entries`."""
        if self._has_files:
            yield from self._store.files.written(self._copies + index.INDEX)
            self._require(bool(self._store.redis.exists(self._copies + index.INDEX)))

    def _require(self, still_there: bool) -> None:
        if not still_there:
            raise StoreError("The store was restored or emptied during the backup, or it took too long.")

    def _members(self, key: str, kind: str) -> Iterator[bytes]:
        redis: Any = self._store.redis
        match kind:
            case "string":
                yield from (value for value in [redis.get(key)] if value is not None)
            case "hash":
                yield from chain.from_iterable(redis.hscan_iter(key, count=BATCH))
            case "set":
                yield from redis.sscan_iter(key, count=BATCH)
            case "zset":
                for member, score in redis.zscan_iter(key, count=BATCH):
                    yield from (member, repr(score).encode())
            case _:
                for start in count(0, BATCH):
                    yield from (lines := redis.lrange(key, start, start + BATCH - 1))
                    if len(lines) < BATCH:
                        return


@contextmanager
def taken(store: Store, in_place: bool) -> Iterator[StoreSnapshot]:
    """The server copies its keys, unless `in_place`, which is for a store that nobody is changing."""
    scratch = f"{SCRATCH}{uuid4().hex}:"
    try:
        yield StoreSnapshot(store, scratch, in_place)
    finally:
        with suppress(RedisError):
            _delete_under(store, scratch)


class Staging:
    """Keys that wait beside the store's own, until they replace them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pipe: Any = store.redis.pipeline(transaction=False)
        self._bytes = 0

    def add(self, entry: BackupEntry) -> None:
        if entry.key.startswith(OLD_BLOBS):
            self._add_old_blob(entry)
        elif not 0 < entry.expires_at_ms < time.time() * 1000:
            self._add_key(entry)
        self._bytes += sum(map(len, entry.values))
        if len(self._pipe) >= BATCH or self._bytes >= STAGED_BYTES:
            self._flush()

    def swap_in(self) -> int:
        """Returns the number of keys. The files that only the old data had go to the trash."""
        self._flush()
        keys, place = (index.INDEX, index.TRASH, index.PLACE), self._store.files.backend.place
        return int(self._store.redis.eval(SWAP, len(keys), *keys, PREFIX, STAGED, IN_REDIS, place))

    def _flush(self) -> None:
        self._pipe.execute()
        self._bytes = 0

    def _add_key(self, entry: BackupEntry) -> None:
        key, pipe = STAGED + entry.key, self._pipe
        pairs = zip(entry.values[::2], entry.values[1::2], strict=False)
        match entry.kind:
            case "string":
                pipe.set(key, entry.values[0])
            case "list":
                pipe.rpush(key, *entry.values)
            case "set":
                pipe.sadd(key, *entry.values)
            case "hash":
                pipe.hset(key, mapping=dict(pairs))
            case "zset":
                pipe.zadd(key, dict(pairs))
        if entry.expires_at_ms:
            pipe.pexpireat(key, entry.expires_at_ms)

    def _add_old_blob(self, entry: BackupEntry) -> None:
        """A file of format 1 goes straight to the file store, since Redis may have no room for them all."""
        files, blob = self._store.files, entry.key.removeprefix(OLD_BLOBS)
        file = cast(index.StoredFile, files.find(files.put(entry.values[0])))
        self._pipe.hset(STAGED + index.INDEX, file.digest, f"{file.suffix} {file.size}")
        self._pipe.zadd(STAGED + index.LOOSE, {file.digest: time.time()})
        if (scope := blob.rpartition(":")[0]) != blobs.KEPT:
            self._pipe.zadd(STAGED + index.HELD, {f"{file.digest} {scope}": 0})


@contextmanager
def staging(store: Store) -> Iterator[Staging]:
    _delete_under(store, STAGED)
    try:
        yield Staging(store)
    finally:
        with suppress(RedisError):
            _delete_under(store, STAGED)


def holds_data(store: Store) -> bool:
    """Files that no record names, as a restore that was cut off leaves them, do not count."""
    others = (*NOT_DATA, FORMAT, index.INDEX, index.LOOSE)
    return any(not name.decode().startswith(others) for name in store.redis.scan_iter(f"{PREFIX}*", 5000))


def _delete_under(store: Store, prefix: str) -> None:
    for names in _batches(store.redis.scan_iter(f"{prefix}*", count=5000)):
        store.redis.delete(*names)


def _batches(values: Iterable[bytes]) -> Iterator[list[bytes]]:
    values = iter(values)
    while batch := list(islice(values, BATCH)):
        yield batch
