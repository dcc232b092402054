"""Reading a change, changing one's mind about it, and merging it, from the chat."""

from threading import Event

import pytest

from pipeline.runtime.merge_watch import MergeWatch
from storage import dockets
from tests.support.household import household
from tests.support.repos import commit, git, make_repo, with_project
from tests.support.scripts import DONE, edict, plan, subtask, turns, write, writes
from tests.support.waiting import until

NEVER = Event()


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"app.py": "one\n"})


@pytest.fixture
def home(store, settings, repo):
    with household(store, with_project(settings, repo)) as home:
        home.script(triage=edict(project="shop"))
        yield home


def test_a_late_amendment_is_a_follow_up_whose_merge_closes_both_offers(home, store, repo):
    owner = home.owner
    owner.say("in shop, greet")
    assert "+# Hello from T1" in owner.wait_for("#1 delivered").text
    first = owner.wait_for_decision()
    assert first.text.startswith("#1 Merge into main?") and "1 file changed" in first.text

    long = "".join(f"line {n}\n" for n in range(100))
    home.script(plan=plan(subtask("T1", "long.txt")), subtasks={"T1": writes({"long.txt": long})})
    owner.ask("/amend 1 and a long list", "follow-up")
    report = owner.wait_for("#2 delivered")
    assert (home.edict(2).follows, home.edict(2).request) == (1, "and a long list")
    second = owner.wait_for_decision()
    assert all(part in second.text for part in ("hello.txt", "2 files changed", "the work of #1"))
    assert "line 1" not in report.text
    owner.press(report, "Show the change")
    assert b"+line 99" in until(lambda: owner.files.get("edict-2.diff"))
    owner.ask("/diff 1", "+# Hello from T1")

    (repo / "app.py").write_text("mine\n")
    owner.press(second, "Merge")
    owner.wait_for("#1 was merged as part of #2")
    assert not dockets.open_decisions(store)
    assert [(repo / name).read_text() for name in ("app.py", "long.txt")] == ["mine\n", long]


def test_an_offer_closes_once_the_owner_has_merged_with_git(home, store, settings, repo):
    watch = MergeWatch(store, with_project(settings, repo))
    home.owner.say("in shop, greet")
    home.owner.wait_for_decision()
    commit(repo, {"newer": "x"})
    git(repo, "switch", "edict/1")
    watch.look()
    assert dockets.open_decisions(store)
    git(repo, "switch", "main")
    git(repo, "merge", "--squash", "edict/1")
    git(repo, "commit", "-m", "Greet")
    until(lambda: watch.look() or not dockets.open_decisions(store))
    home.owner.wait_for("main now holds this work")


def test_an_amended_subtask_resumes_with_its_files_and_those_merged_meanwhile(home, repo):
    owner, begun = home.owner, subtask("T1", "a.txt")
    home.script(plan=plan(begun), subtasks={"T1": turns(write({"a.txt": "half\n"}), DONE.held(NEVER))})
    owner.say("in shop, write a")
    until(lambda: len(home.seen(subtask="T1")) == 2)
    assert "+half" in owner.ask("/diff 1", "The change so far").text

    home.script(plan=plan(subtask("T0", "b.txt"), begun | {"depends_on": ["T0"]}), subtasks={"T1": DONE})
    owner.say("/amend 1 write b first")
    owner.wait_for("#1 delivered")
    assert git(repo, "show", "edict/1:a.txt") == "half"
    assert "Work has begun on T1" in home.seen(phase="plan")[-1].text
    resumed = home.seen(phase="work", subtask="T1")[-1].text
    assert "write b first" in resumed and "A\ta.txt" in resumed and "A\tb.txt" not in resumed
