import io

import pytest

from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.telegram import FakeTelegram
from tests.support.coders import own_path


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Setup looks for coding agents on the PATH, so its tests have one of their own."""
    return own_path(tmp_path, monkeypatch)


@pytest.fixture
def config(tmp_path, monkeypatch):
    """The path of config.toml, in a home that does not exist yet."""
    home = tmp_path / "我的 home"
    monkeypatch.setenv("SANSHENG_HOME", str(home))
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    return home / "config.toml"


@pytest.fixture
def model(monkeypatch):
    with FakeAnthropic() as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        yield model


@pytest.fixture
def telegram(monkeypatch):
    with FakeTelegram() as telegram:
        monkeypatch.setenv("SANSHENG_TELEGRAM__BASE_URL", telegram.url)
        yield telegram


@pytest.fixture
def answer(monkeypatch):
    return lambda *lines: monkeypatch.setattr(
        "sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines))
    )
