"""What a tap does on the host: merging, pushing and actions."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from config.settings import Limits, ModelSettings, Settings
from pipeline.projects import ProjectError, host_actions
from pipeline.projects.host_actions import Action, Merger, Push
from pipeline.projects.mirror import Mirror
from tests.support.repos import commit, git, make_repo, with_project
from tests.support.waiting import until

KEY = "dummy-model-key"


@pytest.fixture(autouse=True)
def bare_host(tmp_path, monkeypatch):
    """A host with no git identity, and no `gh` but the one that a test puts in `bin`."""
    (tmp_path / "bin").mkdir()
    for program in ("git", "sh", "cat", "sleep", "seq", "env"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "the shop", {"app.py": "one\n", "notes": "one\n", ".gitignore": "local.*\n"})


@pytest.fixture
def work(repo, tmp_path):
    """Makes a commit that only the mirror has."""

    def make(files, source=repo, **options):
        settings = Settings(
            home=tmp_path / "home",
            model=ModelSettings(api_key=KEY),
            limits=Limits(**options.pop("limits", {})),
        )
        mirror = Mirror(with_project(settings, source, **options), "shop")
        with mirror.checked_out(mirror.head()) as folder:
            made = commit(folder, files)
            host_actions.copy(mirror, folder, mirror.path, made)
        return mirror, made

    return make


def merger(mirror, made):
    return Merger.plan(mirror, host_actions.publish(mirror, 7, made), made, mirror.resolve("base"))


def state(repo):
    files = {path.name: path.read_bytes() for path in repo.iterdir() if path.is_file()}
    return files, git(repo, "rev-parse", "HEAD"), git(repo, "status")


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_publishing_adds_a_branch_and_touches_nothing_else(repo, work):
    mirror, made = work({"app.py": "two\n"})
    (repo / "notes").write_text("mine\n")
    before = state(repo)
    assert [host_actions.publish(mirror, 7, made) for _ in range(2)] == ["edict/7", "edict/7"]
    assert git(repo, "rev-parse", "edict/7") == made
    assert state(repo) == before


def test_someone_elses_branch_is_left_alone(repo, work):
    git(repo, "branch", "edict/7")
    mirror, made = work({"app.py": "two\n"})
    branch = host_actions.publish(mirror, 7, made)
    assert git(repo, "rev-parse", branch, "edict/7").split() == [made, git(repo, "rev-parse", "main")]


def test_merge_fast_forwards_and_keeps_untracked_files(repo, work):
    deed = merger(*work({"app.py": "two\n"}))
    (repo / "scratch").write_text("mine")
    assert deed.run().startswith("Merged edict/7 into main")
    assert git(repo, "rev-parse", "HEAD") == deed.commit
    assert [(repo / name).read_text() for name in ("app.py", "scratch")] == ["two\n", "mine"]
    assert deed.run() == "main already holds edict/7."


def test_merges_that_are_tapped_together_all_land(repo, work):
    made = [work({name: "new\n"}) for name in "abc"]
    mergers = [merger(*each) for each in made]
    with ThreadPoolExecutor() as pool:
        assert all(said.startswith("Merged") for said in pool.map(Merger.run, mergers))
    assert [(repo / name).read_text() for name in "abc"] == ["new\n"] * 3


def test_merge_joins_newer_commits_with_no_identity_and_runs_no_hook(repo, work, tmp_path):
    deed = merger(*work({"app.py": "two\n"}))
    newer = commit(repo, {"notes": "two\n"})
    script(repo / ".git/hooks/post-merge", f"echo > {tmp_path}/ran")
    deed.run()
    assert git(repo, "rev-parse", "HEAD^1", "HEAD^2").split() == [newer, deed.commit]
    assert [(repo / name).read_text() for name in ("app.py", "notes")] == ["two\n", "two\n"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("diverged", [False, True])
def test_merge_leaves_uncommitted_changes_to_other_files_as_they_are(repo, work, diverged):
    deed = merger(*work({"app.py": "two\n"}))
    if diverged:
        commit(repo, {"newer": "x"})
    (repo / "notes").write_text("staged\n")
    git(repo, "add", "notes")
    (repo / "notes").write_text("edited\n")
    (repo / ".gitignore").unlink()
    before = git(repo, "diff"), git(repo, "diff", "--cached")
    assert deed.run().startswith("Merged")
    assert (repo / "app.py").read_text() == "two\n"
    assert (git(repo, "diff"), git(repo, "diff", "--cached")) == before


@pytest.mark.parametrize(
    ("meanwhile", "reason"),
    [
        (lambda repo: (repo / "app.py").write_text("mine\n"), r"uncommitted changes \(app.py\)"),
        (lambda repo: git(repo, "rm", "app.py"), r"uncommitted changes \(app.py\)"),
        (lambda repo: commit(repo, {"app.py": "three\n"}), "conflicts with main in app.py"),
        (lambda repo: (repo / "new.py").write_text("mine\n"), "new.py"),
        (lambda repo: (repo / "local.env").write_text("mine\n"), "local.env"),
        (lambda repo: git(repo, "switch", "--detach"), "is not on main"),
    ],
    ids=["edited", "staged", "conflict", "untracked in the way", "ignored in the way", "off the branch"],
)
def test_a_refused_merge_says_why_and_changes_nothing(repo, work, meanwhile, reason):
    deed = merger(*work({"app.py": "two\n", "new.py": "new\n", ".gitignore": "", "local.env": "ours\n"}))
    meanwhile(repo)
    before = state(repo)
    with pytest.raises(ProjectError, match=reason):
        deed.run()
    assert state(repo) == before


@pytest.fixture
def remote(repo, tmp_path):
    git(tmp_path, "clone", "--bare", repo, "remote.git")
    return tmp_path / "remote.git"


def test_there_is_no_push_without_a_remote_and_no_merge_without_a_checkout(work, remote):
    assert Push.plan(*work({"a": "a"})[:1], "edict/7", "0" * 40, "Title") is None
    assert merger(*work({"a": "a"}, remote)) is None
    assert merger(*work({"a": "a"}, remote.as_uri())) is None


def test_a_checkout_pushes_to_its_remote(repo, remote, work):
    git(repo, "remote", "add", "origin", remote)
    mirror, made = work({"a": "a"})
    push = Push.plan(mirror, host_actions.publish(mirror, 7, made), made, "Title")
    assert push.command == f"git push origin {made}:refs/heads/edict/7"
    assert push.run().text == f"Pushed edict/7 to {remote}."
    assert git(remote, "rev-parse", "edict/7") == made


def test_gh_opens_a_pull_request_whose_title_stays_text(remote, work, tmp_path):
    script(tmp_path / "bin/gh", f'printf "%s\\n" "$@" > {tmp_path}/gh; echo https://git.test/pull/1')
    mirror, made = work({"a": "a"}, remote.as_uri())
    push = Push.plan(mirror, host_actions.publish(mirror, 7, made), made, "Fix $(it) 'now'")
    assert "gh pr create" in push.command
    assert push.run().text.endswith("Pull request: https://git.test/pull/1")
    assert "--head\nedict/7\n--title\nFix $(it) 'now'\n" in (tmp_path / "gh").read_text()
    assert git(remote, "rev-parse", "edict/7") == made

    script(tmp_path / "bin/gh", "echo 'Run gh auth login' >&2; exit 4")
    assert push.run().text.endswith("No pull request was opened: Run gh auth login")


def test_a_push_never_moves_another_branch_of_that_name(remote, work):
    git(remote, "branch", "edict/7", "main")
    mirror, made = work({"a": "a"}, remote.as_uri())
    with pytest.raises(ProjectError, match="already has a different edict/7"):
        Push.plan(mirror, "edict/7", made, "Title").run()
    assert git(remote, "rev-parse", "edict/7") != made


def action(work, command, **options):
    mirror, made = work({"app.py": "two\n"}, actions={"deploy": command}, **options)
    return Action(mirror, "deploy", made)


def test_an_action_runs_on_the_commit_shown_and_sees_no_secret_of_ours(repo, work, tmp_path, monkeypatch):
    for name, value in {"SANSHENG_TELEGRAM__TOKEN": "t", "COPY": KEY, "DEPLOY_TARGET": "staging"}.items():
        monkeypatch.setenv(name, value)
    deed = action(work, f"env > {tmp_path}/env; cat app.py; git rev-parse HEAD; echo {KEY} >&2")
    commit(repo, {"app.py": "three\n"})
    assert deed.commit in deed.command
    assert deed.run().splitlines()[1:] == ["two", deed.commit, "[redacted]"]
    seen = (tmp_path / "env").read_text()
    assert "DEPLOY_TARGET=staging" in seen and "SANSHENG_" not in seen and KEY not in seen


def test_an_actions_origin_is_the_project_where_its_lfs_files_are(repo, work):
    assert action(work, "git remote get-url origin").run().endswith(f"\n{repo}")


def test_a_failed_action_gives_its_code_and_the_end_of_its_output(work):
    with pytest.raises(ProjectError, match=r"(?s)exit code 3.*….*100000$") as raised:
        action(work, "seq 100000; exit 3").run()
    assert len(str(raised.value)) < 3000


def test_an_action_is_stopped_at_the_time_limit(work):
    with pytest.raises(ProjectError, match=r"limits\.command_s"):
        action(work, "sleep 100", limits={"command_s": 0.1}).run()


def test_a_stop_kills_an_action_and_its_children(work, tmp_path):
    deed, pid = action(work, f"sleep 100 & echo $! > {tmp_path}/pid; wait"), tmp_path / "pid"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(deed.run)
        child = psutil.Process(int(until(lambda: pid.exists() and pid.read_text())))
        deed.mirror.host.stop.set()
        assert isinstance(running.exception(60), ProjectError)

    def ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(ended)
