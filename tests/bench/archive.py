"""A long history, made by copying edicts that the bot has really finished."""

import time
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

from config.settings import local_time
from config.words import words_for
from pipeline.rules.memorial import memorial_of
from pipeline.runtime.sweeper import EXPIRY_BATCH, expire_edicts
from storage import audit, dockets, ledger
from storage.conversations import Log
from storage.records.edict import Edict
from storage.store import key
from tests.support.waiting import until

SPAN_S = 365 * 86400
BATCH = 200


@dataclass(frozen=True)
class Original:
    edict: Edict
    audit: list
    spend: dict
    conversations: dict

    @classmethod
    def read(cls, store, id):
        edict = store.get(dockets.EDICTS, id)
        names = store.members(key("conversations", edict.key))
        return cls(
            edict,
            audit.entries(store, id),
            ledger.by_agent(store, ledger.edict_account(id)),
            {name: Log(edict.key, name).read(store) for name in names},
        )


def fill(store, settings, total):
    """Bring the finished edicts to `total`, spread over the past year as the bot would have left them."""
    originals = [Original.read(store, id) for id in dockets.closed_ids(store, total)]
    wanted, now = total - len(originals), time.time()
    kept_since = now - settings.limits.retention_days * 86400
    copies = zip(cycle(originals), (now - SPAN_S * (wanted - n) / wanted for n in range(wanted)))

    def write(batch, tx):
        for original, closed_at in batch:
            _copy(tx, settings, original, closed_at, with_conversations=closed_at >= kept_since)

    while batch := list(islice(copies, BATCH)):
        store.transact(partial(write, batch))
    # Neither the sweeper nor the server may be left catching up while times are taken.
    for _ in range(total // EXPIRY_BATCH + 1):
        expire_edicts(store, kept_since)
    until(lambda: not store.redis.info("persistence")["aof_rewrite_in_progress"])
    assert dockets.endings(store).total() == total


def _copy(tx, settings, original, closed_at, with_conversations):
    id, shift = tx.next_id("edict"), closed_at - original.edict.closed_at
    edict = original.edict.model_copy(
        update={
            "id": id,
            "key": dockets.edict_key(id),
            "created_at": original.edict.created_at + shift,
            "closed_at": closed_at,
        }
    )
    dockets.save(tx, edict)
    dockets.mark_closed(tx, edict, closed_at)
    tx.put(dockets.MEMORIALS, id, memorial_of(edict, words_for(settings.language)))
    for entry in original.audit:
        audit.append(tx, entry.model_copy(update={"task": id, "ts": entry.ts + shift}))
    for agent, spend in original.spend.items():
        ledger.record(tx, spend, agent, local_time(settings, closed_at), id)
    for name, entries in original.conversations.items() if with_conversations else ():
        Log(edict.key, name).append(tx, entries)
