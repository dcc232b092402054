"""Rules D1 to D7. The limits of D3 are the queues' to keep, and are tested with them."""

import pytest

from pipeline.rules import events as ev
from pipeline.rules.paths import allows, overlap
from pipeline.rules.routing import step_for
from storage.records import tasks
from storage.records.edict import State
from storage.records.work import Snapshot
from tests.support import sim
from tests.support.sim import spec

CONFLICT = ev.Conflicted(["a.py"], Snapshot(commit="both"))


def working(court):
    return [step.task.subtask for step in court.running if step.task.kind == "work"]


def test_d1_all_that_is_ready_starts_at_once_the_critical_path_first():
    court = sim.edict(spec("T1"), spec("T2"), spec("T3", depends_on=["T2"])).to("work")
    assert working(court) == ["T2", "T1"]
    ranks = [step_for(court.docket, step, court.settings).rank for step in court.running]
    assert ranks[0] < ranks[1]


def test_d1_a_subtask_starts_from_its_dependencies_merged_work():
    court = sim.edict(spec("T1"), spec("T2", depends_on=["T1"])).to("merge")
    assert working(court) == []
    court.end(ev.Merged(Snapshot(commit="with-T1")))
    assert (working(court), court.docket.subtasks["T2"].start.commit) == (["T2"], "with-T1")


def test_d2_overlapping_paths_run_in_series_whatever_the_hint():
    court = sim.edict(spec("T1", "src/**", parallel_group="a"), spec("T2", "src/a.py", parallel_group="a"))
    assert working(court.to("work")) == ["T1"]
    assert "src/**" in court.audit("serialised")[0].reason
    assert working(court.to("merge").end()) == ["T2"]


@pytest.mark.parametrize(
    ("one", "other", "meet"),
    [
        ("a.py", "./a.py", True),
        ("src", "src/a.py", True),
        ("**/*.py", "src/a.py", True),
        ("tests/test_*.py", "tests/*_io.py", True),
        ("*.py", "src/a.py", False),
        ("src/*.py", "src/*.md", False),
        ("**/*.md", "src/a.py", False),
        ("docs/**", "src/**", False),
    ],
)
def test_d2_globs_overlap_when_they_could_name_one_file(one, other, meet):
    assert bool(overlap([one], [other])) is bool(overlap([other], [one])) is meet


@pytest.mark.parametrize(
    ("glob", "path", "allowed"),
    [
        ("src/", "src/a/b.py", True),
        ("**/*.py", "a.py", True),
        ("app/[id].tsx", "app/[id].tsx", True),
        ("*.py", "src/a.py", False),
        ("src", "src2/a.py", False),
        ("src/a.py", "src/*.py", False),
    ],
)
def test_f3_a_path_is_inside_a_glob_or_not(glob, path, allowed):
    assert allows([glob], path) is allowed


def test_d3_only_work_takes_a_slot_and_asking_frees_it():
    court, slots = sim.edict(), set()
    while court.running:
        if step_for(court.docket, court.step(), court.settings).needs_slot:
            slots.add(court.step().task.kind)
        court.end()
    assert slots == {"work"}
    assert sim.edict().to("work").end(ev.HelpWanted("hubu", "Count it")).kinds == [("hubu", "work")]


def test_d4_a_conflict_goes_to_the_later_subtask_and_then_to_shangshu():
    court = sim.edict().to("merge").end(CONFLICT)
    assert "a.py" in court.step("work").task.note
    assert court.docket.subtasks["T1"].work == CONFLICT.work
    assert court.to("merge").end(CONFLICT).step("remedy").task.cause == "conflict"


def test_d5_only_a_p0_problem_stops_the_work_and_all_reach_the_report():
    court = sim.edict().to("work")
    court.report(ev.ProblemNoted("P1", "Slow data"))
    court.report(ev.ProblemNoted("P2", "A typo"))
    assert court.kinds == [("gongbu", "work")]
    assert court.end(ev.Stuck("No schema")).kinds == [("shangshu", "remedy")]
    assert court.through().docket.report.issues == ["P1 T1: Slow data", "P2 T1: A typo", "P0 T1: No schema"]


def test_d5_a_plan_that_cannot_work_goes_back_to_zhongshu():
    court = sim.edict().to("work").end(ev.Stuck("No such API")).end(sim.remedy("replan"))
    assert court.docket.state is State.ZHONGSHU and "No such API" in court.step("plan").task.note


def test_d6_help_goes_through_shangshu_and_returns_to_the_asker():
    court = sim.edict().to("work").end(ev.HelpWanted("hubu", "Count it"))
    assert [(e.origin, e.to) for e in court.audit("handoff")[-2:]] == [
        ("gongbu", "shangshu"),
        ("shangshu", "hubu"),
    ]
    helper = court.step().id
    assert court.end().step().task.note == "hubu answers: Done."
    assert court.docket.subtasks["T1"].work.commit == helper


def test_d6_help_is_three_deep_at_most_and_never_circles_back():
    court = sim.edict().to("work").end(ev.HelpWanted("hubu", "One"))
    assert "circle back" in court.end(ev.HelpWanted("gongbu", "Back")).step().task.note
    court.end(ev.HelpWanted("libu", "Two")).end(ev.HelpWanted("bingbu", "Three"))
    court.end(ev.HelpWanted("xingbu", "Four"))
    assert court.step().agent == "bingbu" and "3 deep" in court.step().task.note
    assert court.through().docket.report.status == "delivered"


def test_d7_notes_pass_only_through_an_open_direct_channel():
    court = sim.edict(spec("T1"), spec("T2", assigned_to="libu")).to("work")
    note = ev.NoteSent("libu", "It is called convert()")
    assert "R10" in court.report(note, "T1")
    court.end(ev.LeaveAsked(tasks.DirectChannel(ministry="libu", scope="Names")), subtask="T1")
    court.end(sim.YES, "confirm")
    assert court.report(note, "T1") is None
    assert "copied to shangshu" in court.audit("note")[0].reason
    assert "R10" in court.report(ev.NoteSent("hubu", "Psst"), "T1")
    court.wait(3600)
    assert "R10" in court.report(note, "T1")
    assert len(court.docket.notes) == 1
