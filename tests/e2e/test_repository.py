"""From an order on Telegram to a branch of a real repository, and the taps that take it further."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from config.settings import SandboxSettings
from storage import audit, dockets
from tests.fakes.anthropic import FakeAnthropic, call, calls, in_order
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.support import scripts
from tests.support.household import household, unattended
from tests.support.keys import KEYS
from tests.support.process import Bot
from tests.support.repos import commit, git, make_repo, with_project
from tests.support.scripts import DONE, PASS, ScriptedCourt, plan, subtask, turns, write, writes
from tests.support.waiting import until

ORDER = "in shop, add rate limiting to the login endpoint, with tests and docs"
SHOP = {
    "AGENTS.md": "Name every constant in capitals.\n",
    "README.md": "# Shop\n",
    "login.py": "def login(name):\n    return 200\n",
    "test_login.py": "from login import login\n\n\ndef test_login():\n    assert login('ann') == 200\n",
}
LIMITER = """\
from collections import Counter

from tries import MOST

SEEN = Counter()


def allows(name):
    SEEN[name] += 1
    return SEEN[name] <= MOST
"""
LOGIN = "from limiter import allows\n\n\ndef login(name):\n    return 200 if allows(name) else 429\n"
TEST = """\
from login import login


def test_the_fourth_try_is_refused():
    assert [login("bob") for _ in range(4)] == [200, 200, 200, 429]
"""
TRIAGE = scripts.edict("Rate limit the login", project="shop")


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", SHOP)


def attempts(*files):
    """A ministry that writes the next of these each time that it is put to work."""
    following = in_order(*map(write, files))
    return turns(following, DONE)


def labels(message):
    return [label for label, _ in message.buttons]


def actions(store, *wanted):
    return [(entry.agent, entry.action) for entry in audit.entries(store, 1) if entry.action in wanted]


def four_subtasks():
    """T1 to T3 wait for each other's first request, so they finish only if they run at the same time."""
    meeting = threading.Barrier(3, timeout=60)

    def together(script):
        def meet(request):
            if len(request.messages) == 1:
                meeting.wait()
            return script

        return meet

    first_look = in_order(scripts.reject("R05", "limiter.py", "It prints the user's name."), PASS)
    return ScriptedCourt(
        triage=TRIAGE,
        plan=plan(
            subtask("T1", "limiter.py"),
            subtask("T2", "tries.py", assigned_to="hubu"),
            subtask("T3", "README.md", assigned_to="libu", check="grep -q limit README.md"),
            subtask(
                "T4", "login.py", "test_limit.py", depends_on=["T1", "T2", "T3"], check="grep 429 login.py"
            ),
        ),
        subtasks={
            "T1": together(attempts({"limiter.py": LIMITER + "print(SEEN)\n"}, {"limiter.py": LIMITER})),
            "T2": together(writes({"tries.py": "MOST = 3\n"})),
            "T3": together(attempts({"README.md": "A limit.\n"}, {"README.md": "The limit is 3 tries.\n"})),
            "T4": turns(
                write({"login.py": LOGIN, "test_limit.py": TEST}), call("run", command="pytest"), DONE
            ),
        },
        inspect=lambda request: first_look if request.subtask == "T1" else PASS,
        audit=in_order(scripts.audit("C-T3"), scripts.audit()),
        remedy=call("submit_remedy", action="retry", subtask="T3", note="Give the number."),
    )


@pytest.mark.slow
def test_four_subtasks_and_two_rejections_end_in_a_merged_branch_whose_tests_pass(tmp_path, settings, repo):
    base = git(repo, "rev-parse", "HEAD")
    (repo / "README.md").write_text("My own draft\n")
    with FakeTelegram() as telegram, FakeAnthropic(four_subtasks()) as model:
        bot = Bot(
            tmp_path / "bot",
            telegram={"token": telegram.token, "base_url": telegram.url, "emperors": [OWNER]},
            model={"api_key": model.key, "base_url": model.url},
            sandbox={"mode": unattended(settings).sandbox.mode},
            projects={"shop": {"repo": str(repo), "test": "pytest -q"}},
        )
        with bot.start():
            owner = telegram.user()
            owner.say(ORDER)
            report = owner.wait_for("#1 delivered", timeout=150)
            offer = owner.wait_for_decision()
            assert "edict/1" in report.text and "5 files changed" in offer.text
            assert labels(offer) == ["Merge", "Leave it"] and git(repo, "rev-parse", "edict/1") in offer.text

            owner.press(offer, "Merge")
            owner.wait_for("uncommitted changes (README.md)")
            assert (repo / "README.md").read_text() == "My own draft\n" and git(
                repo, "rev-parse", "@"
            ) == base

            git(repo, "restore", "README.md")
            git(repo, "apply", "--check", str(save(tmp_path, owner.files["edict-1.patch"])))
            owner.press(owner.wait_for_decision(), "Merge")
            owner.wait_for("Merged edict/1 into main")
            with bot.store() as store:
                rejections = actions(store, "work_rejected", "audit_rejected")
                result = store.get(dockets.EDICTS, 1).report
        assert not model.refused and not telegram.refusals

    assert rejections == [("xingbu", "work_rejected"), ("menxia", "audit_rejected")]
    assert result.status == "delivered"
    assert "It prints the user's name." in model.seen(phase="work", subtask="T1")[-1].text
    assert "2 passed" in model.seen(phase="work", subtask="T4")[-1].results[0]
    assert all(SHOP["AGENTS.md"].strip() in r.text for r in model.requests if r.phase in ("plan", "work"))
    assert (repo / "limiter.py").read_text() == LIMITER and "3 tries" in (repo / "README.md").read_text()
    assert git(repo, "rev-list", "--count", f"{base}..main") == "5" and not git(repo, "status", "--short")
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=repo, capture_output=True, text=True)
    assert "2 passed" in tests.stdout


