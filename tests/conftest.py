import gc
import os
from types import SimpleNamespace

import pytest
from jinja2 import MemcachedBytecodeCache

from config import prompting
from config.settings import Limits, ModelSettings, RedisSettings, Settings
from storage.connection import connect
from storage.server import Server
from tests.support.ports import closed_address
from tests.support.process import Bot

# The SDKs load millions of objects that live to the end. At the default pace they are walked again and again.
gc.set_threshold(50_000)

_compiled = {}
COMPILED_PROMPTS = MemcachedBytecodeCache(SimpleNamespace(get=_compiled.get, set=_compiled.__setitem__))


def is_inherited(name):
    return name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE", "SANSHENG_")) or name.lower().endswith(
        "_proxy"
    )


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, as many tests wait for a timer or a process."""
    return (yield) + 1


def pytest_runtest_teardown(nextitem):
    """Pytest collects garbage several times at its end, which would walk everything that was imported."""
    if nextitem is None:
        gc.freeze()


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log half of a surrogate pair, which xdist cannot send from its workers."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture(autouse=True, scope="session")
def clean_environment():
    """No test, nor any process that it starts, sees the developer's keys, home or proxy."""
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(is_inherited, list(os.environ)):
            patch.delenv(name)
        # The terminal's messages follow the locale.
        patch.delenv("LC_ALL", raising=False)
        patch.setenv("LC_MESSAGES", "C")
        yield


@pytest.fixture(autouse=True, scope="session")
def preloaded_bots():
    """Set here and not on import, since the benchmarks import this file and must time real starts."""
    Bot.preloaded = True


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """One real server for each xdist worker."""
    home = tmp_path_factory.mktemp("valkey")
    server = Server(home)
    with server.in_use():
        with connect(Settings(home=home)).redis as redis:
            redis.config_set("appendfsync", "no")
        yield server.url


@pytest.fixture
def settings(tmp_path, redis_url):
    """Settings whose store is empty, and whose model is a closed loopback port."""
    home = tmp_path / "home"
    home.mkdir()
    # Each test has a home of its own, and would compile every prompt again.
    prompting._environment(home).bytecode_cache = COMPILED_PROMPTS
    settings = Settings(
        home=home,
        model=ModelSettings(api_key="dummy-test-key", base_url=f"http://{closed_address()}"),
        limits=Limits(retry_delays_s=[0.01, 0.02, 0.03]),
        redis=RedisSettings(url=redis_url),
    )
    with connect(settings).redis as redis:
        redis.flushall()
    return settings


@pytest.fixture
def store(settings):
    store = connect(settings)
    yield store
    store.redis.close()


@pytest.fixture
def short_holds(monkeypatch):
    """A failing message is overtaken, told of and tried again within a fraction of a second."""
    for name in ("TEXT_HOLD_S", "OTHER_HOLD_S"):
        monkeypatch.setattr(f"bot.gateway.delivery.{name}", 0.1)
    for name in ("SHORTEST_PAUSE_S", "EARLY_PAUSE_S", "NOTICE_AFTER_S"):
        monkeypatch.setattr(f"bot.gateway.undelivered.{name}", 0.2)
