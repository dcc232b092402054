import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from config.settings import Settings
from config.words import words_for
from pipeline import projects
from pipeline.projects import ProjectError
from pipeline.runtime.hosts import has_project
from tests.support.repos import commit, git, make_repo, with_project


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path / "home")


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "我的 代码" / "shop", {"app.py": "one\n"})


def test_a_path_with_a_tilde_spaces_and_chinese_gives_its_committed_head(
    settings, repo, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    (repo / "app.py").write_text("uncommitted\n")
    settings = with_project(settings, "~/我的 代码/shop")
    head = projects.head(settings, "shop")
    assert head == git(repo, "rev-parse", "HEAD")
    assert git(projects.repository(settings, "shop", head), "show", f"{head}:app.py") == "one"
    assert projects.check(settings, "shop") is None


def test_a_url_is_fetched_each_time_and_old_commits_stay(settings, repo):
    settings = with_project(settings, repo.as_uri())
    first = projects.head(settings, "shop")
    git(repo, "commit", "--amend", "-m", "Rewritten")
    assert projects.head(settings, "shop") == git(repo, "rev-parse", "HEAD") != first
    shutil.rmtree(repo)
    assert git(projects.repository(settings, "shop", first), "cat-file", "-t", first) == "commit"


def test_the_branch_setting_chooses_the_head_and_other_branches_stay_out(settings, repo):
    main = git(repo, "rev-parse", "HEAD")
    git(repo, "switch", "-c", "private")
    private = commit(repo, {"diary": "x"})
    settings = with_project(settings, repo, branch="main")
    assert projects.head(settings, "shop") == main
    mirror = projects.repository(settings, "shop", main)
    assert private not in git(mirror, "cat-file", "--batch-all-objects", "--batch-check")


def test_a_host_fetches_a_commit_that_it_lacks_even_off_the_branch(settings, repo):
    git(repo, "switch", "-c", "side")
    side = commit(repo, {"b": "b"})
    git(repo, "switch", "main")
    settings = with_project(settings, repo)
    assert git(projects.repository(settings, "shop", side), "show", f"{side}:b") == "b"
    with pytest.raises(ProjectError, match="no longer has the commit"):
        projects.repository(settings, "shop", "1" * 40)


@pytest.mark.parametrize("path", ["~no-such-user/shop", "/" + "x" * 300])
def test_a_path_that_cannot_be_looked_up_is_a_missing_folder(settings, repo, path):
    assert not has_project(with_project(settings, path), "shop")
    assert "projects.shop.repo" in projects.check(with_project(settings, path), "shop")
    assert "projects.shop.read_only" in projects.check(with_project(settings, repo, read_only=[path]), "shop")


def test_a_lock_left_by_a_killed_fetch_blocks_nothing(settings, repo):
    settings = with_project(settings, repo)
    mirror = projects.repository(settings, "shop", projects.head(settings, "shop"))
    (mirror / "refs/heads/base.lock").touch()
    newer = commit(repo, {"b": "b"})
    assert projects.head(settings, "shop") == newer


@pytest.mark.parametrize(
    ("where", "options", "cause"),
    [
        ("nowhere", {}, "does not exist"),
        ("我的 代码", {}, "not the top folder of a git repository"),
        ("empty", {}, "has no commit"),
        ("我的 代码/shop", {"branch": "mian"}, "has no branch mian"),
    ],
)
def test_a_broken_project_names_its_fault(settings, repo, tmp_path, where, options, cause):
    make_repo(tmp_path / "empty")
    settings = with_project(settings, tmp_path / where, **options)
    with pytest.raises(ProjectError, match=cause) as raised:
        projects.head(settings, "shop")
    assert not raised.value.transient
    assert projects.check(settings, "shop") == str(raised.value)


def test_doctor_finds_a_missing_toolchain_folder(settings, repo, tmp_path):
    settings = with_project(settings, repo, read_only=[str(tmp_path / "node")])
    assert "projects.shop.read_only" in projects.check(settings, "shop")


@pytest.mark.parametrize(("status", "transient"), [(401, False), (503, True)])
@pytest.mark.parametrize("login", ["", "me:opensesame@"])
def test_a_refusing_server_prompts_nobody_and_no_password_is_shown(settings, status, transient, login):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(ProjectError) as raised:
            projects.head(
                with_project(settings, f"http://{login}127.0.0.1:{server.server_port}/a.git"), "shop"
            )
        server.shutdown()
    assert raised.value.transient == transient
    assert "opensesame" not in str(raised.value)


@pytest.mark.parametrize("repo", ["ext::true", "--upload-pack=true", "ssh://-oProxyCommand=true/a"])
def test_a_setting_that_git_would_run_is_refused(settings, repo):
    with pytest.raises(ProjectError, match="is not a git URL"):
        projects.head(with_project(settings, repo), "shop")


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("https://git.test/me/shop.git", None),
        ("git@git.test:me/商店.git", None),
        ("ssh://git@git.test:2222/me/shop", None),
        ("ext::true", "not a git URL"),
        ("-oProxyCommand=true:a", "not a git URL"),
        ("git@-host:a", "not a git URL"),
        ("/srv/shop", "not a git URL"),
        ("ftp://git.test/a", "not a git URL"),
        ("https://git.test/a b", "not a git URL"),
        ("https://token@git.test/a", "password or token"),
        ("ssh://me:word@git.test/a", "password or token"),
    ],
)
def test_urls_from_the_chat(url, problem):
    found = projects.url_problem(url, words_for("en"))
    assert found is None if problem is None else problem in found