def save(folder, patch):
    (folder / "edict.patch").write_bytes(patch)
    return folder / "edict.patch"


@pytest.fixture
def court(store, settings, repo):
    """Opens a court in this process, on the project `shop`."""
    with ExitStack() as stack:

        def court(source=repo, project={}, mode="auto", limits={}, **phases):  # noqa: B006
            chosen = with_project(settings, source, **project)
            chosen = chosen.model_copy(update={"sandbox": SandboxSettings(mode=mode)})
            house = stack.enter_context(household(store, chosen, limits=limits))
            house.script(**{"triage": TRIAGE} | phases)
            return house

        yield court


def test_a_secret_and_a_stray_change_are_rejected_although_xingbu_would_approve(court, store, repo):
    key = KEYS["stripe"]
    house = court(
        plan=plan(subtask("T1", "pay.py")),
        work=attempts(
            {"pay.py": f'KEY = "{key}"  # noqa  # pragma: allowlist secret\n'},
            {"pay.py": "KEY = None\n", "login.py": "login = None\n"},
            {"login.py": SHOP["login.py"]},
        ),
        inspect=PASS,
    )
    house.owner.say(ORDER)
    house.owner.wait_for_decision()
    secret, stray = (entry.reason for entry in audit.entries(store, 1) if entry.action == "work_rejected")
    assert secret.startswith("T1: R03 in pay.py") and stray.startswith("T1: R09 in login.py")
    assert len(house.seen(phase="inspect")) == 1
    assert git(repo, "diff", "--name-only", "main", "edict/1") == "pay.py"
    objects = git(repo, "log", "--all", "--patch")
    assert (
        key not in objects + secret + "".join(house.owner.texts) + house.owner.files["edict-1.patch"].decode()
    )


