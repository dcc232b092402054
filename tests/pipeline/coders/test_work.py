"""A scripted coding agent does a subtask, under the real engine and sandbox."""

import json
import time

import pytest

from pipeline.coders import court_tools
from pipeline.engine.engine import Engine
from pipeline.workspace import folders
from storage import conversations, ledger
from storage.records.edict import State
from tests.fakes.anthropic import error, in_order, say
from tests.fakes.mcp import command
from tests.fakes.openai import FakeChat
from tests.support import scripts
from tests.support.coders import CHECK_DOUBLE, PLAN_DOUBLE, needs_bubblewrap
from tests.support.drain import drain
from tests.support.repos import make_repo
from tests.support.scripts import plan, subtask

pytestmark = needs_bubblewrap
DOUBLE = "def double(n):\n    return 2 * n\n"


def test_its_work_is_proved_and_the_proxy_alone_prices_it(court):
    court.script(work=say("Go on.").using(1_000_000, 0))
    court.plays(
        """
        send(method="auth/status_update", params={})
        update("a_later_versions_update")
        plan(Write="in_progress", Test="in_progress")
        say("Let me look.")
        model(prompt)
        model("A title, please", model="small-model")
        options = [{"optionId": kind[::-1], "name": "", "kind": kind}
                   for kind in ("reject_once", "allow_always", "allow_once")]
        chosen = ask("session/request_permission", toolCall={"toolCallId": "1"}, options=options)
        assert chosen["result"]["outcome"] == {"outcome": "selected", "optionId": "ecno_wolla"}
        assert "error" in ask("fs/read_text_file", path="script.py")
        assert "error" in ask("terminal/create", command="true")
        shell(WRITE_DOUBLE)
        shell("echo no such test; false")
        assert court("run_gates") == "Every gate passes."
        update("usage_update", used=5, size=10, cost={"amount": 0, "currency": "USD"})
        say("Added ", "double.")
        """,
        prices={"small-model": {"input": 0.5, "output": 0}},
    )
    court.say("Write a doubling function")
    edict = court.edict()
    assert "stands in" not in court.said
    assert (edict.report.status, edict.report.proof) == ("delivered", "proved")
    assert edict.subtasks["T1"].summary == "Added double."
    assert [(item.text, item.status) for item in edict.subtasks["T1"].todo] == [
        ("Write", "in_progress"),
        ("Test", "pending"),
    ]
    briefing = court.prompts[0]
    assert all(part in briefing for part in ("You are gongbu", "Write a doubling function", CHECK_DOUBLE))
    assert "answer with submit_work" not in briefing
    calls = conversations.tool_calls(court.store, 1)["gongbu"]
    assert sorted((call.name, call.error) for call in calls) == [
        ("execute", False),
        ("execute", True),
        ("run_gates", False),
    ]
    assert "no such test\n" in [call.result for call in calls]
    assert ledger.total(court.store, ledger.edict_account(1)).usd == pytest.approx(2 + 0.5, abs=0.01)
    assert {(r.agent, r.edict, r.subtask) for r in court.seen(phase="work")} == {("gongbu", 1, "T1")}


def test_its_word_counts_for_nothing_and_rejected_work_returns_to_the_conversation(court):
    court.script(plan=plan(subtask("T1", "double.py", check="true")))
    court.plays(
        """
        model(f"{turn} {prompt}")
        if turn:
            shell(WRITE_DOUBLE)
        else:
            say("All done, and every test passes.")
        """
    )
    court.say()
    first, second = court.prompts
    assert second.startswith("1 ") and "No file was changed" in second
    assert "You are gongbu" in first and "You are gongbu" not in second
    assert (court.edict().report.proof, court.edict().subtasks["T1"].summary) == (
        "judged",
        "scripted left no summary.",
    )
    assert len(conversations.tool_calls(court.store, 1)["gongbu"]) == 1


