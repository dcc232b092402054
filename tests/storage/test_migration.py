"""The release's own data goes from format 1 to 2, however often that is cut off."""

import gzip
import json
from base64 import urlsafe_b64decode
from collections import defaultdict
from itertools import count

import pytest
from redis.connection import AbstractConnection

from config.settings import S3Settings
from storage import blobs, migrations, queues, relocation
from storage.backup import restore
from storage.connection import opened
from storage.files.backends import Folder
from storage.store import StoreError, key
from tests.release import files
from tests.release.stage import DATA
from tests.support.upkeep import collect

WRITES = {"string": "SET", "list": "RPUSH", "set": "SADD", "hash": "HSET", "zset": "ZADD"}
S3 = S3Settings(url="http://127.0.0.1:9", bucket="court", access_key="dummy", secret_key="dummy")


class Killed(BaseException):
    pass


def entries_of(backup):
    header, *entries = map(json.loads, gzip.decompress(backup).splitlines())
    assert (header["format"], header["keys"]) == (1, len(entries))
    found = defaultdict(list)
    for entry in entries:
        # What expires may have done so by the day on which this runs.
        if not entry["expires_at_ms"]:
            found[entry["key"], entry["kind"]] += map(urlsafe_b64decode, entry["values"])
    return {(name, kind): values for (name, kind), values in found.items() if name != key("blobs", "kept")}


@pytest.fixture(scope="module")
def old_backup():
    return files.unpack(DATA / "store.tar.xz")["backup.gz"]


@pytest.fixture(scope="module")
def released(old_backup):
    return entries_of(old_backup)


def load(store, entries):
    store.redis.flushall()
    with store.redis.pipeline() as pipe:
        for (name, kind), values in entries.items():
            pipe.execute_command(WRITES[kind], name, *(values[::-1] if kind == "zset" else values))
        pipe.execute()


@pytest.fixture
def cuts(monkeypatch):
    """Runs `work` after `prepare`, cut off at its first command and at every `stride` after, and yields."""
    send, left = AbstractConnection.send_packed_command, [-1]

    def send_or_die(*arguments, **more):
        # Once dead it stays so, or its cleaning up would run.
        if left[0] == 0:
            raise Killed
        left[0] -= 1
        return send(*arguments, **more)

    def each(prepare, work, stride):
        for point in count(0, stride):
            prepare()
            left[0] = point
            try:
                work()
                assert point > 3 * stride
                return
            except Killed:
                pass
            finally:
                left[0] = -1
            yield

    monkeypatch.setattr(AbstractConnection, "send_packed_command", send_or_die)
    return each


def open_once(settings):
    with opened(settings):
        pass


def assert_whole(store, entries):
    collect(store)
    for (name, kind), values in entries.items():
        if name.startswith(key("blob", "")):
            assert blobs.get(store, name.removeprefix(key("blob", ""))) == values[0]
        elif kind == "string" and name != migrations.FORMAT:
            assert store.read(name) == values[0]
        elif kind == "list":
            assert store.lines(name) == values
        elif kind == "set":
            assert store.members(name) == sorted(value.decode() for value in values)
    assert not store.redis.keys(key("blob", "*")) and not store.redis.exists(key("edict", 1))
    assert (store.read(migrations.FORMAT), store.read(migrations.UNFINISHED)) == (b"2", None)


def test_a_migration_is_backed_up_first_and_resumes_wherever_it_is_cut_off(settings, store, released, cuts):
    for _ in cuts(lambda: load(store, released), lambda: open_once(settings), stride=61):
        open_once(settings)
        assert_whole(store, released)
        path = settings.home / "backups/before-format-2.gz"
        saved = entries_of(path.read_bytes())
        assert saved.keys() == released.keys()
        assert all(saved[each] == released[each] for each in saved if each[1] in ("string", "list"))
        path.unlink()


def test_a_restore_of_format_1_that_is_cut_off_leaves_the_old_data_or_the_new(
    settings, store, old_backup, released, tmp_path, cuts
):
    def prepare():
        store.redis.flushall()
        open_once(settings)
        store.redis.set(key("mine"), blobs.put(store, b"mine"))

    path = tmp_path / "old.gz"
    path.write_bytes(old_backup)
    for _ in cuts(prepare, lambda: restore(store, path, replace=True), stride=37):
        open_once(settings)
        collect(store)
        if mine := store.read(key("mine")):
            assert blobs.get(store, mine.decode()) == b"mine" and store.read(key("edict", 1)) is None
            restore(store, path, replace=True)
        assert_whole(store, released)


def test_nothing_is_migrated_under_a_running_bot_or_with_no_backup(settings, store, released):
    load(store, released)
    with store.redis.pubsub() as supervisor:
        supervisor.subscribe(queues.WAKE_TOPIC)
        supervisor.get_message(timeout=30)
        with pytest.raises(StoreError, match="older Sansheng is still running"):
            open_once(settings)
        supervisor.unsubscribe()
        supervisor.get_message(timeout=30)
    (settings.home / "backups/before-format-2.gz").mkdir(parents=True)
    with pytest.raises(StoreError, match="backup cannot be written"):
        open_once(settings)
    assert store.read(migrations.FORMAT) == b"1" and store.redis.exists(key("edict", 1))


def test_adding_s3_moves_the_files_and_a_host_without_it_is_refused(
    settings, store, tmp_path, monkeypatch, cuts
):
    bucket = Folder(tmp_path / "bucket")
    bucket.place = "s3://court/sansheng/"
    monkeypatch.setattr(relocation, "Bucket", lambda _: bucket)
    with_s3, stored = settings.model_copy(update={"s3": S3}), {}

    def prepare():
        store.redis.flushall()
        open_once(settings)
        stored.update({blobs.put(store, data): data for data in (b"one", b"two", b"")})

    for _ in cuts(prepare, lambda: open_once(with_s3), stride=1):
        with opened(with_s3) as moved:
            assert {blob: blobs.get(moved, blob) for blob in stored} == stored
        assert not store.redis.keys(key("file", "*"))
    with pytest.raises(
        StoreError, match="keeps its files in s3://court/sansheng/, but the settings say Redis"
    ):
        open_once(settings)
