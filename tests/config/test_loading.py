import re
import tomllib

import pytest

from config.loading import SettingsError, every_key, ignored_people, load_settings, secrets
from config.settings import (
    AgentSettings,
    BoardSettings,
    CoderSettings,
    FallbackSettings,
    McpServer,
    Price,
    Project,
    S3Settings,
    Settings,
)
from tests.support.process import ROOT

CONTRACT = """\
language = "zh"            # 朝廷的语言
[model]
api_key = "dummy-file-key"
base_url = "http://dummy.invalid/model"
[agents.menxia]
model = "claude-opus-5-6"
[budget]
edict_usd = 2
[prices."Some-Model"]
input = 2.0
output = 10.0
[limits]
retry_delays_s = [1, 2]
[sandbox]
mode = "ask"
[redis]
url = "redis://:dummy-password@dummy.invalid"
[telegram]
token = "1:dummy-token"
emperors = [4242]
[feishu]
app_id = "cli_dummy"
app_secret = "dummy-app-secret"
[signal]
number = "+15550000100"
[projects.Shop]
repo = '~/code/商城'
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Takes config.toml as text or bytes, and variables."""
    monkeypatch.setenv("SANSHENG_HOME", str(tmp_path))

    def load(content=None, **variables):
        if content is not None:
            (tmp_path / "config.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_settings()

    return load


def complaint(load, content=None, **variables):
    with pytest.raises(SettingsError) as caught:
        load(content, **variables)
    return str(caught.value)


def test_with_no_file_every_key_has_its_default_and_nothing_is_written(load, tmp_path):
    settings = load()
    assert settings == Settings(home=tmp_path) and settings.channels() == []
    assert list(tmp_path.iterdir()) == []


def test_a_full_file_is_read_and_its_secrets_stay_out_of_sight(load):
    settings = load(CONTRACT)
    assert settings.channels() == ["telegram", "feishu", "signal"]
    assert (settings.model_of("menxia"), settings.model_of("taizi")) == (
        "claude-opus-5-6",
        "claude-haiku-5-5",
    )
    assert (settings.budget.edict_usd, settings.budget.daily_usd) == (2, 20)
    assert (settings.telegram.emperors, settings.projects["Shop"].repo) == (["4242"], "~/code/商城")
    assert len(secrets(settings)) == 4
    assert not any(secret in repr(settings) for secret in secrets(settings))


@pytest.mark.parametrize(
    "saved",
    [
        CONTRACT.replace("\n", "\r\n").encode("utf-8-sig"),
        CONTRACT.replace('"dummy-file-key"', '" dummy-file-key "').replace("4242", '"4242"').rstrip(),
        CONTRACT + '[search]\napi_key = ""\nbase_url = " "\n',
    ],
    ids=["windows", "pasted", "blanks"],
)
def test_a_file_as_people_save_it_gives_the_same_settings(load, saved):
    assert load(saved) == load(CONTRACT)


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        ("budget.daly_usd = 3", ["budget.daly_usd", "Did you mean budget.daily_usd?"]),
        ('[Telegram]\ntoken = "x"', ["Did you mean telegram?"]),
        ('[agent.menxia]\nmodel = "x"', ["Did you mean agents?"]),
        ('[agents.menxai]\nmodel = "x"', ["Did you mean agents.menxia?"]),
        ('[agents.menxia]\nmodle = "x"', ["Did you mean agents.menxia.model?"]),
        ('token = "x"', ["Did you mean telegram.token or mcp.NAME.token?"]),
        ('[budget]\nlanguage = "zh"', ["Move language above the first [section]"]),
        ('[model]\nmodel = "x"', ["Did you mean model.name?"]),
        ("[sandbox]\nxyzzy = 1", ["sandbox.xyzzy", "The settings there are mode"]),
        ('repo = "x"', ["Did you mean projects.NAME.repo?"]),
        ('model = "x"', ["write [model]"]),
        ('language = "fr"', ["language", "'en' or 'zh'"]),
        ("budget.daily_usd = -1", ["budget.daily_usd", "greater than 0"]),
        ("budget.daily_usd = inf", ["budget.daily_usd", "finite"]),
        ('budget.daily_usd = "$20"', ["budget.daily_usd", "number"]),
        ('model.base_url = "localhost:11434"', ["model.base_url", "http://"]),
        ("telegram.emperors = 4242", ["telegram.emperors", "brackets"]),
        ('[projects.shop]\nbranch = "main"', ["projects.shop.repo", "missing"]),
        ('[projects."my shop"]\nrepo = "x"', ["projects.my shop", "letters"]),
        ("prices.x.input = 1", ["prices.x.output", "missing"]),
        ('feishu.app_id = "x"', ["feishu.app_secret", "Set both"]),
        ('search.provider = "brave"', ["search.api_key", "missing"]),
        ('timezone = "europe/berln"', ["timezone", "Europe/Berlin"]),
        ('timezone = "GMT+8"', ["timezone", "Asia/Shanghai"]),
        ('timezone = "Asia"', ["timezone", "no zone"]),
        ('home = "/srv"', ["SANSHENG_HOME"]),
        ("language = “zh”", ["line 1", "straight quotes"]),
        ('\nprojects.a.repo = "C:\\Users\\me"', ["line 2", "backslashes"]),
        (CONTRACT.encode("utf-16"), ["config.toml", "encoding UTF-8"]),
        (CONTRACT.encode("gbk"), ["config.toml", "encoding UTF-8"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_wrong_setting_is_named_with_its_cure(load, content, parts):
    said = complaint(load, content)
    assert all(part in said for part in parts), said


def test_all_faults_are_named_at_once_and_no_value_is_repeated(load):
    said = complaint(load, 'model.apikey = "dummy-secret"\ntelegram.token = ["dummy-secret"]')
    assert len(said.splitlines()) == 2 and "dummy-secret" not in said


def test_a_file_that_notepad_named_is_not_passed_over(load, tmp_path):
    (tmp_path / "config.toml.txt").write_text(CONTRACT, encoding="utf-8")
    assert "Rename it to config.toml" in complaint(load)


def test_the_environment_wins_key_by_key(load):
    settings = load(
        CONTRACT,
        SANSHENG_LANGUAGE="en",
        SANSHENG_TELEGRAM__TOKEN="2:other\r",
        SANSHENG_TELEGRAM__GUESTS="7, 8,",
        SANSHENG_FEISHU__APP_ID="",
        SANSHENG_LIMITS__RETRY_DELAYS_S="[0.5]",
        SANSHENG_AGENTS__LIBU_HR__TIMEOUT_S="9",
        SANSHENG_PROJECTS__SHOP__BRANCH="next",
        SANSHENG_COURT__CONFIRM_PLAN="true",
        SANSHENG_BUILD_NUMBER="another tool's",
    )
    telegram = settings.telegram
    assert (telegram.token.get_secret_value(), telegram.emperors) == ("2:other", ["4242"])
    assert (settings.language, telegram.guests, settings.feishu.app_id) == ("en", ["7", "8"], "cli_dummy")
    assert (settings.limits.retry_delays_s, settings.timeout_of("libu_hr")) == ([0.5], 9)
    assert settings.projects["Shop"].branch == "next" and settings.court.confirm_plan


@pytest.mark.parametrize(
    ("name", "value", "cure"),
    [
        ("SANSHENG_TELEGRAM_TOKEN", "x", "Did you mean SANSHENG_TELEGRAM__TOKEN?"),
        ("SANSHENG_LANGUGE", "zh", "Did you mean SANSHENG_LANGUAGE?"),
        ("SANSHENG_TELEGRAM__TOKN", "x", "Did you mean telegram.token?"),
        ("SANSHENG_BUDGET__DAILY_USD", "lots", "number"),
        ("SANSHENG_TELEGRAM__EMPERORS", "[1,", "brackets"),
        ("ANTHROPIC_BASE_URL", "localhost", "http://"),
    ],
)
def test_a_wrong_variable_is_named_with_its_cure(load, name, value, cure):
    said = complaint(load, **{name: value})
    assert name in said and cure in said, said


def test_anthropics_variables_apply_only_where_the_model_section_is_silent(load):
    def model(*content, **variables):
        section = load(*content, **variables).model
        return section.api_key.get_secret_value(), section.base_url

    fallback = "http://dummy.invalid/fallback"
    assert model(ANTHROPIC_API_KEY="dummy-fallback", ANTHROPIC_BASE_URL=fallback) == (
        "dummy-fallback",
        fallback,
    )
    assert model('model.api_key = ""') == ("dummy-fallback", fallback)
    assert model('model.api_key = "dummy-file-key"') == ("dummy-file-key", fallback)
    assert model(CONTRACT, SANSHENG_MODEL__API_KEY="dummy-own") == ("dummy-own", "http://dummy.invalid/model")


def test_the_manual_gives_every_key_with_its_default(load):
    manual = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    stated = dict(re.findall(r"^\| `([\w.]+)` \| (.*?) \|", manual, re.MULTILINE))
    assert stated.keys() == set(map(".".join, every_key()))
    named = {"agents": AgentSettings, "prices": Price, "projects": Project, "board": BoardSettings}
    named |= {"s3": S3Settings, "fallback": FallbackSettings, "coders": CoderSettings, "mcp": McpServer}
    for location in every_key():
        table, key = location[0], location[-1]
        section = named.get(table) or (type(getattr(load(), table)) if table != key else Settings)
        field, cell = section.model_fields[key], stated[".".join(location)]
        if field.is_required():
            assert cell == "required", location
        elif field.default is not None:
            assert tomllib.loads(f"it = {cell.strip('`')}")["it"] == field.default, location
    assert load(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]).channels() == ["telegram"]


@pytest.mark.parametrize(("typed", "language"), [("zh-CN", "zh"), ("zh_Hans", "zh"), ("EN_us.UTF-8", "en")])
def test_a_language_may_name_its_region(load, typed, language):
    assert load(f'language = "{typed}"').language == language


@pytest.mark.parametrize("typed", ["4242, 777", "4242，777", "4242 777", "４２４２; 777,"])
def test_ids_typed_in_one_pair_of_quotes_are_told_apart(load, typed):
    assert load(f'[telegram]\nemperors = ["{typed}"]').telegram.emperors == ["4242", "777"]


def test_a_username_in_place_of_an_id_is_named_and_stops_nothing(load):
    telegram = '[telegram]\ntoken = "1:a"\nemperors = ["4242", "@anna", "-100777"]\nguests = ["bo"]\n'
    faults = ignored_people(
        load(telegram + '[signal]\nnumber = "+15550000100"\nguests = ["+15550000101", "@cy"]')
    )
    assert [fault.partition(" is a username")[0] for fault in faults] == [
        "telegram.emperors: @anna",
        "telegram.guests: bo",
        "signal.guests: @cy",
    ]
