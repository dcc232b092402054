"""Attachments, deliverables and git bundles, as records name them: `SCOPE:SHA256`.

A blob of the scope `KEPT` lives while any record contains its id. Any other lives until it is dropped.
"""

from functools import partial

from storage.errors import FileGone
from storage.files import index
from storage.records.chat import File
from storage.store import Reader, Store, Tx, key

KEPT = index.KEPT


def work_scope(edict: int) -> str:
    """The scope of an edict's bundles, which expire some time after it closes."""
    return f"work-{edict}"


def put(into: Store | Tx, data: bytes, scope: str = KEPT) -> str:
    """Store the bytes, durably and at once, and return their id. Equal bytes are stored once."""
    blob = f"{scope}:{into.files.put(data)}"
    if scope != KEPT:
        if isinstance(into, Tx):
            add_to_scope(into, blob)
        else:
            into.transact(partial(add_to_scope, blob=blob))
    return blob


def put_file(into: Store | Tx, name: str, data: bytes) -> File:
    return File(name=name, blob=put(into, data), size=len(data))


def add_to_scope(tx: Tx, blob: str) -> None:
    scope, _, digest = blob.rpartition(":")
    tx.write(lambda pipe: pipe.sadd(key("blobs", scope), blob))
    tx.write(partial(index.hold, digest, scope))


def get(reader: Reader, blob: str) -> bytes:
    """Raises `FileGone`, or `FilesUnavailable` if a later try may work."""
    if not _is_in_scope(reader, blob):
        raise FileGone(f"The stored file {blob} is gone.")
    return reader.files.get(digest_of(blob))


def exists(reader: Reader, blob: str) -> bool:
    return _is_in_scope(reader, blob) and reader.files.find(digest_of(blob)) is not None


def drop(tx: Tx, scope: str, blob: str | None = None) -> None:
    """Delete one blob of the scope, or all of them."""
    dropped = [blob] if blob else tx.members(key("blobs", scope))
    for each in dropped:
        tx.write(partial(index.release, digest_of(each), scope, at_once=True))
    if dropped:
        tx.write(lambda pipe: pipe.srem(key("blobs", scope), *dropped))


def digest_of(blob: str) -> str:
    return blob.rpartition(":")[2]


def _is_in_scope(reader: Reader, blob: str) -> bool:
    scope = blob.rpartition(":")[0]
    return scope == KEPT or bool(reader.redis.sismember(key("blobs", scope), blob))
