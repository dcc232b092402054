"""A large project's checkouts are reused, and each is still exactly what a new one would be."""

import os
import stat
import time

import pytest

from pipeline.sandbox.registry import choose
from pipeline.workspace import folders, spares
from pipeline.workspace.workspace import open_workspace
from storage.records import tasks
from tests.support.code_steps import Job
from tests.support.repos import commit, make_repo, with_project

FILES = {
    ".gitignore": "*.log\n",
    "top.txt": "top\n",
    "src/a.txt": "aaaa\n",
    "src/b.txt": "bbbb\n",
    "src/deep/c.txt": "cccc\n",
    "docs/d.txt": "dddd\n",
    "still/here/e.txt": "eeee\n",
}
UNTOUCHED = "still/here/e.txt"
MAPPED = "f = open('src/a.txt', 'r+b'); m = __import__('mmap').mmap(f.fileno(), 0); m[0] = m[0] + 1"
MESSES = {
    "same size and time": "touch -r src/a.txt $TMPDIR/t; echo AAAA >src/a.txt; touch -r $TMPDIR/t src/a.txt",
    "memory map": f'python -c "{MAPPED}"',
    "new files": "touch new src/deep/x.log; mkdir -p docs/empty src/__pycache__ src/.git; mkfifo docs/pipe",
    "modes": "chmod 600 top.txt; chmod 700 src/deep; chmod 0 docs; chmod 500 src",
    "moves": "mv src/a.txt x; mv src/b.txt src/a.txt; mv docs other; ln -s other docs; rm -r src/deep",
    "saved work": "echo '*.txt' >>.gitignore; echo new >src/new.py; rm top.txt",
}


@pytest.fixture(autouse=True)
def every_project_is_large(monkeypatch, tmp_path):
    if not (choose("auto").ends_every_process and spares.stamps_every_write(tmp_path)):
        pytest.skip("This host reuses no checkout.")
    monkeypatch.setattr(spares, "LEAST_FILES", 1)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", FILES)


@pytest.fixture
def checkout(store, settings, repo):
    def checkout(mode="auto"):
        job = Job(store, with_project(settings, repo), mode=mode)
        return open_workspace(job.run(tasks.Integrate()).scope, job.project_head())

    return checkout


@pytest.fixture(autouse=True)
def clock_ticks_before_each_record(monkeypatch):
    """As it does while a large checkout is listed. Files of the current tick are not reused."""
    record = spares.Spares.record
    monkeypatch.setattr(spares.Spares, "record", lambda *given: (time.sleep(0.02), record(*given)))


def everything(root):
    return {
        str(path.relative_to(root)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in root.rglob("*")
    }


def identity(workspace, path=UNTOUCHED):
    entry = (workspace.root / path).stat()
    return entry.st_ino, entry.st_mtime_ns


def without_spares(checkout):
    with checkout("none") as workspace:
        return everything(workspace.root)


@pytest.mark.parametrize("mess", MESSES.values(), ids=MESSES)
def test_nothing_that_a_command_did_reaches_the_next_checkout(checkout, mess):
    with checkout() as first:
        clean, kept = everything(first.root), identity(first)
        assert first.run(f"set -e; {mess}").exit_code == 0
        first.snapshot()
    with checkout() as second:
        assert everything(second.root) == clean
        assert identity(second) == kept
        assert second.run("git status --short --ignored").output == ""
        assert second.snapshot().commit == second.snapshot().base


def test_no_file_is_taken_through_a_link(checkout):
    with checkout() as first:
        before = identity(first, "docs/d.txt")
        assert first.run("mv docs other; ln -s other docs").exit_code == 0
    with checkout() as second:
        assert identity(second, "docs/d.txt") != before


def test_a_spare_becomes_any_other_commit(checkout, repo):
    with checkout() as first:
        kept = identity(first)
        # This takes the file out of the clone's index, and leaves it on the disk.
        first.files.write(".gitignore", "d.txt\n")
        first.snapshot()
    for path in ("docs/d.txt", "src/deep/c.txt", "top.txt"):
        (repo / path).unlink()
    (repo / "src/deep").rmdir()
    (repo / "src/b.txt").chmod(0o755)
    commit(repo, {"src/a.txt": "AAAA\n", "src/deep": "a file now\n", "top.txt/inner": "a folder now\n"})
    with checkout() as second:
        assert everything(second.root) == without_spares(checkout)
        assert (second.root / "src/b.txt").stat().st_mode & stat.S_IXUSR
        assert identity(second) == kept


def test_new_rules_for_line_ends_reach_the_files_that_did_not_change(checkout, repo):
    with checkout():
        pass
    commit(repo, {".gitattributes": "*.txt text eol=crlf\n"})
    with checkout() as second:
        assert (second.root / UNTOUCHED).read_bytes() == b"eeee\r\n"


@pytest.mark.parametrize("part", ["index", "manifest", "work/src/a.txt"])
def test_a_damaged_spare_does_no_harm(checkout, settings, part):
    with checkout() as first:
        clean = everything(first.root)
    (spare,) = folders.area(settings, "spares").iterdir()
    (spare / part).write_bytes(b"")
    with checkout() as second:
        assert everything(second.root) == clean


def test_open_checkouts_share_no_file_and_few_are_kept_and_not_for_long(checkout, settings, monkeypatch):
    monkeypatch.setattr(spares, "PER_PROJECT", 1)
    with checkout():
        pass
    with checkout() as first, checkout() as second:
        assert identity(first)[0] != identity(second)[0]
    folders.sweep(settings)
    (spare,) = folders.area(settings, "spares").iterdir()
    os.utime(spare, (0, time.time() - folders.SPARE_IDLE_S - 1))
    folders.sweep(settings)
    assert not list(settings.home.glob("workshop/spares/*")) + list(settings.home.glob("workshop/clones/*"))


def test_no_source_file_is_old_enough_to_seem_built_already(checkout, monkeypatch):
    with checkout() as first:
        kept = identity(first)
    monkeypatch.setattr(spares, "OLDEST_NS", 0)
    with checkout() as second:
        assert identity(second) != kept


def test_nothing_is_kept_where_a_command_could_outlive_its_clone(checkout, settings):
    with checkout("none"):
        pass
    assert not list(settings.home.glob("workshop/spares/*"))
