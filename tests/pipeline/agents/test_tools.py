"""The tools that read, edit and run, as a model meets them."""

import pytest

from config.settings import Limits, SandboxSettings
from pipeline.agents.tools import trial
from pipeline.proof.runs import CheckRunner
from pipeline.rules.authority import RIGHTS, may_use
from pipeline.sandbox.registry import choose
from tests.fakes.anthropic import call, calls, in_order, say
from tests.support import scripts
from tests.support.repos import git, make_repo, with_project
from tests.support.scripts import DONE, plan, subtask, turns, write

HELLO = write({"hello.txt": "hello\n"})
GATES = call("run_gates")
needs_sandbox = pytest.mark.skipif(not choose("auto").confines, reason="This host has no sandbox.")


def run(command, **more):
    return call("run", command=command, **more)


def edit(*pairs, **more):
    return call("edit_file", path="hello.txt", edits=[{"old": old, "new": new} for old, new in pairs], **more)


def on_project(harness, repo, **options):
    harness.settings = with_project(harness.settings, repo, **options)
    harness.model.script.phases["triage"] = scripts.edict(project="shop")


@needs_sandbox
def test_the_court_tries_commands_on_its_steps_files_and_nothing_is_kept(harness):
    meddle = run("cat hello.txt; echo spoilt > hello.txt; touch extra", network=True)
    read = call("read_file", path="hello.txt")
    harness.script(
        plan=turns(run("ls | wc -l; touch early"), plan()),
        work=turns(HELLO, DONE),
        inspect=turns(meddle, read, scripts.PASS),
        audit=turns(meddle, read, scripts.audit()),
    )
    harness.say()
    assert "\n0\n" in harness.results(phase="plan")[0]
    for phase in ("inspect", "audit"):
        ran, seen = harness.results(phase=phase)[-2:]
        assert ran.startswith("Exit code 0.") and "\nhello\n" in ran and "1│hello" in seen
    [offered] = [tool for tool in harness.seen(phase="audit")[0].body["tools"] if tool["name"] == "run"]
    assert list(offered["input_schema"]["properties"]) == ["command"]
    assert harness.delivered() == {"hello.txt": b"hello\n"}


@pytest.mark.parametrize("mode", ["ask", "none"])
def test_with_no_sandbox_the_court_gets_no_commands(harness, mode):
    harness.configure(sandbox=SandboxSettings(mode=mode))
    harness.say(until="work")
    assert harness.seen(phase="review")
    assert {request.phase for request in harness.model.requests if "run" in request.tools} <= {"work"}


def test_nobody_runs_commands_outside_an_edict_and_no_grant_adds_a_reviewer(harness):
    harness.script(triage=call("look_into", question="Is it so?"), answer=say("Yes."))
    harness.say()
    assert harness.seen(phase="answer")
    assert not any("run" in request.tools for request in harness.model.requests)
    allowed = {agent for agent in RIGHTS if may_use(agent, trial.run.right, granted=True)}
    assert allowed == {"zhongshu", "menxia", "xingbu"}


def test_lines_are_numbered_and_several_edits_are_made_together_or_not_at_all(harness):
    harness.script(
        work=turns(
            write({"hello.txt": "one\ntwo\nthree\n"}),
            call("read_file", path="hello.txt", start=2, lines=1),
            edit(("one", "1"), ("four", "4")),
            edit(("2│two", "2")),
            call("edit_file", path="hello.txt", old="two", new="2│deux"),
            call("edit_file", path="hello.txt", old="two"),
            edit(("one", "1"), old="two", new="2"),
            edit(("one", "uno"), ("uno\ntwo", "uno\ndos")),
            call("edit_file", path="hello.txt", old="three\n", new=""),
            DONE,
        )
    )
    harness.say()
    _, read, missing, quoted, pasted, no_new, both, *_ = harness.results(phase="work")
    assert "\n2│two\n" in read and "one" not in read and "three" not in read
    assert "Edit 2 of 2 failed" in missing and "not in hello.txt" in missing
    assert "Line numbers" in quoted and "Line numbers" in pasted
    assert "Give either" in no_new and "Give either" in both
    assert harness.delivered() == {"hello.txt": b"uno\ndos\n"}


