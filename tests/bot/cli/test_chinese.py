"""Setup, doctor and the errors that stop a command, in Chinese."""

import re
import subprocess
import sys

import pytest
import tomlkit

from bot.cli.doctor import doctor
from bot.cli.setup import setup
from config.loading import SettingsError, every_key, load_settings, settings_from, terminal_language
from config.words import words_for
from tests.support.ports import closed_address
from tests.support.process import ROOT

CHINESE = words_for("zh")
WORD = r"[A-Za-z][a-z]*"


def english_in(text):
    """Runs of three English words, outside commands."""
    return re.findall(rf"\b{WORD} {WORD} {WORD}\b", re.sub(r"`.*?`|/project set.*", "", text))


@pytest.fixture
def write(config):
    config.parent.mkdir()
    return lambda text, encoding="utf-8": config.write_text(text, encoding=encoding)


@pytest.mark.parametrize(
    ("text", "variables", "language"),
    [
        ("", {}, "en"),
        ("", {"LANG": "zh_CN.UTF-8"}, "zh"),
        ("", {"LANG": "en_US.UTF-8", "LC_MESSAGES": "zh_TW"}, "zh"),
        ("", {"LANG": "zh_CN.UTF-8", "LC_ALL": "C"}, "en"),
        ('language = "en"', {"LANG": "zh_CN.UTF-8"}, "en"),
        ('language = "klingon"', {"LANG": "zh_CN.UTF-8"}, "zh"),
        ("language = “中文”\n[model", {}, "zh"),
        ('# language = "zh"', {}, "en"),
        ('language = "en"', {"SANSHENG_LANGUAGE": "zh-CN"}, "zh"),
    ],
)
def test_the_setting_decides_and_then_the_locale(write, monkeypatch, text, variables, language):
    for name in ("LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.setenv(name, "")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write(text)
    assert terminal_language() == language


@pytest.mark.parametrize("value", ["@ '", -1, 10**6, 1.5, float("inf"), True, [[]], ["@a"], {"é": "\n."}])
def test_any_wrong_value_of_any_setting_is_explained(config, value):
    said = set()
    for *tables, key in every_key():
        written = {key: value}
        for table in reversed(tables):
            written = {table.replace("NAME", "gongbu"): written}
        try:
            settings_from(written)
        except SettingsError as error:
            said.add(error.in_words(CHINESE))
    assert said and english_in("\n".join(said)) == []


@pytest.mark.parametrize(
    "line",
    [
        *(
            "a = b",
            "a = “b”",
            'a = "b',
            'a = "b\n',
            "a = 'b",
            "a = 1 2",
            "a: 1",
            "【model】",
            "[model",
            "[[a]",
        ),
        *('a = "C:\\Users"', 'a = "C:\\dir"', "a = [1", "a = {b = 1", "a = 1\na = 2", "[a]\n[a]", "a. = 1"),
        *("a = {b = 1, b = 2}", "a = {}\na.b = 1", "a = 2026-02-30", "budget.daly_usd = 1", "token = 1"),
        *("agents.nobody.model = 'm'", "agents.taizi.coder = 'codex'", "home = 1", "model = 1", "zzz = 1"),
    ],
)
def test_a_file_that_is_wrong_is_explained(write, line):
    write(f'language = "zh"\n{line}')
    with pytest.raises(SettingsError) as raised:
        load_settings()
    said = raised.value.in_words(CHINESE)
    assert english_in(str(raised.value))
    assert not re.search(rf"[A-Z][a-z]+ {WORD}| or |line|document", said), said


def test_a_file_in_another_encoding_still_gives_its_language(write, capsys):
    write('language = "zh"\n# 配置', "gbk")
    assert doctor() == 1
    assert "不是 UTF-8 编码" in capsys.readouterr().out


@pytest.mark.parametrize("mode", ["none", "bubblewrap", "auto"])
def test_doctor_names_many_faults_with_no_english_sentence(write, config, monkeypatch, capsys, mode):
    closed, home = f"http://{closed_address()}", config.parent
    settings = {
        "model": {"api_key": "sk-key", "base_url": closed, "name": "mine"},
        "redis": {"url": f"redis://{closed_address()}"},
        "telegram": {"token": "1:wrong", "base_url": closed},
        "signal": {"number": "+15550100", "base_url": closed},
        "sandbox": {"mode": mode},
        "agents": {"gongbu": {"coder": "codex"}},
        "mcp": {"notes": {"command": ["gone"]}},
        "voice": {"api_key": "sk-voice"},
        "projects": {"shop": {"repo": "gone"}},
    }
    write(tomlkit.dumps(settings))
    files = {
        "templates/bad.toml": "a b",
        "skills/bad/SKILL.md": "a",
        "prompts/menxai.md": "a",
        "prompts/hubu.md": "{% if a %}",
        "prompts/libu.md": "{{ a",
        "prompts/taizi.md": "",
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    monkeypatch.setenv("PATH", str(home))
    monkeypatch.setenv("LC_ALL", "zh_CN.UTF-8")
    assert doctor() == 1
    output = capsys.readouterr().out
    assert output.count("✗") >= 12
    assert english_in(output) == [], output


def test_setup_explains_a_refused_token(config, model, telegram, answer, capsys):
    answer("2", "", model.key, "", "1", "1:wrong", "3")
    assert setup() == 0
    output = capsys.readouterr().out.partition("用哪家的模型")[2]
    assert "重新复制令牌" in output and english_in(output) == []


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ("budget.daily_usd = 0", 2, "须大于 0。"),
        ("", 2, "还没有设置模型密钥"),
        ('model.api_key = "key"\nredis.url = "redis://CLOSED"', 1, "连不上 Redis"),
    ],
)
def test_what_stops_a_run_keeps_its_exit_code(write, monkeypatch, text, code, said):
    write('language = "zh"\n' + text.replace("CLOSED", closed_address()))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "bot", "run"]
    done = subprocess.run(command, cwd=ROOT, input="", capture_output=True, encoding="utf-8", timeout=60)
    assert (done.returncode, said in done.stderr, english_in(done.stderr)) == (code, True, [])
