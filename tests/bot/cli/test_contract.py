"""What scripts rely on. The bot is stopped throughout, so each command starts the embedded store itself."""

import io
import json
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from bot.cli import main
from config.settings import Settings
from pipeline.engine.engine import Engine
from pipeline.rules.events import Pause
from storage.connection import opened
from storage.records.chat import Chat, Person, UserMessage
from tests.fakes.anthropic import FakeAnthropic
from tests.support.drain import drain
from tests.support.process import Bot
from tests.support.scripts import ScriptedCourt

CHAT, EMPEROR = Chat(channel="terminal", id="local"), Person(channel="terminal", id="local")
PAUSED = "写一首诗 \x1b[2J about rain"


@pytest.fixture(scope="module")
def used_home(tmp_path_factory):
    """Edict 1 is delivered, and edict 2 is paused."""
    home = tmp_path_factory.mktemp("used")
    with FakeAnthropic(ScriptedCourt()) as model:
        settings = Settings(home=home, model={"api_key": model.key, "base_url": model.url})
        with opened(settings) as store:

            def open_edict(text):
                message = UserMessage(chat=CHAT, sender=EMPEROR, text=text)
                store.transact(lambda tx: Engine(tx, settings).open_edict(message))

            open_edict("Write a greeting")
            drain(store, settings, horizon_s=0)
            open_edict(PAUSED)
            store.transact(lambda tx: Engine(tx, settings).order(2, Pause(), EMPEROR, CHAT))
    return home


@pytest.fixture
def sansheng(used_home, monkeypatch, capsys):
    def run(*arguments, home=used_home):
        monkeypatch.setenv("SANSHENG_HOME", str(home))
        monkeypatch.setattr("sys.argv", ["sansheng", *map(str, arguments)])
        monkeypatch.setattr("sys.stdin", io.StringIO())
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        data = json.loads(out) if "--json" in arguments and out else None
        return SimpleNamespace(code=ending.value.code, out=out, err=err, data=data)

    return run


def test_status_lists_only_what_is_open(sansheng):
    status = sansheng("status", "--json").data
    [edict], [decision] = status["edicts"], status["decisions"]
    assert edict.keys() == {"id", "state", "title", "held"}
    assert (edict["id"], edict["state"], edict["held"]) == (2, "Taizi", "paused")
    assert decision.keys() == {"id", "edict", "kind", "options"}
    assert decision["edict"] == 2 and [type(option) for option in decision["options"]] == [str, str]
    assert f"/decide {decision['id']} 1" in sansheng("status").out


def test_show_gives_the_report_once_there_is_one(sansheng):
    done, paused = sansheng("show", 1, "--json").data, sansheng("show", 2, "--json").data
    assert (
        done.keys() == paused.keys() >= {"id", "state", "title", "request", "cost_usd", "subtasks", "report"}
    )
    assert (done["state"], done["report"]["status"]) == ("Done", "delivered")
    assert done["subtasks"] == [{"id": "T1", "assigned_to": "gongbu", "state": "done"}]
    assert done["report"].keys() >= {
        *("plan_id", "title", "status", "summary", "subtask_results", "issues", "recommendations"),
        *("evidence", "deliverables", "time_s", "cost_usd"),
    }
    assert done["cost_usd"] == pytest.approx(done["report"]["cost_usd"]) and done["cost_usd"] > 0
    assert (paused["request"], paused["report"], paused["cost_usd"]) == (PAUSED, None, 0)
    assert "hello.txt" in sansheng("show", 1).out


def test_audit_is_oldest_first_and_can_keep_to_one_edict(sansheng):
    everything, first = sansheng("audit", "--json").data, sansheng("audit", 1, "--json").data
    assert all(
        entry.keys() == {"ts", "task", "agent", "action", "from", "to", "reason"} for entry in everything
    )
    assert first == [entry for entry in everything if entry["task"] == 1] != everything
    assert [entry["ts"] for entry in first] == sorted(entry["ts"] for entry in first)
    assert "PendingConfirm → Done" in sansheng("audit", 1).out


def test_an_order_cannot_steer_the_terminal(sansheng):
    for command in (["show", 2], ["status"], ["audit"]):
        assert "\x1b" not in sansheng(*command).out


def test_a_bad_number_or_command_is_named(sansheng):
    for command in ("show", "audit"):
        refused = sansheng(command, 9, "--json")
        assert (refused.code, refused.out) == (1, "") and "no edict 9" in refused.err
    assert sansheng("show", "one").code == 2
    assert "Did you mean" in sansheng("stauts").err


def test_a_backup_restores_into_another_home_but_not_over_data_unasked(sansheng, tmp_path):
    file, other = tmp_path / "备份 1", tmp_path / "other"
    assert sansheng("status", "--json", home=other).data == {"edicts": [], "decisions": []}
    assert sansheng("backup", file).code == sansheng("restore", file, home=other).code == 0
    for command in (["status"], ["show", 1], ["audit"]):
        assert sansheng(*command, "--json", home=other).data == sansheng(*command, "--json").data
    again = sansheng("restore", file, home=other)
    assert again.code == 1 and "--replace" in again.err
    assert sansheng("restore", file, "--replace", home=other).code == 0
    for command in ("backup", "restore"):
        failed = sansheng(command, tmp_path / "absent" / "file", home=other)
        assert failed.code == 1 and "absent" in failed.err


@pytest.mark.parametrize("command", ["run", "chat", "worker"])
def test_unconfigured_without_a_terminal_it_says_what_to_set(sansheng, tmp_path, command):
    refused = sansheng(command, home=tmp_path)
    assert refused.code == 2
    assert all(part in refused.err for part in ("api_key", str(tmp_path / "config.toml"), "sansheng setup"))


def test_health_fails_while_the_bot_is_stopped(sansheng):
    assert sansheng("health").code == 1


def test_a_wrong_setting_ends_the_real_process_with_one_line(tmp_path):
    done = Bot(tmp_path, budget={"daly_usd": 3}).cli("run")
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "budget.daily_usd" in line


def test_chinese_is_printed_whatever_the_locale(tmp_path):
    assert "三省" in Bot(tmp_path, env={"PYTHONIOENCODING": "ascii"}).cli("--help").stdout


def test_the_version_is_printed(sansheng):
    assert sansheng("--version").out == f"sansheng {version('sansheng')}\n"
