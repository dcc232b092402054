"""Edicts on a project: from its head to a branch, a patch and the offers."""

import shutil

import pytest

from config.settings import ModelSettings
from pipeline.steps.dispatch import perform
from storage import dockets, steps
from storage.records import tasks
from storage.records.edict import State
from tests.support.code_steps import Job
from tests.support.keys import KEYS
from tests.support.repos import commit, git, make_repo, with_project


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"app.py": "one\n", "tests/test_app.py": "one\n", "old": "old\n"})


@pytest.fixture
def shop(settings, repo):
    return with_project(settings, repo)


def patched(job, repo, tmp_path, how):
    """The tree that the delivered patch makes of the edict's base."""
    [patch] = job.contents(job.integrate().files).values()
    (tmp_path / "patch").write_bytes(patch)
    copy = tmp_path / f"{how[0]}-{job.edict.id}"
    git(tmp_path, "clone", repo, copy)
    git(copy, "checkout", job.edict.head.base)
    git(copy, *how, tmp_path / "patch")
    return git(copy, "write-tree")


def test_the_branch_has_a_commit_for_each_subtask_and_no_attachment_or_removed_secret(
    store, shop, repo, tmp_path, monkeypatch
):
    (tmp_path / "gitconfig").write_text(
        "[diff]\nnoprefix = true\n[color]\nui = always\n[format]\ncoverLetter = true\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    job = Job(store, shop, attachments=[("app.py", b"sent")]).prepare()
    assert job.tree().items() >= {"app.py": b"one\n", ".sansheng/app.py": b"sent"}.items()
    job.work("A", f"echo {KEYS['aws']} > app.py").work("A", "echo two > app.py; rm old")
    job.work("B", "printf '\\0\\1' > 图.bin; echo two > tests/test_app.py; echo 1 > tests/test_new.py")
    job.merge("A").edict.late_files = job.files([("late", b"late")])
    result = job.prepare().merge("B").integrate()
    assert result.changed == ["app.py", "old", "tests/test_app.py", "tests/test_new.py", "图.bin"]
    assert result.tests_touched == ["tests/test_app.py"]
    assert "5 files changed" in result.diffstat

    assert job.publish().branch == "edict/1"
    assert git(repo, "log", "--format=%s: %b", "main..edict/1").split("\n\n")[::2] == [
        "Do B: Did B.",
        "Do A: Did A.",
    ]
    everything = git(repo, "cat-file", "--batch-all-objects", "--batch-check") + git(
        repo, "log", "-p", "--all"
    )
    assert KEYS["aws"] not in everything and ".sansheng" not in everything
    tree = git(repo, "rev-parse", "edict/1^{tree}")
    assert patched(job, repo, tmp_path, ["am"]) == patched(job, repo, tmp_path, ["apply", "--index"]) == tree


@pytest.mark.parametrize("left", ["bundles", "branch", "patch"])
def test_a_follow_up_holds_everything_since_the_base(store, shop, repo, tmp_path, left):
    first = (
        Job(store, shop, attachments=[("spec", b"spec")]).prepare().work("A", "echo two > app.py").merge("A")
    )
    first.integrate()
    first.publish()
    if left != "bundles":
        first.expire()
    if left == "patch":
        shutil.rmtree(shop.home / "projects")
    commit(repo, {"newer": "x"})
    second = Job(store, shop, id=2, follows=1).prepare().work("A", "cp .sansheng/spec docs").merge("A")
    assert second.integrate().changed == ["docs"]
    second.publish()
    assert git(repo, "diff", "--name-only", "main...edict/2").split() == ["app.py", "docs"]
    assert patched(second, repo, tmp_path, ["am"]) == git(repo, "rev-parse", "edict/2^{tree}")
    assert (git(repo, "rev-parse", "edict/2^") == git(repo, "rev-parse", "edict/1")) == (left != "patch")


def test_a_shallow_checkout_with_a_submodule_goes_all_the_way(store, settings, repo, tmp_path):
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git(repo, "commit", "-m", "Add a submodule")
    git(tmp_path, "clone", "--depth=1", repo.as_uri(), "shallow")
    job = Job(store, with_project(settings, tmp_path / "shallow")).prepare().work("A", "echo two > app.py")
    assert job.verify("A").changed == job.merge("A").integrate().changed == ["app.py"]
    commit(tmp_path / "shallow", {"newer": "x"})
    assert job.do(tasks.RunHostAction(offer=job.publish().offers[0])).ok
    assert (tmp_path / "shallow/app.py").read_text() == "two\n"


def test_a_project_that_cannot_start_fails_before_planning(store, settings, tmp_path):
    missing = Job(store, with_project(settings.model_copy(update={"language": "zh"}), tmp_path / "none")).do(
        tasks.Prepare()
    )
    assert (missing.kind, "不存在" in missing.detail) == ("broken", True)


@pytest.fixture
def published(store, settings, repo, tmp_path):
    git(repo, "remote", "add", "origin", tmp_path / "remote.git")
    actions = {"deploy": f"cat app.py >> {tmp_path}/deployed", "unasked": "true"}
    job = Job(store, with_project(settings, repo, actions=actions), actions=["deploy"]).prepare()
    job.work("A", "echo two > app.py").merge("A").publish()
    return job


def test_offers_show_the_commit_and_work_after_the_bundles_expire(published, repo, tmp_path):
    merge, _, deploy = offers = published.edict.publication.offers
    assert [offer.name for offer in offers] == ["merge", "push", "action:deploy"]
    assert all(git(repo, "rev-parse", "edict/1") in offer.command for offer in offers)
    published.expire()
    assert published.do(tasks.RunHostAction(offer=deploy)).ok
    assert (tmp_path / "deployed").read_text() == "two\n"
    [step] = dockets.load(published.store, "e1").steps.values()
    assert step.task.begun

    (repo / "app.py").write_text("mine")
    refusal = published.do(tasks.RunHostAction(offer=merge))
    assert (refusal.ok, "uncommitted changes (app.py)" in refusal.output) == (False, True)
    git(repo, "restore", "app.py")
    assert published.do(tasks.RunHostAction(offer=merge)).ok
    assert (repo / "app.py").read_text() == "two\n"


def test_nothing_runs_twice_or_otherwise_than_shown(published, repo, tmp_path):
    merge, _, deploy = published.edict.publication.offers
    assert "cut off" in published.do(tasks.RunHostAction(offer=deploy, begun=True)).output
    published.settings = with_project(
        published.settings, repo, actions={"deploy": f"touch {tmp_path}/deployed"}
    )
    assert "settings have changed" in published.do(tasks.RunHostAction(offer=deploy)).output
    assert not (tmp_path / "deployed").exists()
    git(repo, "switch", "-c", "other")
    assert "no longer on the branch" in published.do(tasks.RunHostAction(offer=merge)).output
    assert (repo / "app.py").read_text() == "one\n"


def test_a_branch_that_cannot_be_made_is_a_problem_not_a_failure(store, shop, repo):
    git(repo, "branch", "edict")
    publication = Job(store, shop).prepare().work("A", "echo two > app.py").merge("A").publish()
    assert (publication.branch, publication.offers) == (None, [])
    assert "refs/heads/edict" in publication.problem


@pytest.mark.parametrize("in_use", [False, True])
def test_the_branch_of_an_interrupted_publication_is_removed_unless_it_is_in_use(published, repo, in_use):
    published.edict.half_published = [published.edict.head]
    if in_use:
        git(repo, "switch", "edict/1")
    kept = ["edict/1"] if in_use else []
    assert published.do(tasks.Unpublish()).kept == kept
    assert git(repo, "branch", "--list", "--format=%(refname:short)", "edict/*").split() == kept


def test_a_later_publication_takes_the_place_of_an_interrupted_one(published, repo):
    published.edict.half_published = [published.edict.head]
    assert published.work("B", "echo three > app.py").merge("B").publish().branch == "edict/1"
    assert git(repo, "show", "edict/1:app.py") == "three"


def test_a_publication_that_has_lost_its_step_makes_no_branch(store, shop, repo):
    attempt = Job(store, shop).prepare().work("A", "echo two > app.py").merge("A").run(tasks.Publish())
    store.transact(lambda tx: steps.drop(tx, attempt.queued.id))
    with pytest.raises(steps.Fenced):
        perform(attempt)
    assert not git(repo, "branch", "--list", "edict/*")


@pytest.mark.parametrize("lines", [1, 100])
def test_a_diff_masks_keys_that_come_go_or_stand_nearby_and_outlasts_the_bundles(store, shop, repo, lines):
    ours = "the-courts-own-secret"
    shop = shop.model_copy(update={"model": ModelSettings(api_key=ours)})
    commit(repo, {"app.py": f"{KEYS['aws']}\n{ours}\n", "signing": KEYS["pem"] + "\n"})
    job = Job(store, shop).prepare().work("A", f"rm signing; seq {lines} >> app.py")

    def shown():
        outcome = job.do(tasks.Gather(as_diff=True))
        assert bool(outcome.file) == (lines > 1)
        return job.contents([outcome.file])["edict-1.diff"].decode() if outcome.file else outcome.text

    unmerged = shown()
    assert f"\n+{lines}\n" in unmerged and "--- a/signing" in unmerged
    assert not any(secret in unmerged for secret in (KEYS["aws"], ours, *KEYS["pem"].split("\n")[1:3]))
    job.merge("A").integrate()
    job.edict.state = State.DONE
    job.expire()
    assert shown() == unmerged


def test_a_resumed_subtask_gets_late_files_and_hears_of_a_conflict(store, shop):
    job = Job(store, shop).prepare().work("A", "echo mine > app.py").work("B", "echo theirs > app.py")
    job.merge("B").edict.late_files = job.files([("spec", b"late")])
    outcome = job.prepare().do(tasks.CatchUp(subtask="A"))
    assert (outcome.head, outcome.conflicts) == (job.edict.head, ["app.py"])
    job.edict.subtasks["A"].start, job.edict.subtasks["A"].work = outcome.head, outcome.work
    job.work("A", "grep -q mine app.py && cp .sansheng/spec app.py")
    assert job.verify("A").changed == ["app.py"]
