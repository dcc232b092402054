"""zhongshu's one question to the emperor."""

import pytest

from pipeline.rules import events as ev
from pipeline.rules.turn import Remind
from storage.records import forms
from tests.support import sim

QUESTION = forms.AskForm(question="Into which format?", options=["CSV", " ", "JSON"])
PLANNING = [("zhongshu", "plan")]


@pytest.fixture
def asked():
    return sim.edict().to("plan").end(QUESTION)


@pytest.mark.parametrize(
    ("action", "text", "answer"),
    [("answer", "", "CSV"), ("answer", "with a header", "CSV with a header"), ("own_words", "TSV", "TSV")],
)
def test_planning_waits_for_the_answer_and_then_may_not_ask_again(asked, action, text, answer):
    assert [each.action for each in asked.question.options] == ["answer", "answer", "own_words", "cancel"]
    assert not asked.running
    asked.rule(action, text)
    assert (asked.docket.instructions, asked.kinds) == ([answer], PLANNING)
    assert "likeliest reading" in asked.objections(QUESTION)[0]
    assert asked.through().docket.report.status == "delivered"


def test_an_amendment_serves_as_the_answer(asked):
    asked.order(ev.Amend("TSV"))
    assert (asked.docket.questions, asked.kinds) == ({}, PLANNING)
    assert asked.docket.instructions[asked.docket.inquiry.place] == "TSV"
    assert asked.objections(QUESTION)


def test_the_question_outlasts_a_retry_a_pause_and_a_reminder(asked):
    question = asked.question
    question.decision = 7
    asked.order(ev.Retry())
    assert "waiting for your answer" in asked.said[-1]
    asked.wait(5 * 3600)
    assert asked.of(Remind) == [Remind(7)]
    asked.order(ev.Pause()).rule("answer", question=question)
    assert not asked.running
    assert asked.order(ev.Resume()).kinds == PLANNING


@pytest.mark.parametrize("cancel", [lambda it: it.rule("cancel"), lambda it: it.order(ev.Cancel())])
def test_a_cancel_withdraws_the_question(asked, cancel):
    cancel(asked)
    assert (asked.docket.state, asked.docket.questions) == ("Cancelled", {})


def test_a_question_during_a_replan_keeps_the_reason_for_it():
    court = sim.edict().to("work").end(ev.Stuck("No data")).end(sim.remedy("replan"))
    note = court.step().task.note
    assert note and court.end(QUESTION).rule("answer").step().task.note == note


def test_a_stand_in_the_rewriting_of_a_check_and_a_blank_question_are_refused():
    court = sim.edict().to("plan")
    assert "Ask a question" in court.objections(forms.AskForm(question=" ", options=[]))[0]
    court.turn().replace(court.step(), "shangshu")
    assert "cannot be asked" in court.objections(QUESTION)[0]
    disputed = sim.edict().to("work").end(ev.Disputed("C-T1", "It is wrong"))
    assert "cannot be asked" in disputed.objections(QUESTION, "rewrite_check")[0]
