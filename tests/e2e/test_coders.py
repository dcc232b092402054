"""A coding agent under the real bot, across a cancel, a pause and `kill -9` of its worker.

The real agents are installed from npm into a temporary folder. The bot gets an empty home and a cleared
environment, and they run in its sandbox, with a dummy key and no network.
"""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from pipeline.coders.catalog import KNOWN
from storage import conversations, dockets, ledger
from tests.fakes.anthropic import FakeAnthropic, call, say
from tests.fakes.openai import FAKES
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.support.coders import PLAN_DOUBLE, WRITE_DOUBLE, needs_bubblewrap, scripted
from tests.support.process import Bot, is_alive
from tests.support.scripts import ScriptedCourt

pytestmark = needs_bubblewrap
WAIT = "tail -f double.py"
"""A command that never ends."""
SLOW_S = 240
SHELLS = {
    "Bash": lambda command: {"command": command, "description": "Run it"},
    "bash": lambda command: {"command": command, "description": "Run it"},
    "exec_command": lambda command: {"cmd": command, "yield_time_ms": 30_000},
}
PLANS = {
    "TaskCreate": {"subject": "Double it", "description": "Write the function"},
    "update_plan": {"plan": [{"step": "Double it", "status": "in_progress"}]},
    "todowrite": {"todos": [{"content": "Double it", "status": "in_progress", "priority": "high"}]},
    "TodoList": {"todos": [{"title": "Double it", "status": "in_progress"}]},
}


class Court:
    def __init__(self, bot, store, owner):
        self.bot, self.store, self.owner = bot, store, owner

    def edict(self, id):
        return self.store.get(dockets.EDICTS, id)

    def waiting_agent(self, id):
        """Once the edit is checkpointed and the endless command runs: the worker, and all that it started."""

        def found():
            subtask = (edict := self.edict(id)) and edict.subtasks.get("T1")
            for process in self.bot.processes() if subtask and subtask.work else []:
                with suppress(psutil.Error):
                    if process.cmdline() == WAIT.split():
                        return next(each for each in process.parents() if each.name().startswith("worker"))
            assert not (edict and edict.remarks), self.owner.texts
            return None

        worker = self.bot.until(found, SLOW_S)
        return worker, [each for each in worker.children(recursive=True) if each.name() != "git"]

    def end(self, id, how):
        worker, family = self.waiting_agent(id)
        worker.kill() if how == "kill -9" else self.owner.say(how)
        self.bot.until(lambda: not any(map(is_alive, family)), 30)

    def report(self, id):
        return self.bot.until(lambda: self.edict(id).report, SLOW_S)


@contextmanager
def running(home, env=None, **config):
    with FakeTelegram() as telegram, FakeAnthropic(ScriptedCourt(plan=PLAN_DOUBLE)) as model:
        owner = telegram.user()
        chat = {"token": telegram.token, "base_url": telegram.url, "emperors": [OWNER]}
        with Bot(home, model=model.settings, telegram=chat, **config) as bot:
            bot.env = (
                bot.env if env is None else env | {n: bot.env[n] for n in ("SANSHENG_HOME", "PYTHONPATH")}
            )
            bot.start().ready()
            with bot.store() as store:
                yield Court(bot, store, owner)


@pytest.mark.slow
def test_stopping_a_deaf_agent_leaves_no_process_and_keeps_its_edits(tmp_path):
    script = f"""
        if turn == 0:
            shell(WRITE_DOUBLE)
        if turn < 2:
            shell("setsid {WAIT} > /dev/null 2>&1 & wait")
        say(f"Turn {{turn}}, told of the interruption: {{'interrupted' in prompt}}")
        """
    with running(tmp_path / "home", **scripted(tmp_path, script)) as court:
        court.owner.say("Write a doubling function")
        court.end(1, "/pause 1")
        court.owner.say("/resume 1")
        court.end(1, "kill -9")
        assert court.report(1).proof == "proved"
        assert court.edict(1).subtasks["T1"].summary == "Turn 2, told of the interruption: True"
        court.owner.say("Write it once more")
        court.end(2, "/kill gongbu 2")
        court.end(2, "/cancel 2")


