"""A project's submodules are there for the work and its checks, and are no part of the change."""

import pytest

from pipeline.projects import submodules
from pipeline.projects.mirror import Mirror
from pipeline.workspace.workspace import open_workspace
from storage.records import tasks
from tests.support.code_steps import Job
from tests.support.repos import commit, git, make_repo, with_project


def add(repo, url, path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", url, path)
    git(repo, "commit", "-m", f"Add {path}")


@pytest.fixture
def repo(tmp_path):
    make_repo(tmp_path / "inner", {"deep.txt": "deep\n"})
    add(make_repo(tmp_path / "lib", {"lib.txt": "pinned\n"}), "../inner", "inner")
    shop = make_repo(tmp_path / "shop", {"app.py": "one\n"})
    add(shop, "../lib", "third party/lib")
    commit(tmp_path / "lib", {"lib.txt": "newer\n"})
    return shop


@pytest.mark.parametrize("by_url", [False, True])
def test_work_and_checks_see_the_pinned_files_and_cannot_change_them(store, settings, repo, by_url):
    shop = with_project(settings, repo.as_uri() if by_url else repo)
    check = "cat third*/lib/lib.txt third*/lib/inner/deep.txt | cmp - app.py"
    job = Job(store, shop, checks=[check]).prepare()
    with open_workspace(job.run(tasks.Integrate()).scope, job.edict.head) as workspace:
        assert workspace.run("git submodule update --init && git status --short").exit_code == 0
        assert not (workspace.root / "third party/lib/lib.txt").stat().st_mode & 0o222
        assert not workspace.lost([])
        workspace.files.write("third party/lib/lib.txt", "mine\n")
        assert list(workspace.lost([])) == ["third party/lib/lib.txt"]
        assert workspace.snapshot() == job.edict.head
    job.work("A", "printf 'pinned\\ndeep\\n' > app.py").work("B", "echo b > b")
    result = job.merge("A", "B").integrate()
    assert (result.changed, result.checks[0].passed, result.notes) == (["app.py", "b"], True, [])


def test_a_submodule_that_cannot_be_fetched_is_named_and_tried_again(store, settings, repo, tmp_path):
    (tmp_path / "inner").rename(tmp_path / "away")
    shop = with_project(settings, repo)
    [note] = (
        Job(store, shop).prepare().work("A", "cat third*/lib/lib.txt > app.py").merge("A").integrate().notes
    )
    assert "third party/lib/inner could not be fetched" in note
    (tmp_path / "away").rename(tmp_path / "inner")
    Job(store, shop, id=2).prepare().work("A", "cat third*/lib/inner/deep.txt")


def test_a_remote_project_cannot_name_a_folder_on_this_host(settings, repo, tmp_path):
    plain = make_repo(tmp_path / "plain", {"a": "a"})
    add(plain, str(tmp_path / "inner"), "inner")
    mirror, head = Mirror(with_project(settings, plain), "shop"), git(plain, "rev-parse", "HEAD")
    submodules.Fetcher(mirror.host, plain / ".git", "https://git.invalid/shop", None).fetch(head)
    [inner] = submodules.listed(plain / ".git", head)
    assert "a folder on this host" in inner.problem
