"""The real `sansheng run`. A start costs seconds, so each test plays a scene of several faults."""

import re
import resource
import signal
import sys
from threading import Event

import psutil
import pytest

from config.settings import ModelSettings, SandboxSettings, Settings
from pipeline.runtime.sweeper import Sweeper
from storage import dockets, migrations, queues
from storage.backup import restore
from storage.locks import is_running
from tests.fakes.anthropic import FakeAnthropic, call, error, in_order, say
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.support import scripts
from tests.support.drain import drain
from tests.support.process import Bot, is_alive
from tests.support.waiting import until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and the names of processes")


@pytest.fixture
def model():
    with FakeAnthropic(key=None) as model:
        yield model


@pytest.fixture
def telegram():
    with FakeTelegram() as telegram:
        yield telegram


@pytest.fixture
def new_bot(tmp_path, model, telegram):
    def new_bot(name="三省 home", **config):
        channel = {"token": telegram.token, "base_url": telegram.url, "emperors": [OWNER]}
        return Bot(tmp_path / name, **{"model": {"base_url": model.url}, "telegram": channel} | config)

    return new_bot


@pytest.fixture
def evicting(store):
    store.redis.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    yield
    store.redis.config_set("maxmemory", "0", "maxmemory-policy", "noeviction")


def worker_of(store):
    [lease] = queues.survey(store).leases
    return psutil.Process(int(store.redis.hget(f"rq:worker:{lease.owner}", "pid")))


def server_of(store):
    return psutil.Process(store.redis.info()["process_id"])


@linux_only
def test_one_answer_arrives_whichever_process_is_killed(new_bot, model, telegram):
    owner, gate = telegram.user(), Event()
    model.script = lambda request: say("Good morning").held(gate)
    with new_bot().start() as bot:
        owner.say("hello")
        bot.until(lambda: model.requests)
        with bot.store() as store:
            worker_of(store).kill()
            bot.until(lambda: len(model.requests) == 2)

            worker, server = worker_of(store), server_of(store)
            [channel] = bot.named("telegram")
            server.kill()
            channel.kill()
            owner.ask("/status")
            assert worker_of(store) == worker
            server = server_of(store)

        assert is_running(Settings(home=bot.home))
        assert bot.stop(signal.SIGKILL) == -signal.SIGKILL
        until(lambda: bot.processes() == [server])
        assert not is_running(Settings(home=bot.home))

        gate.set()
        bot.start()
        owner.wait_for("Good morning")
        assert is_alive(server)
        assert bot.stop(signal.SIGINT) == 0
        assert bot.processes() == []
    assert owner.texts.count("Good morning") == 1
    assert len(model.requests) == 3
    assert "Traceback" not in bot.output


@linux_only
def test_a_running_bot_keeps_its_home_and_its_secrets_and_outlasts_a_full_disk(new_bot, model, telegram):
    owner, key = telegram.user(), "an-unusual-key"
    model.script = in_order(error(500, f"No upstream for {key} or {telegram.token}"), say("Hello."))
    with new_bot(model={"base_url": model.url, "api_key": key}).start() as bot:
        owner.ask("hello", "Hello.")
        second = bot.cli("run")
        assert second.returncode == 1
        assert "already running" in second.stderr

        with bot.store() as store:
            server = server_of(store)
        size = next(bot.home.glob("store/data/*.aof")).stat().st_size
        server.rlimit(resource.RLIMIT_CORE, (0, 0))
        server.rlimit(resource.RLIMIT_FSIZE, (size + 2000, size + 2000))
        model.script = lambda request: say("Still here.")
        owner.ask("a long one " * 300, "Still here.")
        assert not is_alive(server)
        assert bot.stop() == 0
    assert re.search(r"\[taizi\].*No upstream for", bot.log)
    stored = b"".join(path.read_bytes() for path in bot.home.glob("store/data/*")).decode(errors="replace")
    assert "No upstream for" in stored
    for secret in (key, telegram.token):
        assert secret not in bot.output + bot.log + stored + "".join(owner.texts)

    with bot.store() as store:
        store.redis.incr(migrations.FORMAT)
    refused = bot.cli("run")
    assert (refused.returncode, "newer Sansheng" in refused.stderr) == (1, True)