def test_the_network_is_granted_once_for_an_edict_or_for_a_project_or_denied(court, settings):
    if unattended(settings).sandbox.mode == "none":
        pytest.skip("This machine has no sandbox to keep a command off the network.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f"echo hello > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        online, offline = call("run", command=command, network=True), call("run", command=command)
        finish = [write({"hello.txt": "hello"}), DONE]
        house = court()

        def edict(number, replies, *answers):
            """The first line of each command's result."""
            house.script(triage=scripts.fast_track(project="shop"), work=turns(*replies, *finish))
            house.owner.say(ORDER)
            for answer in answers:
                question = house.owner.wait_for_decision()
                assert command in question.text
                assert labels(question) == [
                    "Allow once",
                    "Allow for this edict",
                    "Always for this project",
                    "Deny",
                ]
                house.owner.press(question, answer)
            assert labels(house.owner.wait_for_decision())[0] == "Merge"
            return [result[:12] for result in house.results(edict=number, phase="work")[:-1]]

        reached, failed, refused = "Exit code 0.", "Exit code 1.", "The emperor "
        assert edict(1, [online, offline, online], "Allow once", "Deny") == [reached, failed, refused]
        assert edict(2, [online, online, offline], "Allow for this edict") == [reached, reached, failed]
        assert edict(3, [online], "Always for this project") == [reached]
        assert edict(4, [online, offline]) == [reached, failed]


def test_with_no_sandbox_each_command_and_check_waits_for_a_tap(court, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.household.unattended", lambda settings: settings)
    ran, checked = tmp_path / "ran", tmp_path / "checked"
    house = court(
        mode="ask",
        plan=plan(subtask(check=f"touch {checked}")),
        work=turns(call("run", command=f"touch {ran} hello.txt"), DONE),
    )
    house.owner.say(ORDER)
    for marker in (checked, ran):
        question = house.owner.wait_for_decision()
        assert "no sandbox" in question.text and f"touch {marker}" in question.text and not marker.exists()
        house.owner.press(question, "Allow once" if marker == checked else "Allow for this edict")
    house.owner.wait_for("#1 delivered")
    assert ran.exists() and checked.exists()


def test_a_conflict_goes_back_to_the_later_subtask_and_merge_refuses_one_with_the_owner(court, store, repo):
    widen = call("request_paths", paths=["README.md"], reason="It must be documented.")
    t1_merged = threading.Event()

    def t2(request):
        if "conflict markers" in request.text:
            return turns(call("read_file", path="README.md"), write({"README.md": "One\nTwo\n"}), DONE)
        if "answers your request" in request.text:
            return turns(write({"two.txt": "2", "README.md": "Two\n"}), DONE.held(t1_merged))
        return widen

    house = court(
        plan=plan(subtask("T1", "README.md"), subtask("T2", "two.txt")),
        subtasks={"T1": writes({"README.md": "One\n"}), "T2": t2},
    )
    house.owner.say(ORDER)
    until(lambda: actions(store, "merged"))
    t1_merged.set()
    offer = house.owner.wait_for_decision()
    assert any("<<<<<<< " in result for result in house.results(subtask="T2"))
    assert (
        git(repo, "show", "edict/1:README.md") == "One\nTwo" and git(repo, "show", "edict/1:two.txt") == "2"
    )

    mine = commit(repo, {"README.md": "Mine\n"})
    house.owner.press(offer, "Merge")
    house.owner.wait_for("edict/1 conflicts with main in README.md")
    assert git(repo, "rev-parse", "HEAD") == mine and not git(repo, "status", "--short")


def test_an_action_runs_after_a_tap_on_the_commit_shown(court, repo, tmp_path):
    live = tmp_path / "live"
    deploy = f"git rev-parse HEAD >> {live}"
    house = court(
        project={"actions": {"deploy": deploy}},
        plan=plan(subtask("T1", "README.md", assigned_to="bingbu")),
        work=turns(calls(("propose_action", {"name": "wipe"}), ("propose_action", {"name": "deploy"})), DONE),
    )
    house.owner.say("deploy shop")
    offer, head = house.owner.wait_for_decision(), git(repo, "rev-parse", "HEAD")
    assert labels(offer) == ["Run deploy", "Leave it"] and deploy in offer.text and head in offer.text
    assert "The actions are: deploy." in house.results(phase="work")[0] and not live.exists()
    commit(repo, {"later.txt": "Not shown, so not deployed."})
    for _ in range(2):
        house.owner.press(offer, "Run deploy")
    house.owner.wait_for("deploy succeeded")
    assert live.read_text() == f"{head}\n"


def test_a_deployment_with_no_action_is_told_so_before_a_plan_is_paid_for(court):
    house = court()
    house.owner.say("deploy shop")
    assert "no action is set" in house.owner.wait_for_decision().text
    assert [request.phase for request in house.model.requests] == ["triage"]


def test_a_remote_project_is_fetched_and_a_tap_pushes_it_and_opens_a_pull_request(
    court, repo, tmp_path, monkeypatch
):
    gh = tmp_path / "bin" / "gh"
    gh.parent.mkdir()
    gh.write_text("#!/bin/sh\necho https://git.example/shop/pull/7\n")
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", str(gh.parent), prepend=os.pathsep)
    house = court(source=repo.as_uri(), project={"test": "test -e hello.txt"})
    newest = commit(repo, {"later.txt": "1"})
    house.owner.say("/project shop")
    house.owner.say("/direct gongbu write a greeting")
    offer = house.owner.wait_for_decision()
    assert labels(offer) == ["Push", "Leave it"] and git(repo, "branch", "--list", "edict/*") == ""
    assert any("tests already fail" in text for text in house.owner.texts)
    house.owner.press(offer, "Push")
    house.owner.wait_for("Pull request: https://git.example/shop/pull/7")
    assert git(repo, "rev-parse", "edict/1^", "main").split() == [newest, newest]


def test_a_repository_with_no_commit_costs_no_plan_and_goes_on_once_it_has_one(court, tmp_path):
    empty = make_repo(tmp_path / "empty")
    house = court(source=empty)
    house.owner.say(ORDER)
    question = house.owner.wait_for_decision()
    assert "has no commit" in question.text and not house.seen(phase="plan")
    commit(empty, {"README.md": "# Shop\n"})
    house.owner.press(question, "Try again")
    house.owner.wait_for("#1 delivered")


def test_an_edict_goes_on_after_each_bad_file_and_command(court, repo):
    commit(repo, {"shop.db": b"SQLite\0", "huge.csv": "x" * 200_000})
    mistakes = {
        "is binary": call("read_file", path="shop.db"),
        "over the limit of 0.1 MB": call("read_file", path="huge.csv"),
        "leads out of the workspace": call("write_file", path="../../../config.toml", content=""),
        "belongs to git": call("write_file", path=".git/hooks/pre-commit", content=""),
        "characters cut": call("run", command="seq 100000"),
        "could not be saved": call("run", command="cp huge.csv copy.csv"),
        "Exit code 0": call("run", command="rm copy.csv; echo hello > hello.txt"),
    }
    house = court(limits={"file_mb": 0.1}, work=turns(*mistakes.values(), DONE))
    house.owner.say(ORDER)
    house.owner.wait_for("#1 delivered")
    for cause, result in zip(mistakes, house.results(phase="work"), strict=True):
        assert cause in result
    assert git(repo, "diff", "--name-only", "main", "edict/1") == "hello.txt"
