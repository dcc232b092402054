"""Edicts without a project: from attachments to delivered files."""

import shlex
from io import BytesIO
from zipfile import ZipFile

import pytest

from pipeline.research import trail
from pipeline.rules import events
from pipeline.steps.dispatch import perform
from pipeline.workspace.attachments import attachment_paths
from storage.records import tasks
from storage.steps import Fenced
from tests.support.code_steps import Job
from tests.support.keys import KEYS


def test_attachments_arrive_byte_for_byte_whatever_their_names(store, settings):
    names = [
        "销售 表.csv",
        "a/销售 表.CSV",
        ".git",
        ".gitattributes",
        "长" * 200 + ".pdf",
        "a\\b\n",
        "...",
        "-n",
    ]
    sent = [(name, b"\xef\xbb\xbf* text\r\n\0" + bytes([n])) for n, name in enumerate(names)] + [
        ("none", b"")
    ]
    job = Job(store, settings, attachments=sent).prepare()
    paths = attachment_paths(job.edict)
    assert paths[:4] == ["销售 表.csv", "销售 表-2.CSV", "_git", "_gitattributes"]
    assert job.tree() == {path: data for path, (_, data) in zip(paths, sent, strict=True)}


def test_a_late_file_overwrites_nothing_and_is_not_sent_back(store, settings):
    job = Job(store, settings, attachments=[("in.csv", b"1")]).prepare()
    job.work("A", "echo 2 >> in.csv; printf ours > out.csv").merge("A")
    job.edict.late_files = job.files([("in.csv", b"second"), ("out.csv", b"theirs")])
    assert job.prepare().tree() == {
        "in.csv": b"12\n",
        "in-2.csv": b"second",
        "out.csv": b"theirs",
        "out-2.csv": b"ours",
    }
    assert job.integrate().changed == ["in.csv", "out-2.csv"]


@pytest.mark.parametrize(("expired", "count"), [(False, 1), (True, 1), (True, 12)])
def test_a_follow_up_starts_from_the_earlier_result(store, settings, expired, count):
    first = Job(store, settings, attachments=[("photo.jpg", b"old")]).prepare()
    first.work("A", f"mkdir out; for n in $(seq {count}); do echo $n > out/$n; done").merge("A").integrate()
    if expired:
        first.expire()
    second = Job(store, settings, id=2, follows=1, attachments=[("photo.jpg", b"new")]).prepare()
    first.expire()
    made = {f"out/{n}": f"{n}\n".encode() for n in range(1, count + 1)}
    assert second.tree() == made | {"photo.jpg": b"new", "photo-2.jpg": b"old"}


def test_no_check_changes_what_the_next_sees_or_what_is_delivered(store, settings):
    checks = ["echo spoilt > a.txt; touch b", "grep good a.txt && test ! -e b", None, "echo no; exit 3"]
    job = Job(store, settings, checks=checks).prepare()
    assert [check.passed for check in job.do(tasks.Baseline()).checks] == [True, False, False]
    result = job.work("A", "echo good > a.txt").merge("A").integrate()
    assert [(c.criterion, c.exit_code, c.output) for c in result.checks] == [
        ("C1", 0, ""),
        ("C2", 0, "good\n"),
        ("C4", 3, "no\n"),
    ]
    assert job.contents(result.files) == {"a.txt": b"good\n"}
    assert result.preview == "good"


def test_without_a_sandbox_checks_wait_for_approval(store, settings, tmp_path):
    job = Job(store, settings, checks=[f"touch {tmp_path}/ran", "true"], mode="ask").prepare()
    permission = job.do(tasks.Baseline()).permission
    assert (permission.need, permission.subject) == ("command", f"touch {tmp_path}/ran\ntrue")
    assert [check.exit_code for check in job.do(tasks.Baseline(), denied=[permission]).checks] == [None, None]
    assert not (tmp_path / "ran").exists()
    assert [check.exit_code for check in job.do(tasks.Baseline(), granted=[permission]).checks] == [0, 0]


def test_a_secret_and_a_stray_change_are_certain_although_the_work_hides_its_diff(store, settings):
    job = Job(store, settings, attachments=[("in.csv", b"1")], mode="auto").prepare()
    command = "mkdir src; echo '* -diff' > src/.gitattributes; "
    command += f"echo 'k = \"{KEYS['github']}\"' > src/a.py; rm in.csv"
    seen = job.work("A", command, paths=["src/**"]).verify("A")
    assert seen.changed == ["in.csv", "src/.gitattributes", "src/a.py"]
    assert [(f.rule, f.path) for f in seen.scan.certain] == [("R03", "src/a.py"), ("R09", "in.csv")]
    assert '+k = "ghp_' in seen.diff
    assert KEYS["github"] not in seen.model_dump_json()


def test_a_key_is_found_among_the_bytes_of_a_binary_file(store, settings):
    job = Job(store, settings).prepare()
    seen = job.work("A", rf"printf '\0\377\n\344{KEYS['github']}\200' > a.bin").verify("A")
    assert [(f.rule, f.path) for f in seen.scan.certain] == [("R03", "a.bin")]


