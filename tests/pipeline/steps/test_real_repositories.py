"""Repositories as owners have them, and what owners do to them while an edict runs."""

import pytest

from storage.records import tasks
from tests.support.code_steps import Job
from tests.support.repos import commit, git, make_repo, with_project


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"app.py": "one\n"})


def tap_merge(job):
    return job.do(tasks.RunHostAction(offer=job.publish().offers[0]))


def test_line_ends_modes_links_and_names_survive_on_a_branch_that_is_not_main(store, settings, tmp_path):
    files = {
        "win.txt": "a\r\nb\r\n",
        "文 档/说明.md": "一\n",
        "run.sh": "true\n",
        "node_modules/kept.js": "1\n",
    }
    repo = make_repo(tmp_path / "商 店", files)
    (repo / "run.sh").chmod(0o755)
    (repo / "link").symlink_to("run.sh")
    base = commit(repo, {})
    git(repo, "branch", "-m", "主干")
    git(repo, "branch", "edict/1")
    job = Job(store, with_project(settings, repo)).prepare()
    job.work("A", "./link && sed -i s/b/c/ win.txt && mv '文 档' 文档 && cp -- run.sh -新.sh")
    [patch] = job.contents(job.merge("A").integrate().files).values()
    assert tap_merge(job).ok
    assert git(repo, "-c", "core.quotePath=false", "diff", "--summary", base, "主干").splitlines() == [
        "create mode 100755 -新.sh",
        " rename {文 档 => 文档}/说明.md (100%)",
    ]
    assert (repo / "win.txt").read_bytes() == b"a\r\nc\r\n" and not git(repo, "status", "-s")
    (tmp_path / "patch").write_bytes(patch)
    git(repo, "switch", "--detach", base)
    git(repo, "am", "--keep-cr", tmp_path / "patch")
    assert not git(repo, "diff", "主干")


@pytest.mark.parametrize(
    "meanwhile", [("switch", "main"), ("reset", "--hard", "main")], ids=["switched", "commit withdrawn"]
)
def test_merge_brings_no_commit_of_the_owners_that_the_target_lacks(store, settings, repo, meanwhile):
    git(repo, "switch", "-c", "experiment")
    base = commit(repo, {"unfinished": "x"})
    job = Job(store, with_project(settings, repo)).prepare().work("A", "echo two > app.py").merge("A")
    git(repo, *meanwhile)
    refusal = tap_merge(job)
    assert not refusal.ok and base[:7] in refusal.output
    assert git(repo, "rev-parse", "HEAD") == git(repo, "rev-parse", "main") != base
    assert not (repo / "unfinished").exists()


def test_work_on_an_attachment_is_delivered_beside_the_patch(store, settings, repo):
    job = Job(store, with_project(settings, repo), attachments=[("spec.md", b"teh\n"), ("logo", b"1")])
    job.prepare().work("A", "echo the > .sansheng/spec.md; echo two > app.py").merge("A")
    job.edict.late_files = job.files([("late", b"late")])
    delivered = job.contents(job.prepare().integrate().files)
    assert list(delivered) == ["edict-1.patch", "spec.md"]
    assert delivered["spec.md"] == b"the\n" and b"spec.md" not in delivered["edict-1.patch"]


def test_a_projects_rules_for_line_ends_hold_so_its_checkout_stays_clean(store, settings, tmp_path):
    # old.bat is committed with CRLF before the rule is, so git takes it for changed.
    repo = make_repo(tmp_path / "shop", {"old.bat": "a\r\n", "good.bat": "a\n"})
    (repo / ".gitattributes").write_text("*.bat text eol=crlf\n")
    git(repo, "add", ".gitattributes")
    git(repo, "commit", "-m", "Add the rule")
    checks = [r"grep -q $'b\r' new.bat && ! grep $'\r' .sansheng/sent.bat"]
    job = Job(
        store, with_project(settings, repo), attachments=[("sent.bat", b"a\n")], checks=checks
    ).prepare()
    job.work("A", r"printf 'b\r\n' | tee -a old.bat good.bat").work("B", r"printf 'b\r\n' > new.bat")
    assert job.merge("A", "B").integrate().checks[0].passed
    git(tmp_path, "clone", "--branch", job.publish().branch, repo, "copy")
    assert git(tmp_path / "copy", "ls-files", "--eol", "*.bat").split().count("i/lf") == 3
