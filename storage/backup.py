"""Backups: gzipped JSON lines, one for each key, which any supported server can load."""

import gzip
import json
import os
import tempfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

from redis.client import Pipeline

from storage import connection, queues
from storage.records.backup import BackupEntry, BackupHeader
from storage.records.base import PREFIX
from storage.store import Store, StoreError, Tx, key

BLOBS = key("blob", "")
READS = {
    "string": ["GET"],
    "list": ["LRANGE", 0, -1],
    "set": ["SMEMBERS"],
    "hash": ["HGETALL"],
    "zset": ["ZRANGE", 0, -1, "WITHSCORES"],
}

# One script, so that the backup shows one instant. It leaves out the values under ARGV[3].
SNAPSHOT = """
local reads, time, keys = cjson.decode(ARGV[4]), redis.call('TIME'), {}
local function under(name, prefix) return string.sub(name, 1, #prefix) == prefix end
for _, name in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
  if not under(name, ARGV[2]) then
    local kind, left, values = redis.call('TYPE', name).ok, redis.call('PTTL', name), {}
    if not under(name, ARGV[3]) then
      values = redis.call(reads[kind][1], name, unpack(reads[kind], 2))
      if kind == 'string' then values = {values} end
    end
    table.insert(keys, {name, kind, left < 0 and 0 or time[1] * 1000 + left, values})
  end
end
return keys
"""


def backup(store: Store, path: Path) -> int:
    """Write everything that is stored to `path`, and return the number of keys. The bot may be running.

    The file is private to its owner, and replaces an earlier one only when it is whole.
    """
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".sansheng-") as folder:
            draft = Path(folder, "backup")
            draft.touch(mode=0o600)
            # Blobs are large and never change, so they are read afterwards, one by one. Should one be
            # deleted meanwhile, they go into the snapshot too.
            count = _write(store, draft, read_later=BLOBS)
            if count is None:
                count = cast(int, _write(store, draft, read_later=queues.PREFIX))
            draft.replace(path)
    except OSError as error:
        raise StoreError(f"The backup cannot be written to {path}: {error.strerror}.") from error
    return count


def restore(store: Store, path: Path, *, replace: bool = False) -> int:
    """Load a backup, and return the number of keys. Open edicts resume when the bot next starts.

    The bot and its workers must be stopped. The file is checked first, and the records change all at once.
    """
    blobs: set[str] = set()
    records: list[BackupEntry] = []
    for entry in _read(path):
        if entry.key.startswith(BLOBS):
            blobs.add(entry.key)
        else:
            records.append(entry)
    present = {name.decode() for name in store.redis.scan_iter(f"{PREFIX}*", count=5000)}
    if not replace and any(
        not name.startswith((connection.FORMAT, queues.PREFIX, BLOBS)) for name in present
    ):
        raise StoreError("The store already holds data. Add --replace to overwrite it with the backup.")
    for entry in _read(path):
        if entry.key in blobs:
            store.transact(partial(_load, entries=[entry], instead_of=set()))
    for pattern in queues.RQ_PATTERNS:
        present.update(name.decode() for name in store.redis.scan_iter(pattern, count=5000))
    store.transact(partial(_load, entries=records, instead_of=(present - blobs) | {e.key for e in records}))
    connection.migrate(store)
    return len(blobs) + len(records)


def _write(store: Store, draft: Path, read_later: str) -> int | None:
    keys = cast(
        list[Any], store.redis.eval(SNAPSHOT, 0, PREFIX, queues.PREFIX, read_later, json.dumps(READS))
    )
    format = int(store.read(connection.FORMAT) or connection.current_format())
    with draft.open("wb") as raw:
        with gzip.open(raw, "wt", encoding="utf-8", compresslevel=3) as file:
            print(
                BackupHeader(backup_of="sansheng", format=format, keys=len(keys)).model_dump_json(), file=file
            )
            for name, kind, expires_at_ms, values in keys:
                values = values or [store.redis.get(name)]
                if values == [None]:
                    return None
                entry = BackupEntry(
                    key=name.decode(), kind=kind.decode(), expires_at_ms=expires_at_ms, values=values
                )
                print(entry.model_dump_json(), file=file)
        raw.flush()
        os.fsync(raw)
    return len(keys)


def _read(path: Path) -> Iterator[BackupEntry]:
    try:
        with gzip.open(path) as file:
            header = BackupHeader.model_validate_json(file.readline(1000))
            connection.refuse_newer(header.format)
            count = 0
            for line in file:
                count += 1
                yield BackupEntry.model_validate_json(line)
            if count != header.keys:
                raise EOFError
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise StoreError(f"{path} is damaged, or is not a Sansheng backup. Nothing was changed.") from error
    except OSError as error:
        raise StoreError(f"{path} cannot be read: {error.strerror}.") from error


def _load(tx: Tx, entries: list[BackupEntry], instead_of: set[str]) -> None:
    if instead_of:
        tx.write(lambda pipe: pipe.delete(*instead_of))
    for entry in entries:
        tx.write(partial(_restore_key, entry))


def _restore_key(entry: BackupEntry, pipe: Pipeline) -> None:
    pairs: Any = zip(entry.values[::2], entry.values[1::2], strict=False)
    match entry.kind:
        case "string":
            pipe.set(entry.key, entry.values[0])
        case "list":
            pipe.rpush(entry.key, *entry.values)
        case "set":
            pipe.sadd(entry.key, *entry.values)
        case "hash":
            pipe.hset(entry.key, mapping=dict(pairs))
        case "zset":
            pipe.zadd(entry.key, dict(pairs))
    if entry.expires_at_ms:
        pipe.pexpireat(entry.key, entry.expires_at_ms)
