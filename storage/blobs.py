"""Content-addressed binary storage in Redis, for attachments, deliverables and git bundles."""

from hashlib import sha256

from storage.records.chat import File
from storage.store import Reader, Store, StoreError, Tx, key

KEPT = "kept"


def work_scope(edict: int) -> str:
    """The scope of an edict's bundles, which expire some time after it closes."""
    return f"work-{edict}"


def put(into: Store | Tx, data: bytes, scope: str = KEPT) -> str:
    """Store the bytes and return their id. Equal bytes in one scope are stored once."""
    blob = f"{scope}:{sha256(data).hexdigest()}"

    def write(tx: Tx) -> None:
        tx.write(lambda pipe: pipe.set(key("blob", blob), data, nx=True))
        tx.write(lambda pipe: pipe.sadd(key("blobs", scope), blob))

    if isinstance(into, Tx):
        write(into)
    else:
        into.transact(write)
    return blob


def put_file(into: Store | Tx, name: str, data: bytes) -> File:
    return File(name=name, blob=put(into, data), size=len(data))


def get(reader: Reader, blob: str) -> bytes:
    data = reader.read(key("blob", blob))
    if data is None:
        raise StoreError(f"The stored file {blob} is gone.")
    return data


def exists(reader: Reader, blob: str) -> bool:
    return bool(reader.redis.exists(key("blob", blob)))


def drop(tx: Tx, scope: str, blob: str | None = None) -> None:
    """Delete one blob of the scope, or all of them."""
    dropped = [blob] if blob else tx.members(key("blobs", scope))
    for each in dropped:
        tx.unset(key("blob", each))
    if dropped:
        tx.write(lambda pipe: pipe.srem(key("blobs", scope), *dropped))
