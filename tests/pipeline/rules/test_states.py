"""Rules A1 to A9."""

from itertools import product

import pytest

from pipeline.rules import events as ev
from pipeline.rules.states import MOVES, IllegalMove
from storage.records import forms
from storage.records.edict import State
from storage.records.forms import TodoItem
from storage.records.work import Snapshot
from tests.support import sim
from tests.support.sim import NO, VETO, YES, spec

FULL_ROUTE = ["Taizi", "Zhongshu", "Menxia", "Assigned", "Next", "Doing", "Review", "PendingConfirm", "Done"]


def at_work(*specs, **options):
    court = sim.edict(*specs, **options).to("work")
    court.report(ev.Started())
    court.report(ev.Checkpointed(Snapshot(commit="half")))
    return court


def test_a1_twelve_states_and_37_edges_are_the_only_moves():
    assert (len(MOVES), sum(map(len, MOVES.values()))) == (12, 37)
    court = sim.edict()
    for origin, target in product(State, State):
        if target not in MOVES[origin]:
            court.docket.state = origin
            with pytest.raises(IllegalMove):
                court.turn().move(target, "emperor", "")
            assert court.docket.state is origin


def test_a1_an_edict_takes_the_whole_route():
    court = sim.edict().through()
    assert court.route == FULL_ROUTE
    assert court.docket.report.status == "delivered"


def test_a1_a_shortcut_walks_through_what_it_skips_and_says_so():
    court = sim.edict(ministry="libu").through()
    assert court.route == ["Taizi", "Zhongshu", "Menxia", "Assigned", "Next", "Doing", "Done"]
    assert [entry.to for entry in court.audit("state") if "no model call" in entry.reason] == FULL_ROUTE[1:4]


@pytest.mark.parametrize(("during", "confirmer"), [("work", "shangshu"), ("review", "zhongshu")])
def test_a2_an_inferred_cancel_parks_for_its_confirmer(during, confirmer):
    court = at_work() if during == "work" else sim.edict_with(during).to(during)
    origin = court.docket.state
    court.order(ev.Cancel("forget it"))
    assert (court.docket.state, court.kinds) == (State.PENDING_CONFIRM, [(confirmer, "confirm")])
    court.end(NO)
    assert (court.docket.state, court.step().task.kind) == (origin, during)
    assert court.order(ev.Cancel("really")).end(YES).docket.state is State.CANCELLED


@pytest.mark.parametrize("during", ["integrate", "report", "audit"])
def test_a2_an_inferred_cancel_of_finished_work_asks_the_emperor(during):
    court = sim.edict_with(during).to(during).order(ev.Cancel("forget it"))
    assert (court.question.kind, court.running) == ("cancel", [])
    assert court.rule("carry_on").through().docket.report.status == "delivered"


def test_a2_nothing_else_runs_while_a_cancel_is_parked():
    court = sim.edict().to("review").fail(sim.TRANSIENT, 4)
    assert court.order(ev.Cancel("forget it")).kinds == [("zhongshu", "confirm")]
    assert court.end(NO).kinds == [("shangshu", "probe")]


def test_a2_only_the_named_confirmer_completes_a_parked_move():
    court = sim.edict().to("audit")
    for agent in "shangshu", "gongbu", "taizi":
        with pytest.raises(IllegalMove, match="menxia"):
            court.turn().move(State.DONE, agent, "")


def test_a2_review_never_goes_straight_to_done():
    with pytest.raises(IllegalMove, match="menxia"):
        sim.edict_with("report").to("report").turn().move(State.DONE, "shangshu", "")


def test_a3_cancel_holds_the_work_asks_once_and_offers_what_there_is():
    court = at_work().order(ev.Cancel())
    assert (court.docket.state, court.running, court.question.kind) == (State.DOING, [], "cancel")
    court.rule("cancel")
    assert (court.docket.state, court.docket.steps) == (State.CANCELLED, {})
    assert "PendingConfirm" not in court.route
    assert court.of(sim.Post)[-1].body.buttons[0].command == "/files 1"


@pytest.mark.parametrize("during", ["prepare", "plan", "baseline", "report", "audit"])
def test_a3_elsewhere_cancel_is_immediate(during):
    assert sim.edict_with(during).to(during).order(ev.Cancel()).docket.state is State.CANCELLED