def test_a_command_takes_a_time_limit_up_to_the_owners_and_may_stay_in_the_background(harness):
    harness.configure(limits=Limits(command_s=1))
    harness.script(
        work=turns(
            run("echo $$ > $TMPDIR/pid; exec sleep 60", background=True),
            run("sleep 60", timeout_s=0.1),
            run("sleep 60", timeout_s=50),
            run("true", timeout_s=-1),
            run("sleep 60", background=True, network=True),
            run("kill -0 $(cat $TMPDIR/pid) && echo hello > hello.txt"),
            DONE,
        )
    )
    harness.say(until="inspect")
    started, short, capped, negative, online, alive = harness.results(phase="work")
    assert started.startswith("Started.") and alive == "Exit code 0."
    assert "more than 0.1 s" in short and "more than 1 s" in capped and "timeout_s" in negative
    assert "cannot stay in the background" in online


def test_lost_writes_are_disclosed_unless_deleted_or_kept_even_after_a_pause(harness, tmp_path):
    repo = make_repo(tmp_path / "shop", {".gitignore": "*.local\n"})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git(repo, "commit", "-m", "Add a submodule")
    harness.script(
        plan=plan(subtask("T1", "hello.txt", ".gitignore", "*.local")),
        work=in_order(
            write(dict.fromkeys(["hello.txt", "a.local", "deleted.local", "kept.local", ".cache/b"], "x")),
            run("rm deleted.local; touch built.local; echo x > vendor/fix.py"),
            call("request_paths", paths=["notes.txt"], reason="It needs notes"),
            write({".gitignore": "*.local\n!kept.local\n", "kept.local": "x"}),
            DONE,
        ),
    )
    on_project(harness, repo)
    harness.say()
    assert "vendor/fix.py will not be kept" in "".join(harness.results(phase="work"))
    assert harness.edict().subtasks["T1"].lost == [".cache/b", "a.local", "vendor/fix.py"]
    assert "vendor/fix.py" in harness.edict().report.model_dump_json()


def test_run_gates_names_each_fault_and_what_it_passes_is_not_run_again(harness, tmp_path, monkeypatch):
    commands, execute = [], CheckRunner._execute

    def counted(self, check, *rest):
        commands.append(check.command)
        return execute(self, check, *rest)

    def submit(request):
        commands.append("submitted")
        return DONE

    monkeypatch.setattr(CheckRunner, "_execute", counted)
    check = "python -c 'import shop; assert shop.tax() == 2'"
    test = "import shop\n\ndef test_price():\n    assert shop.price() == 5\n"
    repo = make_repo(tmp_path / "shop", {"shop.py": "def price():\n    return 5\n", "test_shop.py": test})
    right = {"path": "shop.py", "content": "def price():\n    return 5\n\ndef tax():\n    return 2\n"}
    harness.script(
        plan=plan(subtask("T1", "shop.py", check=check)),
        work=turns(
            write({"shop.py": "def price():\n    return 6\n", "stray.txt": "x"}),
            GATES,
            calls(("write_file", right), ("run", {"command": "rm stray.txt"})),
            GATES,
            submit,
        ),
    )
    on_project(harness, repo, test="pytest -q")
    harness.say(until="inspect")
    _, _, wrong, _, _, passed = harness.results(phase="work")
    assert wrong.startswith("This would be sent back")
    assert all(fault in wrong for fault in ("no attribute 'tax'", "test_shop.py::test_price", "stray.txt"))
    assert passed == "Every gate passes."
    assert {check, "pytest -q"} <= set(commands) and commands[-1] == "submitted"
    assert harness.edict().subtasks["T1"].verification.changed == ["shop.py"]
