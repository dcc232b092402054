import os
import pty
import subprocess
import sys
import tomllib

import pytest

from bot.cli.setup import setup
from config.loading import SettingsError, load_settings, providers
from config.settings import Settings
from pipeline.model.endpoint import endpoint_of
from pipeline.model.prices import is_priced
from tests.fakes.anthropic import error, say
from tests.fakes.feishu import FakeFeishu
from tests.fakes.openai import FAKES, FakeChat, FakeResponses
from tests.fakes.signal import FakeSignal
from tests.support.ports import closed_address
from tests.support.process import ROOT

pytestmark = pytest.mark.usefixtures("programs")
ENTER = ""


def written(config):
    return tomllib.loads(config.read_text())


def test_a_newcomer_types_only_a_key_and_a_token(config, model, telegram, answer, capsys):
    answer(
        ENTER, ENTER, f' export ANTHROPIC_API_KEY="{model.key}"\u200b ', ENTER, ENTER, f"“{telegram.token}” "
    )
    assert setup() == 0
    assert written(config) == {
        "language": "en",
        "model": {"api_key": model.key},
        "budget": {"monthly_usd": 100},
        "telegram": {"token": telegram.token},
    }
    assert (config.stat().st_mode & 0o777, config.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert [each.body["model"] for each in model.requests] == ["claude-haiku-5-5", "claude-sonnet-5-6"]
    assert "sansheng_bot" in capsys.readouterr().out


def test_wrong_answers_are_explained_and_asked_again(config, model, telegram, answer, capsys):
    answer(
        *("9", "English", ENTER),
        *(ENTER, "sk-wrong-key-123", "retry", model.key),
        *("lots", "$50"),
        *("telegram", "1:wrong-token-123", "keep"),
    )
    assert setup() == 0
    settings, output = load_settings(), capsys.readouterr().out
    assert (settings.model.api_key.get_secret_value(), settings.budget.monthly_usd) == (model.key, 50)
    assert settings.telegram.token.get_secret_value() == "1:wrong-token-123"
    assert all(part in output for part in ("1 to 2", "key is needed", "refused the model key", "above zero"))
    assert "wrong-" not in output and "in config.toml" not in output


def test_what_is_in_the_file_stays_comments_and_all(config, model, telegram, answer):
    mine = (
        f'# My notes\n[model]\napi_key = "{model.key}"  # from the console\n\n'
        f'[telegram]\ntoken = "{telegram.token}"\nemperors = [1]\n\n[projects.shop]\nrepo = "~/商城"\n'
    )
    config.parent.mkdir()
    config.write_bytes(mine.replace("\n", "\r\n").encode("utf-8-sig"))
    answer("2", *[ENTER] * 5)
    assert setup() == 0
    assert all(line in config.read_text() for line in mine.splitlines())
    assert (load_settings().language, config.stat().st_mode & 0o777) == ("zh", 0o600)


def test_a_preset_brings_its_models_and_header_and_takes_them_away_again(config, model, answer):
    answer(ENTER, "deepseek", ENTER, model.key, ENTER, "terminal")
    assert setup() == 0
    seen = [(each.body["model"], each.headers["x-api-key"]) for each in model.requests]
    assert seen == [("deepseek-flash", model.key), ("deepseek-v4-pro", model.key)]
    answer(ENTER, "glm", ENTER, ENTER, ENTER, "terminal")
    assert setup() == 0
    assert load_settings().prices["glm-5.3"].input == 1.4
    answer(ENTER, "anthropic", ENTER, ENTER, ENTER, "terminal")
    assert setup() == 0
    assert {load_settings().model_of(agent)[:6] for agent in ("taizi", "menxia")} == {"claude"}


def test_every_preset_model_has_a_price(tmp_path):
    for preset in providers().values():
        for name in filter(None, (preset.model, preset.triage_model)):
            settings = Settings(home=tmp_path, model={"base_url": preset.base_url, "name": name})
            assert is_priced(endpoint_of(settings, "hubu")), name


def test_another_server_gets_the_header_it_wants_and_never_the_old_key(config, model, answer, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://{closed_address()}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "meant-for-another-provider")
    model.key, model.script = (
        None,
        lambda request: say("OK") if "x-api-key" in request.headers else error(401),
    )
    answer(ENTER, "other", "localhost", f"{model.url}/v1/", "my-local:7b", ENTER, ENTER, "terminal")
    assert setup() == 0
    expected = {"base_url": model.url, "name": "my-local:7b", "api_key": "none", "key_header": "x-api-key"}
    assert written(config)["model"] == expected
    assert not any("meant-for" in str(each.headers) for each in model.requests)


@pytest.mark.parametrize("api", FAKES)
@pytest.mark.parametrize("tail", ["", "/v1/", "{path}"])
def test_the_format_at_another_address_is_found_by_trying(config, answer, api, tail):
    with FAKES[api]() as server:
        address = server.url.removesuffix("/v1") + tail.format(path=server.path)
        answer(ENTER, "other", address, "my-model", server.key, ENTER, "terminal")
        assert setup() == 0
    endpoint = endpoint_of(load_settings(), "hubu")
    assert (endpoint.api, endpoint.url, len(server.requests)) == (api, server.url, 1)


def test_a_wrong_key_is_not_blamed_on_the_formats_that_the_server_lacks(config, answer, capsys):
    with FakeResponses() as server:
        answer(ENTER, "other", server.url, "my-model", "sk-wrong", "keep", ENTER, "terminal")
        assert setup() == 0
    assert "refused the model key" in capsys.readouterr().out
    assert load_settings().model.api == "openai-responses"


def test_a_local_preset_asks_for_the_model_and_window_and_drops_the_old_servers_settings(config, answer):
    config.parent.mkdir()
    config.write_text(
        '[model]\napi_key = "old"\nimages = false\nmax_tokens = 9\nheaders = { x-pass = "old" }'
    )
    with FakeChat(key=None) as server:
        answer(ENTER, "llama.cpp", server.url, ENTER, "qwen3", "big", "64K", ENTER, ENTER, "terminal")
        assert setup() == 0
    assert written(config)["model"] == server.settings | {
        "api_key": "none",
        "name": "qwen3",
        "context_tokens": 65536,
    }


@pytest.mark.parametrize("name", [name for name, each in providers().items() if not each.local])
def test_each_hosted_preset_leads_to_its_own_address_and_format(config, answer, monkeypatch, name):
    tried = []
    monkeypatch.setattr("bot.cli.setup.provider.ping", lambda *given: tried.append(endpoint_of(*given)))
    config.parent.mkdir()
    config.write_text('[model]\napi = "openai-chat"\nbase_url = "http://localhost:8080/v1"\napi_key = "old"')
    answer(ENTER, name, "new", ENTER, "terminal")
    assert setup() == 0
    preset = providers()[name]
    assert {(each.api, each.url, each.key) for each in tried} == {(preset.api, preset.base_url, "new")}


def test_a_preset_in_another_format_works_through_the_owners_proxy(config, answer, monkeypatch):
    with FakeResponses() as proxy:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", proxy.url.removesuffix("/v1"))
        answer(ENTER, "openai", "keep", proxy.key, ENTER, "terminal")
        assert setup() == 0
    assert [each.body["model"] for each in proxy.requests] == ["gpt-6-luna", "gpt-6.2-sol"]


def test_a_key_that_needs_a_workspace_is_asked_for_one(config, model, answer):
    header = "anthropic-workspace-id"
    model.script = lambda r: say("OK") if header in r.headers else error(400, f"{header} is required")
    answer(ENTER, ENTER, model.key, " wrkspc_01 ", ENTER, "terminal")
    assert setup() == 0
    assert written(config)["model"]["headers"] == {header: "wrkspc_01"}
    assert model.requests[-1].headers[header] == "wrkspc_01"


@pytest.mark.xdist_group("chat-sdks")
def test_several_channels_are_tried_and_one_may_be_skipped(config, model, telegram, answer, monkeypatch):
    with FakeFeishu() as feishu, FakeSignal() as signal:
        monkeypatch.setenv("SANSHENG_FEISHU__BASE_URL", feishu.url)
        answer(
            *(ENTER, ENTER, model.key, ENTER, "1，2 4"),
            *("1:wrong-token-123", "skip"),
            *(feishu.app_id, feishu.app_secret),
            *("+1 (555) 000-0100", signal.url),
        )
        assert setup() == 0
    assert load_settings().channels() == ["feishu", "signal"]


def test_stopping_halfway_keeps_the_key(config, model, answer):
    answer(ENTER, ENTER, model.key)
    assert setup() == 1
    assert written(config)["model"] == {"api_key": model.key}


def test_a_damaged_file_is_not_overwritten(config):
    config.parent.mkdir()
    config.write_text("[model")
    with pytest.raises(SettingsError, match="not valid TOML"):
        setup()
    assert config.read_text() == "[model"


def test_a_terminal_does_not_show_the_key(config, model):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", "from bot.cli.setup import setup; setup()"]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(command, cwd=ROOT, start_new_session=True, **streams)
    screen = ""
    try:
        for prompt, typed in [
            ("Your choice", ""),
            ("Your choice", ""),
            ("API key", model.key),
            ("Trying", ""),
        ]:
            start = len(screen)
            while prompt not in screen[start:]:
                screen += os.read(ours, 4096).decode(errors="replace")
            os.write(ours, f"{typed}\n".encode())
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
    assert model.key not in screen