def test_a3_a_closed_edict_takes_no_order():
    court = sim.edict().through().order(ev.Cancel())
    assert court.docket.state is State.DONE
    assert "already closed" in court.said[-1]


def test_a4_a_full_edict_cannot_go_from_doing_to_done():
    with pytest.raises(IllegalMove, match="shortcut"):
        at_work().turn().move(State.DONE, "shangshu", "")


@pytest.mark.parametrize("during", ["plan", "review", "work", "inspect", "report", "audit"])
def test_a5_a_pause_holds_the_state_and_resumes_there(during):
    court = sim.edict_with(during).to(during)
    state, kinds = court.docket.state, court.kinds
    court.order(ev.Pause())
    assert (court.docket.state, court.docket.held, court.running) == (state, "paused", [])
    court.order(ev.Resume())
    assert (court.docket.state, court.kinds, court.docket.questions) == (state, kinds, {})


def test_a6_a_subtask_passes_through_its_states():
    court = sim.edict().to("baseline")
    subtask = court.docket.subtasks["T1"]
    seen = [subtask.state]
    for step in (
        court.end,
        lambda: court.end(ev.Stuck("No data")),
        lambda: court.end().end(),
        lambda: court.end().end(sim.REJECT),
        lambda: court.to("integrate"),
        lambda: court.to("audit"),
    ):
        step()
        seen.append(subtask.state)
    assert seen == ["pending", "assigned", "blocked", "in_progress", "rejected", "done", "auditing"]


def test_a7_one_item_is_in_progress_at_most():
    court = at_work()
    assert court.report(ev.TodoSet([TodoItem(text=text, status="in_progress") for text in "ab"]))
    assert (court.docket.subtasks["T1"].todo, len(court.audit("todo_rejected"))) == ([], 1)


def test_a7_done_is_refused_with_two_of_five_items_finished():
    court, done = at_work(), forms.WorkForm(summary="Done.")
    items = [TodoItem(text=f"item {n}", status="done" if n < 2 else "pending") for n in range(5)]
    court.report(ev.TodoSet(items))
    assert "item 2; item 3; item 4" in court.objections(done)[0]
    court.report(ev.TodoSet([item.model_copy(update={"status": "done"}) for item in items]))
    assert not court.objections(done)


def test_a9_the_third_veto_goes_by_zhongshu_to_blocked():
    court = sim.edict()
    for _ in range(3):
        court.to("review").end(VETO)
    assert court.route[-3:] == ["Menxia", "Zhongshu", "Blocked"]


def test_a9_an_amendment_during_the_audit_replans_and_keeps_finished_work():
    court = sim.edict().to("audit").order(ev.Amend("Also TSV"))
    assert court.route[-5:] == ["PendingConfirm", "Review", "Doing", "Blocked", "Zhongshu"]
    assert (court.docket.questions, court.docket.instructions) == ({}, ["Also TSV"])
    court.plan = sim.plan(spec("T1"), spec("T2", depends_on=["T1"]))
    assert [step.task.subtask for step in court.to("work").running] == ["T2"]
    assert court.through().docket.report.status == "delivered"


def test_a9_the_courts_third_replan_asks_the_emperor():
    court = sim.edict()
    for _ in range(3):
        assert not court.docket.questions
        court.to("work").end(ev.Stuck("The plan cannot work")).end(sim.remedy("replan"))
    assert (court.docket.state, court.question.kind) == (State.BLOCKED, "replan")
    assert court.rule("replan").through().docket.report.status == "delivered"


def test_a9_the_third_audit_rejection_and_acceptance_take_their_routes():
    court = sim.edict()
    for _ in range(3):
        court.to("audit").end(court.audit_form("C-T1"))
    assert court.route[-4:] == ["PendingConfirm", "Review", "Doing", "Blocked"]
    court.rule("accept").through()
    assert court.route[-4:] == ["Blocked", "Review", "PendingConfirm", "Done"]
    assert (court.audit("state")[-1].agent, court.docket.report.status) == ("emperor", "partial")


def test_a9_a_question_about_one_subtask_blocks_only_that_one():
    court = sim.edict(spec("T1"), spec("T2")).to("work")
    court.end(ev.Stuck("No data"), subtask="T1").end(sim.remedy("escalate"), "remedy")
    assert (court.docket.state, [step.task.subtask for step in court.running]) == (State.DOING, ["T2"])
    assert court.through().docket.state is State.BLOCKED
