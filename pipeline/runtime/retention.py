"""Closed edicts lose their conversations and bundles in time. Records, audit entries and memorials stay."""

from typing import cast

from pipeline.research import trail
from storage import blobs, conversations, dockets
from storage.store import Store, Tx, key

EXPIRED = key("retention", "expired")
"""How many of the closed edicts, oldest first, have been dealt with."""
BATCH = 100


def expire(store: Store, closed_before: float) -> None:
    """Deal with one batch."""

    def change(tx: Tx) -> None:
        done = int(tx.read(EXPIRED) or 0)
        oldest = tx.redis.zrange(dockets.CLOSED, done, done + BATCH - 1, withscores=True)
        due = [int(id) for id, at in cast(list[tuple[bytes, float]], oldest) if at < closed_before]
        for id in due:
            conversations.drop(tx, dockets.edict_key(id))
            trail.drop(tx, dockets.edict_key(id))
            blobs.drop(tx, blobs.work_scope(id))
        if due:
            tx.set(EXPIRED, b"%d" % (done + len(due)))

    store.transact(change)
