"""The stored format's number, and the migration from format 1, which kept everything in Redis."""

import time
from contextlib import suppress
from functools import partial

from redis import ResponseError

from config.words import Translatable
from storage import archive, blobs
from storage.store import Store, StoreError, Tx, key

FORMAT = key("format")
CURRENT = 2
UNFINISHED = key("migrating")
"""Set from when the format's number is raised until the data matches it."""
OLD_BLOBS = key("blob", "")


def stored_format(store: Store) -> int:
    """A new store is given today's. Raises `StoreError` for a format that this version cannot read."""
    if (raw := store.read(FORMAT)) is None:
        store.redis.set(FORMAT, CURRENT, nx=True)
        return CURRENT
    if not raw.isdigit():
        raise StoreError(Translatable("store.damaged_record", record=FORMAT))
    refuse_newer(int(raw))
    return int(raw)


def refuse_newer(found: int) -> None:
    if found > CURRENT:
        raise StoreError(Translatable("store.newer_format", found=found, known=CURRENT))


def migrate(store: Store) -> None:
    """Bring the store to today's format, or go on with that. Each step may be cut off, or done twice."""
    if stored_format(store) < CURRENT:
        # The number goes first, so that an older Sansheng refuses data that is half moved.
        store.redis.mset({FORMAT: CURRENT, UNFINISHED: 1})
    if not store.read(UNFINISHED):
        return
    for name in store.redis.scan_iter(f"{OLD_BLOBS}*", count=1000):
        if (data := store.read(name.decode())) is not None:
            store.files.put(data)
            store.transact(partial(_forget_old_blob, name.decode()))
    store.redis.delete(key("blobs", blobs.KEPT))
    for _ in archive.move_resting(store, closed_before=time.time()):
        pass
    store.redis.delete(UNFINISHED)
    # Or the next start would load all the old data before it replays the deletions. A hosted server may
    # refuse the command, and sees to this itself.
    with suppress(ResponseError):
        store.redis.bgrewriteaof()


def _forget_old_blob(name: str, tx: Tx) -> None:
    blob = name.removeprefix(OLD_BLOBS)
    if not blob.startswith(f"{blobs.KEPT}:"):
        blobs.add_to_scope(tx, blob)
    tx.unset(name)