@linux_only
def test_sigterm_in_mid_work_leaves_no_process_and_a_backup_finishes_the_edict_elsewhere(
    new_bot, model, telegram, settings, store
):
    court = scripts.ScriptedCourt(
        plan=scripts.plan(scripts.subtask("T1"), scripts.subtask("T2", "notes.txt")),
        subtasks={
            "T1": scripts.turns(call("run", command="trap '' TERM; setsid sleep 600 & sleep 600")),
            "T2": say("Too late.").held(Event()),
        },
    )
    model.script = court
    with new_bot(sandbox={"mode": "none"}).start() as bot:
        telegram.user().say("/edict Write the two files")
        bot.until(lambda: len(bot.named("sleep")) == 2 and model.seen(subtask="T2"))
        assert bot.cli("backup", "court.gz").returncode == 0
        assert bot.stop() == 0
        assert bot.processes() == []
        with bot.store() as stopped:
            survey = queues.survey(stopped)
        assert (sum(survey.backlog.values()), survey.leases) == (2, [])

    court.subtasks = {"T1": scripts.turns(None, scripts.write({"hello.txt": "Hello"}), scripts.DONE)}
    changes = {
        "model": ModelSettings(api_key="dummy", base_url=model.url),
        "sandbox": SandboxSettings(mode="none"),
    }
    elsewhere = settings.model_copy(update=changes)
    restore(store, bot.home / "court.gz")
    Sweeper(store, elsewhere).tidy()
    drain(store, elsewhere)
    assert store.get(dockets.EDICTS, 1).report.status == "delivered"
    assert len(model.seen(phase="plan")) == 1


@pytest.mark.usefixtures("evicting")
def test_two_hosts_share_an_edict_and_finish_it_when_one_is_killed(new_bot, model, telegram, settings, store):
    owner, gate = telegram.user(), Event()
    subtasks = [scripts.subtask(f"T{n}", f"file{n}.txt") for n in (1, 2)]
    court = scripts.ScriptedCourt(plan=scripts.plan(*subtasks))
    model.script = lambda request: court(request).held(gate) if request.phase == "work" else court(request)
    shared = {"redis": {"url": settings.redis.url.get_secret_value()}, "sandbox": {"mode": "none"}}

    def working_for(bot):
        pids = {process.pid for process in bot.processes()}
        owners = [lease.owner for lease in queues.survey(store).leases]
        return sum(int(store.redis.hget(f"rq:worker:{owner}", "pid")) in pids for owner in owners)

    with new_bot(**shared).start() as gateway, new_bot("helper", **shared).start("worker") as helper:
        owner.say("/edict Write the two files")
        gateway.until(lambda: len(model.seen(phase="work")) == 2)
        helper.ready()
        assert gateway.stop() == 0
        helper.until(lambda: working_for(helper) == 2)

        gateway.start().ready()
        helper.kill()
        # As if their time had passed.
        store.redis.zadd(queues.PREFIX + "leases", {lease.step: 0 for lease in queues.survey(store).leases})
        gate.set()
        gateway.until(lambda: len(owner.files) == 2)
    assert store.get(dockets.EDICTS, 1).report.status == "delivered"
    assert owner.files == {f"file{n}.txt": b"# Hello from T%d\n" % n for n in (1, 2)}
    assert "Redis may evict keys" in gateway.output
    assert "Redis may evict keys" in helper.output


def test_with_no_channel_left_the_bot_exits_2_and_says_why(new_bot, telegram):
    with new_bot(telegram={"token": "1234567:" + "wrong" * 7, "base_url": telegram.url}).start() as bot:
        bot.expect(r"/pair \w{8}")
        assert bot.wait() == 2
    assert "token" in bot.output
    assert "wrongwrong" not in bot.output + bot.log


def test_a_username_among_the_emperors_is_warned_of_and_leaves_the_way_to_pair_open(new_bot, telegram):
    channel = {"token": telegram.token, "base_url": telegram.url, "emperors": ["@anna"]}
    with new_bot(language="zh", telegram=channel).start() as bot:
        bot.until(lambda: "@anna 是用户名" in bot.output and "/pair" in bot.output)
