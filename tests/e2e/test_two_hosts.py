"""Two `sansheng` hosts that share nothing but a real Redis and a real S3 server."""

import random
from threading import Event

import pytest

from config.settings import Settings
from storage import blobs, dockets
from storage.connection import opened
from storage.errors import FileGone, FilesUnavailable
from storage.store import key
from tests.fakes.anthropic import FakeAnthropic, call
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.support import scripts, servers
from tests.support.process import Bot
from tests.support.upkeep import archive_all, collect

pytestmark = pytest.mark.downloads

PHOTO = random.Random(1).randbytes(3_000_000)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return servers.install(tmp_path_factory.mktemp("servers") / "env")


@pytest.fixture
def redis(programs, tmp_path):
    service = servers.RedisService(programs, tmp_path / "redis")
    with service.running():
        yield service


@pytest.fixture
def s3(programs, tmp_path):
    return servers.S3Service(programs, tmp_path / "s3")


def test_two_hosts_finish_an_edict_and_its_files_move_from_redis_to_a_bucket_and_a_backup(
    redis, s3, tmp_path
):
    copy = call("run", command='cat "$(find . -name photo.bin)" > copy.bin; echo new >> copy.bin')
    court = scripts.ScriptedCourt(
        plan=scripts.plan(scripts.subtask("T1", "copy.bin")), work=scripts.turns(copy, scripts.DONE)
    )
    with FakeAnthropic(key=None) as model, FakeTelegram() as telegram, s3.running():
        shared = {"model": {"base_url": model.url}, "redis": redis.config, "sandbox": {"mode": "none"}}
        channel = {"token": telegram.token, "base_url": telegram.url, "emperors": [OWNER]}
        gateway, helper = Bot(tmp_path / "one", telegram=channel, **shared), Bot(tmp_path / "two", **shared)
        owner = telegram.user()

        def order(id):
            """The gateway's host takes it in and delivers it, and is down while the other does the work."""
            gate = Event()
            model.script = lambda request: (
                court(request).held(gate) if request.phase == "plan" else court(request)
            )
            with gateway.start():
                owner.send_file("photo.bin", PHOTO, caption="/edict Copy it")
                gateway.until(lambda: model.seen(phase="plan", edict=id))
                assert gateway.stop() == 0
            gate.set()
            with helper.start("worker"), helper.store() as store:
                helper.until(lambda: not store.get(dockets.EDICTS, id).open)
                assert helper.stop() == 0
            with gateway.start():
                gateway.until(lambda: sum(m.data == PHOTO + b"new\n" for m in owner.messages) == id)
                assert gateway.stop() == 0

        order(1)
        assert "stay in Redis's memory" in helper.cli("doctor").stdout
        gateway.configure(s3=s3.config)
        assert gateway.json("show", 1)["report"]["status"] == "delivered"
        assert "Give every machine the same [redis] and [s3]" in helper.cli("status").stderr
        helper.configure(s3=s3.config)
        order(2)

        with gateway.store() as store:
            archive_all(store)
            assert not store.redis.exists(key("edict", 2)) and not store.redis.keys(key("file", "*"))
        assert PHOTO in s3.objects() and not list(tmp_path.glob("*/store/files"))
        assert helper.json("show", 2)["report"]["status"] == "delivered"
        assert helper.cli("backup", tmp_path / "court.gz").returncode == 0

    alone = Bot(tmp_path / "three")
    assert alone.cli("restore", tmp_path / "court.gz").returncode == 0
    with alone.store() as store:
        assert blobs.get(store, store.get(dockets.EDICTS, 2).report.deliverables[0].blob) == PHOTO + b"new\n"


def test_a_bucket_that_is_away_or_refuses_is_named_and_only_garbage_is_deleted(redis, s3, tmp_path):
    def store_with(**changed):
        return opened(Settings(home=tmp_path, redis=redis.config, s3=s3.config | changed))

    with s3.running():
        for wrong in {"secret_key": "dummy-wrong"}, {"bucket": "missing"}:
            with pytest.raises(FilesUnavailable, match="Check \\[s3\\]"), store_with(**wrong):
                pass
        with store_with() as store:
            named, orphan = blobs.put(store, PHOTO), blobs.put(store, b"orphan")
            store.redis.set(key("record"), named)
    with store_with() as store:
        with pytest.raises(FilesUnavailable, match="bucket court"):
            blobs.get(store, named)
        with s3.running():
            collect(store)
            assert s3.objects() == [blobs.get(store, named)] == [PHOTO]
            with pytest.raises(FileGone):
                blobs.get(store, orphan)
