import time
from io import BytesIO

import pytest

from storage import blobs, garbage, inbox, outbox, steps
from storage.errors import FileGone, FilesUnavailable
from storage.files.backends import Folder
from storage.records.chat import Chat
from storage.records.docket import QueuedStep
from storage.records.messages import Inbound
from storage.store import Store, key
from tests.support.upkeep import collect, stored_contents


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "文件 1"


@pytest.fixture
def store(store, folder):
    return Store(store.redis, Folder(folder))


def on_disk(folder):
    return sorted(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_file_is_on_disk_once_and_before_its_record_commits(store, folder):
    data = bytes(range(256)) * 4000

    def change(tx):
        tx.set(key("record"), blobs.put(tx, data).encode())
        assert on_disk(folder) == [data]

    store.transact(change)
    assert blobs.get(store, blobs.put(store, data, "work-1")) == data
    assert on_disk(folder) == [data]
    assert sum(store.redis.memory_usage(name) for name in store.redis.scan_iter()) < 2000


def test_damage_is_never_served_and_a_lost_file_comes_back_when_stored_again(store):
    blob = blobs.put(store, b"figures")
    name = store.files.find(blobs.digest_of(blob)).name
    store.files.backend.write(name, BytesIO(b"figurez"))
    with pytest.raises(FileGone, match="damaged"):
        blobs.get(store, blob)
    store.files.backend.delete(name)
    assert blobs.get(store, blobs.put(store, b"figures")) == b"figures"


def test_a_folder_that_cannot_be_written_is_named_and_nothing_commits(store, folder):
    folder.write_text("in the way")
    with pytest.raises(FilesUnavailable, match="文件 1"):
        store.transact(lambda tx: tx.set(key("record"), blobs.put(tx, b"x").encode()))
    assert store.read(key("record")) is None


def test_only_files_that_nothing_names_or_holds_are_removed(store, folder):
    named = {kind: f'{{"blob":"{blobs.put(store, kind)}"}}' for kind in (b"text", b"list", b"hash", b"zset")}
    store.redis.set(key("a"), "kept:" + named[b"text"])
    store.redis.rpush(key("b"), "first", named[b"list"])
    store.redis.hset(key("c"), "field", named[b"hash"])
    store.redis.zadd(key("d"), {named[b"zset"]: 1})
    for data, scope in [
        (b"orphan", "kept"),
        (b"shared", "work-1"),
        (b"shared", "work-2"),
        (b"own", "work-1"),
    ]:
        blobs.put(store, data, scope)
    list(garbage.collect(store))
    assert len(on_disk(folder)) == 7, "They are too new"

    store.transact(lambda tx: blobs.drop(tx, "work-1"))
    collect(store)
    assert on_disk(folder) == sorted([*named, b"shared"])
    store.redis.delete(*map(key, "abcd"))
    store.transact(lambda tx: blobs.drop(tx, "work-2"))
    collect(store)
    assert on_disk(folder) == [] and not store.redis.keys(key("files:*"))


def test_a_file_waits_for_the_step_or_the_message_that_may_yet_name_it(store):
    step = store.transact(
        lambda tx: steps.enqueue(tx, QueuedStep(id="s", docket="e1", actor="hubu", limit_s=9))
    )
    steps.claim(store, step.id, step.epoch, "worker")
    blobs.put(store, b"deliverable")
    message = Inbound(id="1", chat=Chat(channel="signal", id="7"), sender="7", at=time.time())
    store.transact(lambda tx: inbox.add(tx, message))
    store.redis.set(outbox.lease_key("signal"), "a gateway")
    blobs.put(store, b"attachment")
    collect(store)
    assert len(stored_contents(store)) == 2
    store.transact(lambda tx: steps.drop(tx, step.id))
    collect(store)
    assert stored_contents(store) == [b"attachment"]
    store.transact(lambda tx: inbox.take(tx, message))
    collect(store)
    assert stored_contents(store) == []


def test_a_message_stranded_on_a_channel_that_is_off_keeps_no_file(store):
    message = Inbound(id="1", chat=Chat(channel="signal", id="7"), sender="7", at=time.time())
    store.transact(lambda tx: inbox.add(tx, message))
    blobs.put(store, b"newer garbage")
    collect(store)
    assert stored_contents(store) == [] and len(inbox.waiting(store, "signal")) == 1


def test_content_stored_again_while_its_old_copy_is_being_deleted_survives(store, folder):
    blobs.put(store, b"again")
    collector = garbage.collect(store, grace_s=0)
    next(collector)
    assert stored_contents(store) == [] and on_disk(folder) == [b"again"]
    blob = blobs.put(store, b"again")
    list(collector)
    assert blobs.get(store, blob) == b"again" and on_disk(folder) == [b"again"]


def test_a_writer_that_stalls_past_a_collection_stores_its_file_anew(store, folder, monkeypatch):
    write = store.files.backend.write

    def stalled(name, content):
        monkeypatch.undo()
        collect(store)
        write(name, content)

    monkeypatch.setattr(store.files.backend, "write", stalled)
    assert blobs.get(store, blobs.put(store, b"late")) == b"late"
    assert on_disk(folder) == [b"late"]


def test_files_of_which_the_store_knows_nothing_are_left(store, folder):
    """As after its data was moved aside, and before a backup is restored."""
    blobs.put(store, b"precious")
    store.redis.flushall()
    collect(store)
    assert on_disk(folder) == [b"precious"]
