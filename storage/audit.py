"""The audit log. Entries are written with the change that they describe, and never removed."""

from storage.records.report import AuditEntry
from storage.store import Reader, Tx, key


def append(tx: Tx, entry: AuditEntry) -> None:
    line = entry.model_dump_json()
    tx.write(lambda pipe: pipe.rpush(key("audit"), line))
    if (edict := entry.task) is not None:
        tx.write(lambda pipe: pipe.rpush(key("audit", edict), line))


def entries(reader: Reader, edict: int | None = None, last: int | None = None) -> list[AuditEntry]:
    """Oldest first."""
    name = key("audit") if edict is None else key("audit", edict)
    return [AuditEntry.model_validate_json(line) for line in reader.lines(name, -last if last else 0)]
