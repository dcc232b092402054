"""The audit log. Entries are written with the change that they describe, and never leave the whole log."""

from typing import cast

from storage.records.report import AuditEntry
from storage.store import Reader, Tx, key

LOG = key("audit")
"""The newest entries. Older ones are in numbered parts, which are archived."""
PARTS = key("counter", "audit-part")
PART_LINES = 2000


def append(tx: Tx, entry: AuditEntry) -> None:
    line = entry.model_dump_json()
    tx.write(lambda pipe: pipe.rpush(LOG, line))
    if (edict := entry.task) is not None:
        tx.write(lambda pipe: pipe.rpush(key("audit", edict), line))


def entries(reader: Reader, edict: int | None = None, last: int | None = None) -> list[AuditEntry]:
    """Oldest first."""
    start = -last if last else 0
    lines = _whole_log(reader, last)[start:] if edict is None else reader.lines(key("audit", edict), start)
    return [AuditEntry.model_validate_json(line) for line in lines]


def cut_part(tx: Tx) -> bool:
    """Make the log's oldest entries a part. False if there are too few."""
    # The log is not watched: others only append to it, and the counter keeps two cuts apart.
    tx.read(PARTS)
    if tx.redis.llen(LOG) < PART_LINES:
        return False
    lines = cast(list[bytes], tx.redis.lrange(LOG, 0, PART_LINES - 1))
    part = key("audit-part", tx.next_id("audit-part"))
    tx.write(lambda pipe: pipe.rpush(part, *lines))
    tx.write(lambda pipe: pipe.ltrim(LOG, len(lines), -1))
    return True


def _whole_log(reader: Reader, last: int | None) -> list[bytes]:
    with reader.redis.pipeline() as pipe:
        pipe.get(PARTS)
        pipe.lrange(LOG, -last if last else 0, -1)
        parts, newest = pipe.execute()
    pieces = [newest]
    for part in range(int(parts or 0), 0, -1):
        if last and sum(map(len, pieces)) >= last:
            break
        pieces.append(reader.lines(key("audit-part", part)))
    return [line for piece in reversed(pieces) for line in piece]