@pytest.fixture(scope="module")
def npm_bin(tmp_path_factory):
    """With Node 22 first, which npm must see too, or it picks older versions."""
    folder = tmp_path_factory.mktemp("npm")
    programs = folder / "node_modules/.bin"
    env = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    for packages in (["node@22"], [coder.package for coder in KNOWN.values()]):
        command = ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "--prefer-offline"]
        subprocess.run([*command, *packages], env=env, check=True, timeout=900)
    yield programs
    shutil.rmtree(folder)


class ScriptedCoder:
    """A model that plans, edits, waits until it is interrupted, asks for a path, and then finishes."""

    def __init__(self):
        self.conversations = []

    def __call__(self, request):
        shell = next((name for name in SHELLS if name in request.tools), None)
        if shell is None or request.phase == "probe":
            return say("OK")
        said = json.dumps(request.messages)
        self.conversations.append(said)
        if "paths approved" in said:
            return say("Added double.")
        if "You were interrupted" in said:
            return self.ask_for_paths(request)
        planner = next((name for name in PLANS if name in request.tools), None)
        if planner and "Double it" not in said:
            return call(planner, **PLANS[planner])
        return call(shell, **SHELLS[shell](WAIT if "printf" in said else WRITE_DOUBLE))

    def ask_for_paths(self, request):
        name = next((name for name in request.tools if name.endswith("request_paths")), None)
        reply = call(name or "request_paths", paths=["more.txt"], reason="For an example")
        # Codex puts a server's tools in a namespace.
        reply.content[0].update({} if name else {"namespace": "mcp__sansheng"})
        return reply


@pytest.mark.downloads
@pytest.mark.heavy
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("coder", "api"),
    [
        ("claude-code", "anthropic"),
        ("codex", "openai-responses"),
        ("opencode", "openai-chat"),
        ("kimi", "openai-chat"),
    ],
)
def test_a_real_agent_takes_an_edict_to_proved_across_a_cancel_and_a_kill(tmp_path, npm_bin, coder, api):
    (tools := tmp_path / "bin").mkdir()
    (empty := tmp_path / "empty").mkdir()
    for name in ("bwrap", "git", "sh"):
        (tools / name).symlink_to(Path(shutil.which(name)))
    env = {"PATH": f"{npm_bin}{os.pathsep}{tools}", "HOME": str(empty), "LANG": "C.UTF-8"}
    with FAKES[api](script := ScriptedCoder()) as model:
        # Its checks are of what Sansheng's own client sends.
        model.faults = lambda request: iter(())
        agents = {"gongbu": {"coder": coder, **model.settings}}
        with running(tmp_path / "home", env, agents=agents, limits={"turns": 10}) as court:
            court.owner.say("Write a doubling function")
            court.end(1, "/cancel 1")
            court.owner.say("Write it once more")
            court.end(2, "kill -9")
            assert (court.report(2).proof, court.edict(2).remarks) == ("proved", []), court.owner.texts
            subtask = court.edict(2).subtasks["T1"]
            assert subtask.summary == "Added double." and "more.txt" in subtask.paths
            assert "printf" in script.conversations[-1], "The conversation did not go on"
            calls = conversations.tool_calls(court.store, 2)["gongbu"]
            assert any("printf" in str(each.arguments) for each in calls)
            assert sum("request_paths" in f"{each.name} {each.arguments}" for each in calls) == 1
            assert ledger.total(court.store, ledger.edict_account(2)).calls >= len(model.seen(edict=2))
            doctor = court.bot.cli("doctor")
            assert f"✓ Coding agents: {KNOWN[coder].label} starts" in doctor.stdout, doctor.stdout
    assert list(empty.iterdir()) == []
    assert [item.text for item in subtask.todo] == ["Double it"], model.seen(edict=2)[-1].tools
