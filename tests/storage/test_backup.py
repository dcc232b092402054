import gzip
import random
import stat
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from threading import Event

import pytest

from storage import blobs, garbage, migrations, queues, steps
from storage.backup import backup, restore
from storage.files import index
from storage.files.backends import CHUNK, Folder
from storage.queues import QueueName
from storage.records.docket import QueuedStep
from storage.store import Store, StoreError, key


def contents(store):
    names = set(store.redis.scan_iter()) - {index.PLACE.encode()}
    return {name: store.redis.dump(name) for name in names}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "备份 1.gz"


@pytest.fixture
def filled(store):
    migrations.migrate(store)
    store.redis.set(key("text"), "预算\n1.5 万元")
    store.redis.set(key("empty"), "")
    store.redis.rpush(key("list"), "b", "a", "b")
    store.redis.sadd(key("set"), 2, 1)
    store.redis.hset(key("hash"), "agent", "0.25")
    store.redis.zadd(key("zset"), {"e1": 1798225387.123456, "e2": float("inf")})
    blobs.put(store, bytes(range(256)))
    return store


def test_everything_comes_back_byte_for_byte_and_other_programs_keys_are_left(filled, path):
    filled.redis.set(key("seen"), "1", ex=500)
    before = contents(filled)
    filled.redis.set("another-program", "old")
    backup(filled, path)
    filled.redis.flushall()
    filled.redis.set("another-program", "new")
    assert restore(filled, path) == len(before) - 1, "All but the file are keys"
    assert filled.redis.getdel("another-program") == b"new"
    assert contents(filled) == before
    assert 400 < filled.redis.ttl(key("seen")) <= 500
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_store_with_data_is_replaced_only_when_asked(filled, path):
    before = contents(filled)
    backup(filled, path)
    filled.redis.rpush(key("list"), "later")
    blobs.put(filled, b"later", "work-9")
    with pytest.raises(StoreError, match="--replace"):
        restore(filled, path)
    assert filled.redis.llen(key("list")) == 4
    restore(filled, path, replace=True)
    list(garbage.collect(filled))
    assert contents(filled) == before


def rewritten(change):
    return lambda data: gzip.compress(change(gzip.decompress(data)))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "not a Sansheng backup"),
        (lambda data: b"plain text", "not a Sansheng backup"),
        (lambda data: data[:-20], "damaged"),
        (lambda data: data[:-6] + b"\0\0" + data[-4:], "damaged"),
        (rewritten(lambda text: b"".join(text.splitlines(True)[:-1])), "damaged"),
        (rewritten(lambda text: text.replace(b"sansheng:list", b"elsewhere")), "damaged"),
        (rewritten(lambda text: text.replace(b'"format":2', b'"format":99')), "newer Sansheng"),
    ],
)
def test_a_bad_backup_is_refused_before_anything_is_touched(filled, path, spoil, cause):
    backup(filled, path)
    path.write_bytes(spoil(path.read_bytes()))
    filled.redis.delete(*filled.redis.keys(key("file:*")))
    before = contents(filled)
    with pytest.raises(StoreError, match=cause):
        restore(filled, path, replace=True)
    assert contents(filled) == before


def test_a_missing_file_or_folder_is_named(filled, path):
    with pytest.raises(StoreError, match="cannot be read: No such file"):
        restore(filled, path)
    with pytest.raises(StoreError, match="cannot be written"):
        backup(filled, path / "inner")


def test_running_steps_resume_after_a_restore_and_parked_ones_stay_idle(store, path):
    running, _ = (
        store.transact(
            lambda tx, id=id: steps.enqueue(tx, QueuedStep(id=id, docket="e1", actor="hubu", limit_s=9))
        )
        for id in ("running", "parked")
    )
    steps.claim(store, running.id, running.epoch, "worker")
    store.transact(lambda tx: steps.park(tx, "parked"))
    backup(store, path)
    restore(store, path, replace=True)
    assert steps.unplaced(store) == {"running"}
    store.transact(lambda tx: steps.replace(tx, "running"))
    assert queues.survey(store) == queues.Survey({QueueName("hubu"): 1}, [], None)


def test_a_backup_of_a_busy_store_shows_one_instant(store, tmp_path):
    def replace_bundle(tx):
        blobs.drop(tx, "work-1")
        tx.set(key("head"), blobs.put(tx, b"%d" % tx.next_id("turn"), "work-1").encode())

    def churn():
        while not done.is_set():
            store.transact(replace_bundle)
            list(garbage.collect(store, grace_s=0))

    store.transact(replace_bundle)
    done, paths = Event(), [tmp_path / str(number) for number in range(8)]
    with ThreadPoolExecutor() as threads:
        writer = threads.submit(churn)
        try:
            for path in paths:
                backup(store, path)
        finally:
            done.set()
        writer.result()
    for path in paths:
        restore(store, path, replace=True)
        assert blobs.get(store, store.read(key("head")).decode()) == store.read(key("counter", "turn"))


def test_long_keys_and_large_files_travel_in_pieces_to_another_kind_of_store(filled, path, tmp_path):
    data, numbers = random.Random(1).randbytes(2 * CHUNK + 1), [b"%d" % n for n in range(1000)]
    large, empty = blobs.put(filled, data), blobs.put(filled, b"")
    filled.redis.rpush(key("long"), *numbers)
    filled.redis.hset(key("wide"), mapping={n: n * 30 for n in numbers})
    backup(filled, path)
    assert max(map(len, gzip.decompress(path.read_bytes()).splitlines())) < 1.5 * CHUNK

    on_disk = Store(filled.redis, Folder(tmp_path / "files"))
    restore(on_disk, path, replace=True)
    assert (blobs.get(on_disk, large), blobs.get(on_disk, empty)) == (data, b"")
    assert on_disk.lines(key("long")) == numbers
    assert on_disk.redis.hgetall(key("wide")) == {n: n * 30 for n in numbers}
    assert not filled.redis.keys(key("file:*")) and not filled.redis.keys(key("scratch:*"))


def test_a_lost_file_is_named_and_the_rest_is_still_saved(filled, path):
    sound, damaged = blobs.put(filled, b"sound"), blobs.put(filled, b"damaged")
    name = filled.files.find(blobs.digest_of(damaged)).name
    filled.files.backend.write(name, BytesIO(b"dAmaged"))
    with pytest.raises(StoreError, match=f"lacks 1 stored files.*{name}"):
        backup(filled, path)
    filled.redis.flushall()
    restore(filled, path)
    assert blobs.get(filled, sound) == b"sound"
    with pytest.raises(StoreError, match="is gone"):
        blobs.get(filled, damaged)


def test_the_draft_of_a_killed_backup_is_cleared_by_the_next(filled, path):
    (path.parent / ".sansheng-0.draft").write_bytes(b"half")
    backup(filled, path)
    assert not list(path.parent.glob(".sansheng-*"))
