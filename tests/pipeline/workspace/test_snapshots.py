"""What becomes part of the work, and that nothing in it runs on the host."""

import random

import pytest

from pipeline.workspace import WorkspaceError
from pipeline.workspace.scratch_repo import open_scratch_repo
from pipeline.workspace.workspace import open_workspace
from storage.records import tasks
from tests.support.code_steps import Job
from tests.support.repos import git, make_repo, with_project


def rebuilt(workspace, snapshot):
    """The paths that another clone of the snapshot has."""
    with open_workspace(workspace.scope, snapshot) as other:
        return set(other.git("ls-files", "-z").split("\0")[:-1])


def test_a_snapshot_holds_the_work_and_no_cache_or_ignored_file(enter, mode, tmp_path):
    workspace = enter(mode, make_repo(tmp_path / "shop", {".gitignore": "*.log\n", "old": "1", "kept": "1"}))
    workspace.run(
        "rm old; mkdir -p src/__pycache__ node_modules; touch src/新.py src/__pycache__/a.pyc node_modules/a"
        " run.log ./-rf ':(top)x' $'two\\nlines'; mkfifo pipe; chmod 000 src/新.py src; rm -rf .git"
    )
    snapshot = workspace.snapshot()
    assert rebuilt(workspace, snapshot) == {".gitignore", "kept", "src/新.py", "-rf", ":(top)x", "two\nlines"}
    assert workspace.snapshot() == snapshot


def test_a_workspace_tells_which_written_files_it_does_not_keep(enter, tmp_path):
    repo = make_repo(tmp_path / "shop", {".gitignore": ".env*\n"})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git(repo, "commit", "-m", "Add a submodule")
    workspace, paths = enter(repo=repo), ["app.py", ".env.example", ".cache/a", "vendor/fix.py"]
    for path in paths:
        workspace.files.write(path, "x")
    assert rebuilt(workspace, workspace.snapshot()) == {".gitignore", "vendor", "app.py"}
    assert list(filter(workspace.holds, paths)) == ["app.py"]


PLANT = """\
printf '#!/bin/sh\\ntouch {marker} ran\\ncat\\n' > payload; chmod +x payload
git init -q nested; echo data > nested/data
for repo in . nested; do
    mkdir -p $repo/.git/hooks $repo/hooks
    for hook in pre-commit post-checkout post-merge post-index-change reference-transaction; do
        cp payload $repo/.git/hooks/$hook; cp payload $repo/hooks/$hook
    done
    for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv; do
        git -C $repo config $key $PWD/payload
    done
    echo '* filter=x diff=x' > $repo/.gitattributes
done
"""


def test_planted_hooks_filters_and_repositories_never_run(store, settings, mode, tmp_path):
    repo, marker = make_repo(tmp_path / "shop", {"a.txt": "1"}), tmp_path / "marker"
    git(repo, "config", "core.hooksPath", "hooks")
    job = Job(store, with_project(settings, repo), mode=mode).prepare()
    job.work("A", PLANT.format(marker=marker))
    assert "nested/data" in job.verify("A").changed
    job.merge("A").integrate()
    (merge,) = job.publish().offers
    assert job.do(tasks.RunHostAction(offer=merge)).ok
    assert (repo / "hooks/post-merge").exists() and (repo / "nested/data").read_text() == "data\n"
    assert not marker.exists() and not list(repo.rglob("ran")) and not (repo / "nested/.git").exists()


def test_a_link_out_of_the_work_is_shown_to_the_inspector_and_never_read(store, settings, tmp_path):
    (tmp_path / "secret").write_text("hidden words")
    job = Job(store, settings).prepare()
    job.work("A", f"mkdir a; ln -s {tmp_path}/secret out; ln -s ../../up a/up; ln -s ../out a/inside")
    verification = job.verify("A")
    assert {each.path for each in verification.scan.possible if each.rule == "R06"} == {"out", "a/up"}
    assert "hidden words" not in verification.diff


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("head -c 300000 /dev/zero > bad", "a file may hold 0.2 MB.*bad"),
        ("for n in 1 2 3; do head -c 150000 /dev/urandom > bad$n; done", "over the limit of 0.3 MB.*bad"),
        ("mkdir bad; touch bad/GIT~1", "git refuses bad/GIT~1"),
        ("mkdir -p 'bad/.git '; touch 'bad/.git /config'", "git refuses bad/.git /config"),
        ("mkdir bad; git config -f bad/.gitmodules submodule.a.url -x", "git refuses bad/.gitmodules"),
    ],
)
def test_work_that_cannot_be_saved_names_the_files_and_can_be_mended(enter, command, cause):
    workspace = enter(file_mb=0.2, bundle_mb=0.3)
    workspace.run(f"touch good; {command}")
    with pytest.raises(WorkspaceError, match=cause):
        workspace.snapshot()
    workspace.run("rm -r bad*")
    assert rebuilt(workspace, workspace.snapshot()) == {"good"}


def test_many_checkpoints_stay_a_short_chain_and_the_last_two_stay_whole(enter):
    workspace, snapshots = enter(), []
    workspace.files.write_bytes("large", random.Random(0).randbytes(300_000))
    for number in range(6):
        workspace.files.write(str(number), "text")
        snapshots.append(workspace.snapshot())
    assert len(snapshots[-1].bundles) == 2
    assert rebuilt(workspace, snapshots[-2]) == {"large", *"01234"}
    assert rebuilt(workspace, snapshots[-1]) == {"large", *"012345"}


def test_a_listing_is_the_same_whichever_commit_was_listed_before(enter, tmp_path):
    repo = make_repo(tmp_path / "shop", {"gone": "1", "a/b": "22", "a.txt": "333", "c": "4", "same": ""})
    workspace = enter("auto", repo)
    old = workspace.snapshot()
    edits = "rm -r gone a c; echo file >a; mkdir c; echo 茶 >'c/\t茶'; chmod +x a.txt; ln -s same link"
    assert workspace.run(edits).exit_code == 0
    new = workspace.snapshot()

    def last_listed(*snapshots):
        with open_scratch_repo(workspace.scope) as scratch:
            tree = [scratch.tree(each) for each in snapshots][-1]
        return [(path, entry, entry.size) for path, entry in tree.items()]

    assert last_listed(old, new) == last_listed(new)
    assert last_listed(new, old) == last_listed(old)
