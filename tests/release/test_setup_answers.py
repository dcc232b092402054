"""Answers that were piped into the release's `sansheng setup` still mean what they meant."""

import io
import re

import pytest

from bot.cli.setup import setup
from config.loading import load_settings
from tests.fakes.anthropic import FakeAnthropic, error

ENTER = ""
MENUS = [
    ["English", "中文"],
    ["Anthropic", "DeepSeek", "moonshot.ai", "moonshot.cn", "z.ai", "bigmodel.cn", "minimax.io", "minimaxi"],
    ["Telegram", "Feishu", "Lark", "Signal", "terminal"],
]


@pytest.fixture
def piped(tmp_path, monkeypatch):
    """Runs setup, which must succeed and read every answer. Returns the settings."""
    monkeypatch.setenv("SANSHENG_HOME", str(tmp_path))

    def run(*answers):
        pipe = io.StringIO("".join(f"{answer}\n" for answer in answers))
        monkeypatch.setattr("sys.stdin", pipe)
        assert (setup(), pipe.read()) == (0, "")
        return load_settings()

    return run


@pytest.fixture
def model():
    with FakeAnthropic() as model:
        yield model


@pytest.fixture
def any_model_answers(monkeypatch):
    monkeypatch.setattr("bot.cli.setup.provider.ping", lambda settings, agent: None)


def test_nine_is_another_server_and_every_menu_keeps_its_numbers(piped, model, capsys):
    settings = piped("1", "9", model.url, "my-model", model.key, "50", "5")
    assert (settings.model.base_url, settings.model.name) == (model.url, "my-model")
    assert (settings.budget.monthly_usd, settings.channels()) == (50, [])
    shown = [menu.splitlines() for menu in re.findall(r"(?:^  \d+\. .*\n)+", capsys.readouterr().out, re.M)]
    for released, lines in zip(MENUS, shown, strict=False):
        assert all(label in line for label, line in zip(released, lines[: len(released)], strict=True))
    assert len(shown) >= len(MENUS)


@pytest.mark.parametrize("number", range(1, 9))
def test_a_preset_asks_only_for_a_key(piped, any_model_answers, number):
    settings = piped("2", number, "sk-key", "50", "5")
    assert (settings.language, settings.model.api_key.get_secret_value()) == ("zh", "sk-key")


@pytest.mark.parametrize("address", ["http://localhost:11434", "https://openrouter.ai/api"])
def test_a_server_that_has_since_got_a_preset_is_asked_about_as_before(piped, any_model_answers, address):
    piped("1", "9", address, "my-model", "sk-key", "50", "5")
    settings = piped(ENTER, ENTER, ENTER, "next-model", ENTER, "60", "5")
    assert (settings.model.base_url, settings.model.name) == (address, "next-model")
    assert "deepseek" in piped(ENTER, "2", "2", "sk-other", ENTER, "5").model.base_url


def test_an_installed_coding_agent_needs_no_further_answer(piped, any_model_answers, monkeypatch):
    monkeypatch.setattr("bot.cli.setup.coder.is_installed", lambda coder: True)
    assert piped("1", "1", "sk-key", "50", "5").coder_of("gongbu") is None


@pytest.mark.parametrize("then", [["2"], ["keep"], [ENTER, ENTER, ENTER, ENTER, "2"]])
@pytest.mark.parametrize("refusal", [error(401), error(400, "anthropic-workspace-id is required")])
def test_a_refused_key_is_followed_by_retry_or_keep(piped, model, refusal, then):
    model.script = lambda _: refusal
    settings = piped("1", "9", model.url, "my-model", model.key, *then, "50", "5")
    assert (settings.budget.monthly_usd, settings.model.headers) == (50, {})
