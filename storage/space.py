"""What takes the store's space, and deleting an edict to free it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import cast

from storage import archive, blobs, conversations, dockets, ledger, memory, outbox, sent
from storage.files import index
from storage.records.edict import Edict
from storage.records.messages import DeadLetter
from storage.store import Reader, Tx, key

EXPIRING = ("work", "conversations")
"""The holders of files that go when the retention period ends."""


@dataclass(frozen=True)
class Usage:
    """In bytes."""

    files: int
    expiring: int
    """Of `files`: bundles and archived conversations."""
    by_edict: dict[int, int]
    """A file that several edicts share counts for each."""
    redis_memory: int


def usage(reader: Reader) -> Usage:
    sizes = {file.digest: file.size or 0 for file in reader.files.written()}
    expiring, owned = set(), defaultdict[int, set[str]](set)
    for member, _ in reader.redis.zscan_iter(index.HELD, count=1000):
        digest, _, holder = member.decode().partition(" ")
        kind, _, number = holder.partition("-")
        if kind in EXPIRING:
            expiring.add(digest)
        if kind in ("edict", *EXPIRING):
            owned[int(number)].add(digest)
    for name in reader.redis.scan_iter(dockets.EDICTS.key("*"), count=5000):
        owned[int(name.rpartition(b":")[2])] |= index.named_in(reader.read(name.decode()) or b"")

    def total(digests: set[str]) -> int:
        return sum(sizes.get(digest, 0) for digest in digests)

    return Usage(
        files=sum(sizes.values()),
        expiring=total(expiring),
        by_edict={id: total(digests) for id, digests in owned.items()},
        redis_memory=int(reader.redis.info("memory")["used_memory"]),
    )


def drop_working_data(tx: Tx, edict: int) -> None:
    """Delete an edict's conversations and bundles."""
    conversations.drop(tx, dockets.edict_key(edict))
    blobs.drop(tx, blobs.work_scope(edict))


def delete_edict(tx: Tx, edict: Edict) -> None:
    """Delete a closed edict that has no step or question. Its files go once nothing else names them.

    The whole audit log and the ledger's totals keep what they have of it.
    """
    id, book = edict.id, memory.memo_of(edict.id)
    drop_working_data(tx, id)
    for entry in memory.entries(tx, book):
        memory.delete(tx, entry.id)
    archive.drop(tx, f"edict-{id}")
    records = (dockets.EDICTS.key(id), memory.BOOKS.key(book), key("shown", sent.place(edict.chat, id)))
    for name in (*records, key("audit", id), key("spend", ledger.edict_account(id))):
        archive.unset(tx, name)
    archive.remove(tx, dockets.MEMORIALS.key(id))
    tx.write(lambda pipe: pipe.srem(dockets.EDICTS.index, id))
    tx.write(lambda pipe: pipe.srem(dockets.MEMORIALS.index, id))
    tx.write(lambda pipe: pipe.srem(memory.BOOKS.index, book))
    dockets.unmark_closed(tx, edict)
    _drop_decisions(tx, id)
    _drop_dead_letters(tx, id)
    outbox.drop_details(tx, id)


def _drop_decisions(tx: Tx, edict: int) -> None:
    """One that is still open stays, since other dockets share it."""
    own = (tx.get(dockets.DECISIONS, each.id) for each in tx.all(dockets.DECISIONS) if each.edict == edict)
    if settled := [each.id for each in own if each and each.outcome is not None]:
        archive.remove(tx, *map(dockets.DECISIONS.key, settled))
        tx.write(lambda pipe: pipe.srem(dockets.DECISIONS.index, *settled))


def _drop_dead_letters(tx: Tx, edict: int) -> None:
    def is_its(line: bytes) -> bool:
        outbound = DeadLetter.model_validate_json(line).outbound
        return outbound is not None and outbound.edict == edict

    lines = [cast(str, line) for line in tx.lines(outbox.DEAD_LETTERS) if is_its(line)]
    tx.write(lambda pipe: [pipe.lrem(outbox.DEAD_LETTERS, 0, line) for line in lines])
