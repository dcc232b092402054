"""Rules C1 to C5."""

import pytest

from pipeline.agents.tools.registry import TOOL_RIGHTS
from pipeline.rules.authority import may_use
from pipeline.rules.turn import Remind
from storage.records import forms
from storage.records.edict import State
from tests.support import sim
from tests.support.sim import VETO, plan, spec


def struck_out():
    court = sim.edict()
    for _ in range(3):
        court.to("review").end(VETO)
    return court


def test_c1_zhongshu_reads_the_project_and_weighs_two_approaches():
    assert may_use("zhongshu", TOOL_RIGHTS["read_file"])
    assert "two" in sim.edict().to("plan").objections(plan(approaches=["Only this", " "]))[0]


@pytest.mark.parametrize(
    ("malformed", "fault"),
    [
        (plan(spec("T1"), spec("T1")), "subtask id T1 is used 2 times"),
        (plan(acceptance_criteria=spec().acceptance_criteria), "criterion id C-T1 is used 2 times"),
        (plan(spec(depends_on=["T9"])), "T9, which does not exist"),
        (plan(spec("T1", depends_on=["T2"]), spec("T2", depends_on=["T1"])), "circle"),
        (plan(spec(depends_on=["T1"])), "circle"),
        (plan(spec().model_copy(update={"paths": []})), "needs `paths`"),
        (plan(spec("T1", "/etc/passwd")), "not inside the root"),
        (plan(spec("T1", "a/../../b")), "not inside the root"),
        (plan(spec(acceptance_criteria=[])), "needs an acceptance criterion"),
        (plan(rollback=" "), "rollback"),
        (plan(*(spec(f"T{n}") for n in range(41))), "1 to 40 subtasks"),
    ],
)
def test_c2_a_malformed_plan_goes_back_with_its_fault(malformed, fault):
    assert fault in " ".join(sim.edict().to("plan").objections(malformed))


def test_c2_an_unknown_ministry_is_no_plan_at_all():
    with pytest.raises(ValueError, match="gongbu"):
        spec(assigned_to="navy")


def test_c3_a_veto_needs_reasons_and_suggestions_and_the_emperor_sees_them():
    court = sim.edict().to("review")
    assert court.objections(forms.ReviewForm(approve=False, reasons=["Bad."], suggestions=[" "]))
    court.end(VETO)
    assert "No rollback." in court.said[-1] and "Add one." in court.said[-1]
    assert (court.docket.plan, court.kinds) == (None, [("zhongshu", "plan")])


def test_c4_a_revision_answers_every_reason():
    court = sim.edict().to("review").end(VETO.model_copy(update={"reasons": ["One.", "Two."]}))
    assert "2 reasons" in court.objections(plan(responses=["Mended."]))[0]
    assert not court.objections(plan(responses=["Mended.", "Mended too."]))


def test_c5_the_third_veto_asks_the_emperor_with_both_sides():
    court = struck_out()
    assert (court.docket.state, court.running) == (State.BLOCKED, [])
    assert [o.action for o in court.question.options] == ["adopt_plan", "adopt_view", "instruct", "cancel"]
    text = sim.flatten(court.question.text)
    assert "Do T1" in text and "No rollback." in text


def test_c5_an_adopted_plan_is_dispatched_as_it_stands_and_the_report_says_so():
    court = struck_out().rule("adopt_plan")
    assert (court.docket.state, court.docket.plan) == (State.ASSIGNED, court.docket.versions[2].plan)
    assert "over the reviewer's veto" in court.through().said[-1]


def test_c5_menxias_view_must_be_worked_in_and_resets_the_count():
    court = struck_out().rule("adopt_view")
    assert court.objections(plan(responses=[]))
    assert "(1/3)" in court.to("review").end(VETO).said[-1]


def test_c5_new_instructions_restart_planning_and_reset_the_count():
    court = struck_out().rule("instruct", "Use the csv module")
    assert (court.docket.instructions, court.kinds) == (["Use the csv module"], [("zhongshu", "plan")])
    assert "(1/3)" in court.to("review").end(VETO).said[-1]


def test_c5_no_timer_answers_for_the_emperor_and_one_reminder_is_sent():
    court = struck_out()
    court.question.decision = 7
    for _ in range(5):
        court.wait(30 * 86_400)
    assert (court.docket.state, court.question.kind) == (State.BLOCKED, "three_strikes")
    assert (court.of(Remind), court.docket.wake_at) == ([Remind(7)], None)


def test_the_emperor_may_ask_to_see_the_plan_before_work_starts():
    court = sim.edict(court={"confirm_plan": True}).through()
    assert (court.docket.state, court.question.kind) == (State.ASSIGNED, "plan")
    assert court.rule("begin").through().docket.state is State.DONE