def test_faults_that_were_there_before_are_not_the_subtasks_even_when_moved(store, settings):
    old = f"key = '{KEYS['aws']}'\n".encode()
    job = Job(store, settings, attachments=[("a.py", old), ("b.py", old + b"b = 1\n")]).prepare()
    seen = job.work(
        "A", "echo 'x = 1' >> a.py; mv b.py c.py; echo 'eval(x)' >> c.py", checks=["test -e c.py"]
    ).verify("A")
    assert seen.scan.certain == []
    assert [(f.rule, f.path) for f in seen.scan.possible] == [("R01", "c.py")]
    assert seen.checks[0].passed


def test_a_long_file_does_not_crowd_a_short_one_out_of_the_diff(store, settings):
    job = Job(store, settings).prepare()
    seen = job.work("A", "seq 15000 > a.csv; echo middle > m.txt; seq 2 15000 > z.csv").verify("A")
    assert "+middle" in seen.diff
    assert len(seen.diff) <= 60_000


def test_unchanged_work_verifies_merges_and_delivers_nothing(store, settings):
    job = Job(store, settings, checks=["true"]).prepare().work("A", "true")
    job.edict.subtasks["A"].work = None
    assert job.verify("A").changed == []
    result = job.merge("A").integrate()
    assert (job.edict.head, result.files, result.checks[0].passed) == (job.edict.start, [], True)


def test_a_conflict_comes_back_with_markers_which_must_go(store, settings):
    job = Job(store, settings, attachments=[("a", b"0\n")]).prepare()
    job.work("A", "echo A > a; echo A > only").work("B", "echo B > a").merge("A")
    conflict = job.do(tasks.Merge(subtask="B"))
    assert conflict.paths == ["a"]
    later = job.edict.subtasks["B"]
    later.start, later.work, later.conflicts = job.edict.head, conflict.work, 1
    assert [(f.rule, f.path) for f in job.verify("B").scan.certain] == [("D4", "a")]
    seen = job.work("B", "echo AB > a").verify("B")
    assert (seen.changed, seen.scan.certain) == (["a"], [])
    assert job.merge("B").tree() == {"a": b"AB\n", "only": b"A\n"}


def test_links_and_empty_files_are_named_and_not_sent(store, settings):
    job = Job(store, settings).prepare()
    result = (
        job.work("A", "ln -s ../../.. up; touch __init__.py; echo 1 > \"$(printf 'a\\377')\"")
        .merge("A")
        .integrate()
    )
    assert job.contents(result.files) == {"a\ufffd": b"1\n"}
    assert result.notes == ["Links are not delivered: up", "Empty, so not sent: __init__.py"]


def test_many_files_come_as_one_zip(store, settings):
    job = Job(store, settings).prepare()
    result = (
        job.work("A", "for n in $(seq 11); do echo $n > 图$n; done; chmod +x 图1; touch none")
        .merge("A")
        .integrate()
    )
    archive = ZipFile(BytesIO(job.contents(result.files)["edict-1.zip"]))
    assert (len(archive.namelist()), archive.read("图2"), archive.read("none")) == (12, b"2\n", b"")
    assert archive.getinfo("图1").external_attr >> 16 & 0o111


def test_a_cited_page_that_nobody_fetched_is_listed_unless_the_file_held_it_before(store, settings):
    job = Job(store, settings, attachments=[("report.md", b"From https://c.test/old\n")]).prepare()
    job.work("A", "echo 'See https://a.test/read and https://b.test/unread.' >> report.md").merge("A")
    store.transact(lambda tx: trail.note(tx, job.edict.key, "fetched", ["https://a.test/read"]))
    assert job.integrate().unfetched == ["https://b.test/unread"]


def test_gathering_takes_merged_and_unfinished_work_and_skips_what_is_lost(store, settings):
    job = Job(store, settings, attachments=[("in", b"1")])
    assert job.do(tasks.Gather()).files == []
    job.prepare().work("A", "echo a > a").work("B", "echo b > b").work("C", "echo c > c").merge("A")
    job.edict.subtasks["C"].work.bundles[-1] = "work-1:gone"
    assert job.contents(job.do(tasks.Gather()).files) == {"a": b"a\n", "b": b"b\n"}


def test_lost_bundles_fail_with_the_cause(store, settings):
    job = Job(store, settings).prepare()
    job.expire()
    outcome = job.do(tasks.Integrate())
    assert isinstance(outcome, events.Failed)
    assert (outcome.kind, "is gone" in outcome.detail) == ("broken", True)


def test_a_stopped_chore_is_fenced(store, settings):
    run = Job(store, settings).run(tasks.Prepare())
    run.stop.set()
    with pytest.raises(Fenced):
        perform(run)


@pytest.mark.parametrize("codec", ["gbk", "utf-16"])
def test_the_diff_and_the_scanners_read_a_file_in_its_own_encoding(store, settings, codec):
    before = "# 计算订单的总价\r\n"
    after = f"{before}# 客户已经付款\r\nkey = '{next(iter(KEYS.values()))}'\r\n"
    sent = [("a.py", before.encode(codec)), ("b.txt", before.encode(codec))]
    job = Job(store, settings, attachments=sent).prepare()
    writes = [
        f"open('a.py', 'wb').write({after.encode(codec)})",
        f"open('b.txt', 'wb').write({before.encode()})",
    ]
    seen = job.work("A", shlex.join(["python", "-c", ";".join(writes)])).verify("A")
    assert " # 计算订单的总价\r\n+# 客户已经付款\r\n" in seen.diff and "+[Saved as utf-8]" in seen.diff
    assert [(f.rule, f.path) for f in seen.scan.certain] == [("R03", "a.py")]
