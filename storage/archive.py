"""Moves what is at rest out of Redis into pages: closed edicts, settled decisions, the audit log's past."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

from storage import audit, dockets, pages
from storage.errors import FileGone, FilesUnavailable
from storage.files import index
from storage.pages import PAGES, Archived, Page
from storage.records.base import PREFIX
from storage.records.edict import Edict
from storage.store import Store, StoreError, Tx

SHARED_BATCH = {"memorials": 25, "decisions": 25, "exchanges": 25, "sent": 500, "audit": 1}
"""Pages that many edicts share are rewritten only when this many keys of their kind are waiting."""

READ = """
local reads = {list = {'LRANGE', 0, -1}, set = {'SMEMBERS'}, hash = {'HGETALL'}, string = {'MGET'}}
local found = {}
for _, key in ipairs(KEYS) do
  local kind = redis.call('TYPE', key).ok
  if reads[kind] then
    local values = redis.call(reads[kind][1], key, unpack(reads[kind], 2))
    table.insert(found, {key, kind, redis.call('PTTL', key), values})
  end
end
return found
"""

log = logging.getLogger(__name__)


def move_resting(store: Store, closed_before: float) -> Iterator[None]:
    """One pass over Redis. It yields after each page, and may be dropped or run twice at once."""
    while store.transact(audit.cut_part):
        yield
    waiting: defaultdict[str, defaultdict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    open_decisions = {dockets.DECISIONS.key(id) for id in store.members(dockets.OPEN_DECISIONS)}
    for key in {name.decode() for name in store.redis.scan_iter(f"{PREFIX}*", count=5000)} - open_decisions:
        if name := pages.page_of(key):
            kind, _, number = name.partition("-")
            waiting[kind][int(number)].append(key)

    open_edicts = set(map(int, store.members(dockets.OPEN_EDICTS)))
    for id in sorted({*waiting["edict"], *waiting["conversations"]} - open_edicts):
        own = {f"{kind}-{id}": waiting[kind][id] for kind in ("edict", "conversations") if waiting[kind][id]}
        _attempt(store, partial(_move_edict, id, own, closed_before))
        yield
    for kind, batch in SHARED_BATCH.items():
        if sum(map(len, waiting[kind].values())) >= batch:
            for page, keys in waiting[kind].items():
                _attempt(store, partial(_move, name=f"{kind}-{page}", keys=keys))
                yield


def remove(tx: Tx, *keys: str) -> None:
    """Delete keys, from Redis and from their pages. A transaction can rewrite each page only once."""
    for name in {cast(str, pages.page_of(key)) for key in keys}:
        old = _digest(tx, name)
        if (page := tx.pages.load(old)).keys() & keys:
            _replace(tx, name, old, page, {each: page[each] for each in page if each not in keys})
    for key in keys:
        unset(tx, key)


def unset(tx: Tx, key: str) -> None:
    """Delete from Redis a key whose archived value this transaction removes."""
    # Deleting an absent key would not restart those who have read its archived value.
    tx.set(key, b"")
    tx.unset(key)


def drop(tx: Tx, name: str) -> None:
    """Delete a page. Its keys' newer values, in Redis, stay."""
    if old := _digest(tx, name):
        try:
            page = tx.pages.load(old)
        except FileGone:
            page = {}
        _replace(tx, name, old, page, {}, at_once=True)


def _attempt(store: Store, change: Callable[[Tx], None]) -> None:
    try:
        store.transact(change)
    except FilesUnavailable:
        raise
    except StoreError as error:
        log.warning("Not archived: %s", error)


def _move_edict(id: int, keys_by_page: dict[str, list[str]], closed_before: float, tx: Tx) -> None:
    edict = tx.get(dockets.EDICTS, id)
    if edict and not _rests(edict, closed_before):
        return
    for name, keys in keys_by_page.items():
        _move(tx, name, keys)
    if edict:
        dockets.note_work(tx, edict)


def _rests(edict: Edict, closed_before: float) -> bool:
    busy = edict.open or edict.steps or edict.questions or edict.wake_at is not None
    return not busy and (edict.closed_at or 0) < closed_before


def _move(tx: Tx, name: str, keys: Sequence[str]) -> None:
    old = _digest(tx, name)
    before = tx.pages.load(old)
    page = {key: entry for key, entry in before.items() if not entry.expired}
    tx.watch(*keys)
    for raw, kind, left_ms, values in cast(list[Any], tx.redis.eval(READ, len(keys), *keys)):
        key = raw.decode()
        earlier = page[key].values if key in page and kind != b"string" else []
        page[key] = Archived(earlier + values, 0 if left_ms < 0 else int(time.time() * 1000) + left_ms)
    _replace(tx, name, old, before, page)
    tx.write(lambda pipe: pipe.delete(*keys))


def _digest(tx: Tx, name: str) -> bytes | None:
    # The trash too: however long this process stalls, it never commits a page that was taken for garbage.
    tx.watch(PAGES, index.TRASH)
    return cast(bytes | None, tx.redis.hget(PAGES, name))


def _replace(tx: Tx, name: str, old: bytes | None, before: Page, page: Page, at_once: bool = False) -> None:
    """A page holds its own file, and each file that its values name."""
    held, holding = _named(before) | ({old.decode()} if old else set()), _named(page)
    if page:
        digest = tx.files.put(pages.encode(page))
        holding.add(digest)
        tx.write(lambda pipe: pipe.hset(PAGES, name, digest))
    else:
        tx.write(lambda pipe: pipe.hdel(PAGES, name))
    for each in holding - held:
        tx.write(partial(index.hold, each, name))
    for each in held - holding:
        tx.write(partial(index.release, each, name, at_once=at_once))


def _named(page: Page) -> set[str]:
    return {digest for entry in page.values() for value in entry.values for digest in index.named_in(value)}
