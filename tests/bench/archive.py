"""A long history, made by copying edicts that the bot has really finished."""

import time
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

from config.settings import Settings, local_time
from config.words import words_for
from pipeline.rules.memorial import memorial_of
from pipeline.runtime.sweeper import EXPIRY_BATCH, expire_edicts
from storage import archive, audit, blobs, dockets, garbage, ledger, sent
from storage.conversations import Log
from storage.records.edict import Edict
from storage.records.messages import SentMessage
from storage.store import key
from tests.bench import orders
from tests.support.waiting import until

ORIGINALS = 3
PER_DAY = 20
MESSAGES = 6
"""Sent for each edict: its acknowledgement, progress, report and files."""
BATCH = 200


@dataclass(frozen=True)
class Original:
    edict: Edict
    audit: list
    spend: dict
    account: dict
    conversations: dict
    bundles: int

    @classmethod
    def read(cls, store, id):
        edict, account = store.get(dockets.EDICTS, id), ledger.edict_account(id)
        names = store.members(key("conversations", edict.key))
        [(archived, newer)] = store.pages.beside([key("spend", account)], lambda pipe, it: pipe.hgetall(it))
        return cls(
            edict,
            audit.entries(store, id),
            ledger.by_agent(store, account),
            dict(zip(archived[::2], archived[1::2], strict=True)) | newer,
            {name: Log(edict.key, name).read(store) for name in names},
            len(store.members(key("blobs", blobs.work_scope(id)))),
        )


def age(rig, total):
    """Give a new bot this many finished edicts, and leave it stopped."""
    rig.ready()
    for _ in range(ORIGINALS):
        rig.order(orders.text())
    rig.bot.stop()
    with rig.bot.store() as store:
        store.redis.config_set("appendfsync", "no")
        _fill(store, Settings(home=rig.bot.home), max(total, ORIGINALS))


def _fill(store, settings, total):
    """The copies close at `PER_DAY` until now, and the store's own upkeep puts them away."""
    originals = [Original.read(store, id) for id in dockets.closed_ids(store, total)]
    wanted, now = total - len(originals), time.time()
    copies = zip(cycle(originals), (now - 86400 * (wanted - n) / PER_DAY for n in range(wanted)))

    def write(batch, tx):
        for original, closed_at in batch:
            _copy(tx, settings, original, closed_at, now - closed_at)

    while batch := list(islice(copies, BATCH)):
        store.transact(partial(write, batch))
        list(archive.move_resting(store, now))
    # Neither the sweeper nor the server may be left catching up while times are taken.
    for _ in range(total // EXPIRY_BATCH + 1):
        expire_edicts(store, now - settings.limits.retention_days * 86400)
    list(garbage.collect(store, grace_s=0))
    until(lambda: not store.redis.info("persistence")["aof_rewrite_in_progress"])
    assert dockets.endings(store).total() == total


def _copy(tx, settings, original, closed_at, age_s):
    id, shift = tx.next_id("edict"), closed_at - original.edict.closed_at
    record = original.edict.model_dump_json()
    for file in original.edict.report.deliverables:
        record = record.replace(file.blob, blobs.put(tx, f"{file.name} of edict {id}".encode()))
    edict = Edict.model_validate_json(record)
    edict.id, edict.key = id, dockets.edict_key(id)
    edict.created_at, edict.closed_at = edict.created_at + shift, closed_at
    dockets.save(tx, edict)
    dockets.mark_closed(tx, edict, closed_at)
    tx.put(dockets.MEMORIALS, id, memorial_of(edict, words_for(settings.language)))

    # One command for each key, since a command for each entry would take hours.
    entries = [each.model_copy(update={"task": id, "ts": each.ts + shift}) for each in original.audit]
    lines = [entry.model_dump_json() for entry in entries]
    tx.write(lambda pipe: pipe.rpush(audit.LOG, *lines).rpush(key("audit", id), *lines))
    tx.write(lambda pipe: pipe.hset(key("spend", ledger.edict_account(id)), mapping=original.account))
    for agent, spend in original.spend.items() if id % PER_DAY == 0 else ():
        ledger.record(tx, spend, agent, local_time(settings, closed_at))

    for number in range(MESSAGES) if age_s < sent.REMEMBERED_S else ():
        sent.remember(tx, edict.chat, f"{id}-{number}", SentMessage(chat=edict.chat, edict=id))
    if age_s < settings.limits.retention_days * 86400:
        for name, logged in original.conversations.items():
            Log(edict.key, name).append(tx, logged)
        for number in range(original.bundles):
            blobs.put(tx, f"bundle {number} of edict {id}".encode(), blobs.work_scope(id))
