"""Loads and saves dockets (edicts, desks, watches, the court) and decisions, with indexes and timers."""

from collections import Counter
from hashlib import sha256
from typing import cast

from storage.records.chat import Chat, Decision
from storage.records.docket import Court, Desk, Docket, Watch
from storage.records.edict import Edict
from storage.records.report import Memorial
from storage.store import Reader, Table, Tx, key

EDICTS = Table("edict", Edict)
DESKS = Table("desk", Desk)
WATCHES = Table("watch", Watch)
COURTS = Table("court", Court)
DECISIONS = Table("decision", Decision)
MEMORIALS = Table("memorial", Memorial)

COURT = "court"
OPEN_EDICTS = key("open", "edicts")
OPEN_DECISIONS = key("open", "decisions")
CLOSED = key("closed")
"""Closed edicts, scored by when they closed."""
ENDINGS = key("endings")
EXPIRED = key("retention", "expired")
"""How many of the closed edicts, oldest first, have lost their conversations and bundles."""
FIRST_WORK = key("first-work")
"""Projects, scored by the first archived edict that got as far as planning on each."""
TIMERS = key("timers")
TALLIES = key("tallies")


def edict_key(id: int) -> str:
    return f"e{id}"


def watch_key(id: int) -> str:
    return f"w{id}"


def desk_key(chat: Chat) -> str:
    return "d" + sha256(chat.key.encode()).hexdigest()[:16]


def court(reader: Reader) -> Court:
    return reader.get(COURTS, COURT) or Court(key=COURT, chat=Chat(channel="terminal", id="local"))


def desk(reader: Reader, chat: Chat) -> Desk:
    return reader.get(DESKS, desk_key(chat)) or Desk(key=desk_key(chat), chat=chat)


def load(reader: Reader, docket: str) -> Docket | None:
    if docket == COURT:
        return court(reader)
    if docket.startswith("w"):
        return reader.get(WATCHES, docket)
    return reader.get(EDICTS, docket[1:]) if docket.startswith("e") else reader.get(DESKS, docket)


def record_key(docket: str) -> str:
    if docket == COURT:
        return COURTS.key(COURT)
    if docket.startswith("w"):
        return WATCHES.key(docket)
    return EDICTS.key(docket[1:]) if docket.startswith("e") else DESKS.key(docket)


def save(tx: Tx, docket: Docket) -> None:
    match docket:
        case Edict():
            tx.put(EDICTS, docket.id, docket)
        case Desk():
            tx.put(DESKS, docket.key, docket)
        case Watch():
            tx.put(WATCHES, docket.key, docket)
        case Court():
            tx.put(COURTS, COURT, docket)
    if (at := docket.wake_at) is None:
        tx.write(lambda pipe: pipe.zrem(TIMERS, docket.key))
    else:
        tx.write(lambda pipe: pipe.zadd(TIMERS, {docket.key: at}))


def mark_open(tx: Tx, edict: Edict) -> None:
    tx.write(lambda pipe: pipe.sadd(OPEN_EDICTS, edict.id))
    tx.write(lambda pipe: pipe.sadd(open_by(edict.sender.key), edict.id))


def mark_closed(tx: Tx, edict: Edict, at: float) -> None:
    tx.write(lambda pipe: pipe.srem(OPEN_EDICTS, edict.id))
    tx.write(lambda pipe: pipe.srem(open_by(edict.sender.key), edict.id))
    tx.write(lambda pipe: pipe.zadd(CLOSED, {str(edict.id): at}))
    tx.write(lambda pipe: pipe.hincrby(ENDINGS, edict.state.value))


def unmark_closed(tx: Tx, edict: Edict) -> None:
    """For an edict that is deleted."""
    tx.watch(CLOSED)
    place, expired = cast(int | None, tx.redis.zrank(CLOSED, edict.id)), int(tx.read(EXPIRED) or 0)
    if place is not None and place < expired:
        tx.set(EXPIRED, b"%d" % (expired - 1))
    tx.write(lambda pipe: pipe.zrem(CLOSED, edict.id))
    tx.write(lambda pipe: pipe.zrem(TIMERS, edict.key))
    tx.write(lambda pipe: pipe.hincrby(ENDINGS, edict.state.value, -1))


def open_by(person: str) -> str:
    """The key of the set of a person's open edicts."""
    return key("open", "by", person)


def open_count(reader: Reader, person: str | None = None) -> int:
    return reader.redis.scard(open_by(person) if person else OPEN_EDICTS)


def open_edicts(reader: Reader, newest: int | None = None) -> list[Edict]:
    """Oldest first."""
    ids = sorted(map(int, reader.members(OPEN_EDICTS)))
    return reader.many(EDICTS, ids[-newest:] if newest else ids)


def has_worked_on(reader: Reader, project: str, before: int) -> bool:
    """Whether an earlier edict on the project got as far as planning."""
    # Redis first, so that an edict which is archived meanwhile is not missed.
    for newest in range(before - 1, 0, -500):
        ids = range(newest, max(0, newest - 500), -1)
        raws = cast(list[bytes | None], reader.redis.mget([EDICTS.key(id) for id in ids]))
        edicts = (EDICTS.parse(id, raw) for id, raw in zip(ids, raws, strict=True) if raw)
        if any(edict.project == project and edict.start for edict in edicts):
            return True
        if (reader.redis.zscore(FIRST_WORK, project) or before) < before:
            return True
    return False


def note_work(tx: Tx, edict: Edict) -> None:
    """Keep for `has_worked_on` what it needs of an edict that leaves Redis."""
    if (project := edict.project) and edict.start:
        tx.write(lambda pipe: pipe.zadd(FIRST_WORK, {project: edict.id}, lt=True))


def closed_ids(reader: Reader, count: int, skip: int = 0) -> list[int]:
    """Newest first."""
    return [int(id) for id in cast(list[bytes], reader.redis.zrevrange(CLOSED, skip, skip + count - 1))]


def endings(reader: Reader) -> Counter[str]:
    """How many edicts are Done, and how many Cancelled."""
    return _counts(reader, ENDINGS)


def save_decision(tx: Tx, decision: Decision) -> None:
    tx.put(DECISIONS, decision.id, decision)
    if decision.outcome is None:
        tx.write(lambda pipe: pipe.sadd(OPEN_DECISIONS, decision.id))
    else:
        tx.write(lambda pipe: pipe.srem(OPEN_DECISIONS, decision.id))


def open_decisions(reader: Reader) -> list[Decision]:
    return reader.many(DECISIONS, sorted(map(int, reader.members(OPEN_DECISIONS))))


def due(reader: Reader, now: float) -> list[str]:
    """The dockets with a timer that has run out."""
    return [name.decode() for name in cast(list[bytes], reader.redis.zrangebyscore(TIMERS, "-inf", now))]


def tally(tx: Tx, agent: str, what: str) -> None:
    tx.write(lambda pipe: pipe.hincrby(TALLIES, f"{agent}:{what}"))


def tallies(reader: Reader) -> Counter[str]:
    """Keyed `AGENT:answers` (steps answered), `AGENT:judged` (plans or subtasks that met a gate for the
    first time) and `AGENT:first_pass` (those of them that passed)."""
    return _counts(reader, TALLIES)


def _counts(reader: Reader, name: str) -> Counter[str]:
    counts = cast(dict[bytes, bytes], reader.redis.hgetall(name))
    return Counter({field.decode(): int(count) for field, count in counts.items()})