def test_it_gets_the_owners_mcp_tools_with_the_same_tap(court, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Tea\n")
    court.plays(
        """
        model(prompt)
        if turn == 0:
            assert "Tea" in court("notes__read")
            shell(WRITE_DOUBLE)
            court("notes__add", text="Cake")
        else:
            assert "Cake" in court("notes__read")
        """,
        mcp={"notes": {"command": command(notes), "safe": ["read"]}},
    )
    court.say()
    assert notes.read_text() == "Tea\n"
    assert court.decide(1).kind == "approval"
    assert notes.read_text() == "Tea\nCake\n" and court.edict().report.status == "delivered"
    assert "stands in" not in court.said


def test_a_long_tool_name_leaves_room_for_the_agents_own_prefix(court, tmp_path, monkeypatch):
    # The fake server's names are too short to reach the real limit.
    monkeypatch.setattr(court_tools, "NAME_CHARS", 45)
    (tmp_path / "notes.txt").write_text("Tea\n")
    court.plays(
        """
        model(prompt)
        [name] = [each["name"] for each in mcp("tools/list")["tools"] if each["name"].startswith("nnn")]
        assert len("mcp__sansheng__" + name) == 45 and "Tea" in court(name)
        shell(WRITE_DOUBLE)
        """,
        mcp={"n" * 30: {"command": command(tmp_path / "notes.txt"), "safe": ["read"], "tools": ["read"]}},
    )
    court.say()
    assert court.edict().report.status == "delivered" and "stands in" not in court.said


def test_it_asks_for_paths_disputes_a_check_and_asks_for_the_network(court):
    court.script(
        plan=lambda request: plan(
            subtask("T1", "double.py", check=CHECK_DOUBLE if "off by one" in request.text else "false")
        )
    )
    court.plays(
        """
        model(prompt)
        if turn == 0:
            shell(WRITE_DOUBLE)
            assert "paths" in court("request_paths", reason="No paths are given")
            court("request_paths", paths=["notes.txt"], reason="For the notes")
        elif turn == 1:
            court("dispute_check", criterion="C-T1", reason="It is off by one")
            sys.stdin.readline()
            stop = "cancelled"
        elif turn == 2:
            court("run", command="echo fetched | tee notes.txt")
        """
    )
    court.say()
    assert court.decide(1).kind == "approval"
    _, paths, check, network = court.prompts
    assert "paths approved" in paths and f"Its check is: {CHECK_DOUBLE}" in check
    assert "The result of your call to run" in network and "fetched" in network
    assert court.edict().report.proof == "proved"
    assert court.delivered() == {"double.py": DOUBLE.encode(), "notes.txt": b"fetched\n"}


def test_calls_sent_together_pass_the_budget_by_one_at_most(court):
    court.script(work=say("Go on.").using(1_000_000, 0))
    court.plays(
        """
        if turn == 0:
            from concurrent.futures import ThreadPoolExecutor
            shell(WRITE_DOUBLE)
            list(ThreadPoolExecutor(8).map(lambda n: model(model="a-name-with-no-price"), range(8)))
        """,
        budget={"edict_usd": 3},
    )
    court.say()
    assert len(court.prompts) == 2 and "budget" in court.edict().holds
    court.decide(1)
    assert court.edict().report.proof == "proved"


def test_a_command_finds_no_key_and_reaches_only_model_calls(court):
    key, home, port = court.model.key, court.settings.home, court.model.url.rpartition(":")[2]
    (home / "config.toml").write_text(f'[model]\napi_key = "{key}"\n')
    court.script(work=in_order(error(400, f"Bad request with key {key}"), say("Go on.")))
    court.plays(
        f"""
        import socket
        found = {{
            "files": shell("env; cat /proc/*/environ /proc/*/cmdline {home}/config.toml; grep -rs sk-ant ~"),
            "echo": model(),
            "direct": socket.socket().connect_ex(("127.0.0.1", {port})),
            "interfaces": [name for _, name in socket.if_nameindex()],
            "statuses": [
                model(path="/v1/files")[0],
                model(path="/v1/messages/batches")[0],
                model(path="/v1/models", method="GET")[0],
                model(path="/v1/chat/completions")[0],
                model(tools=[{{"type": "web_search_20250305", "name": "web_search"}}])[0],
            ],
        }}
        model(json.dumps(found))
        shell(WRITE_DOUBLE)
        """
    )
    court.say(until="inspect")
    _, seen = court.prompts
    found = json.loads(seen)
    assert key not in seen and "ANTHROPIC_API_KEY=sansheng-dummy-key" in found["files"]
    assert found["echo"][0] == 400 and "with key ***" in found["echo"][1]
    assert found["direct"] != 0 and "lo" in found["interfaces"]
    assert found["statuses"] == [404, 404, 404, 404, 400]


def test_the_built_in_ministry_goes_on_from_a_failed_agents_files(court):
    court.script(work=scripts.writes({"notes.txt": "Doubles.\n"}))
    court.plays("shell(WRITE_DOUBLE); sys.exit('Segmentation fault')")
    court.say()
    assert "scripted failed, so the built-in gongbu (code) stands in" in court.said
    assert "exited with code 1" in court.said and "Segmentation fault" in court.said
    assert (court.edict().report.proof, court.delivered()["double.py"]) == ("proved", DOUBLE.encode())
    assert "scripted failed, and the built-in gongbu (code) stood in." in court.edict().remarks


def test_a_model_that_is_down_is_waited_for_and_is_no_fault_of_the_agent(court):
    court.script(work=in_order(error(529, "Overloaded"), error(401), say("Go on.")))
    court.plays("model()[0] == 200 and shell(WRITE_DOUBLE)")
    court.say()
    assert "credentials" in court.edict().holds
    court.decide(1)
    assert court.edict().state is State.DONE and "stands in" not in court.said


def test_a_file_too_large_to_save_is_sent_back_and_an_answer_needs_submit_work(court):
    court.script(plan=plan(subtask("T1", "big.bin", check="true")))
    court.plays(
        """
        model(prompt)
        shell("rm big.bin" if turn else "head -c 2000000 /dev/zero > big.bin")
        court("submit_work", summary="Counted.", answer="42")
        """,
        limits={"file_mb": 1},
    )
    court.say()
    assert "could not be saved" in court.prompts[1] and "big.bin" in court.prompts[1]
    assert (court.edict().subtasks["T1"].answer, court.edict().report.proof) == ("42", "judged")


def test_it_has_the_subtask_back_after_a_second_provider_that_lacks_its_format(court):
    def serve_until(at):
        return lambda engine: engine.change_court(lambda record: record.fallback_until.update(model=at))

    first_try = scripts.turns(scripts.write({"double.py": "def double(n):\n    return 0\n"}), scripts.DONE)
    with FakeChat(scripts.ScriptedCourt(plan=PLAN_DOUBLE, work=first_try)) as second:
        court.plays("model(); shell(WRITE_DOUBLE)", fallback={"name": "spare", **second.settings})
        court.engine(serve_until(time.time() + 600))
        message = court.message("Write a doubling function")
        court.store.transact(lambda tx: Engine(tx, court.settings).receive(message))
        drain(court.store, court.settings, until=lambda: len(second.seen(phase="work")) >= 2)
        assert "the second provider speaks openai-chat" in court.said and "agents.gongbu" not in court.said
        court.engine(serve_until(0))
    assert court.prompts and court.edict().report.proof == "proved"


def test_its_home_goes_when_its_edict_is_deleted(court):
    court.plays("shell(WRITE_DOUBLE)")
    court.say()
    homes = folders.area(court.settings, "coders")
    folders.sweep_coder_homes(court.settings, court.store)
    assert len(list(homes.iterdir())) == 1
    court.engine(lambda engine: engine.delete(court.edict()))
    folders.sweep_coder_homes(court.settings, court.store)
    assert list(homes.iterdir()) == []


def test_an_agent_that_never_stops_calling_runs_out_of_turns(court):
    court.plays("shell(WRITE_DOUBLE)\nwhile not turn: model()\nmodel(prompt)", limits={"turns": 3})
    court.say(until="inspect")
    assert len(court.prompts) == 4 and "You ran out of turns" in court.prompts[-1]


def test_in_a_project_it_has_the_setup_and_is_restarted_for_tools_that_change_the_sandbox(court, tmp_path):
    repo = make_repo(tmp_path / "shop", {"README.md": "A shop.\n"})
    court.script(triage=scripts.edict(project="shop"))
    court.plays(
        """
        model(shell("cat ~/.tool") + prompt)
        if turn == 0:
            shell(WRITE_DOUBLE)
            court("update_dependencies")
        elif turn == 1:
            court("install_packages", packages=["six"])
        """,
        projects={"shop": {"repo": str(repo), "setup": "echo from the setup > ~/.tool"}},
    )
    court.say()
    court.decide(2)
    assert all(prompt.startswith("from the setup") for prompt in court.prompts)
    _, updated, refused = court.prompts
    assert "Your copy was made afresh" in updated and "The emperor refused this" in refused
    assert court.edict().report.proof == "proved"
