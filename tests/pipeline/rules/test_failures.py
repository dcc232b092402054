"""Rules G1 to G7, and H1."""

import re

import pytest

from pipeline.rules import events as ev
from pipeline.rules import routing, time_limits, triage
from pipeline.rules.turn import Post
from storage.records import forms
from storage.records.docket import AgentHealth, EdictRequest, Overspend
from storage.records.edict import State
from storage.records.forms import Prose, TodoItem
from storage.records.work import Snapshot
from tests.support import sim
from tests.support.sim import INVALID, NO, REJECT, SPENT, TRANSIENT, remedy, spec

TIMEOUT = ev.Failed("timeout", "It took too long")
TRIPPED = ev.Failed("breaker", "")


def out_of_retries(court):
    return court.fail(TRANSIENT, 4)


def with_gongbu_tripped():
    court = sim.edict()
    for _ in range(3):
        court.to("work").end(INVALID)
    return court


def test_g1_each_office_has_its_time():
    settings = sim.edict().settings
    agents = ["taizi", "zhongshu", "menxia", "shangshu", "gongbu"]
    assert [settings.timeout_of(agent) for agent in agents] == [30, 300, 180, 120, 600]


def test_g1_shangshu_extends_a_ministry_up_to_thirty_minutes():
    court = sim.edict().to("work").end(TIMEOUT)
    assert court.step("remedy").task.cause == "timeout"
    assert court.end(remedy("extend", minutes=600)).step("work").task.minutes == 30


def test_g1_a_department_that_times_out_is_tried_once_more_and_then_the_emperor_is_asked():
    court = sim.edict().to("plan").fail(TIMEOUT, 2)
    assert (court.question.kind, court.running) == ("stalled", [])
    assert court.rule("retry").through().docket.state is State.DONE


def test_g1_a_limit_that_is_hit_is_named_and_one_tap_doubles_the_time():
    court = sim.edict().to("plan")
    step, before = court.step(), routing.step_for(court.docket, court.step(), court.settings).limit_s
    court.fail(TIMEOUT, 2)
    assert (
        TIMEOUT.detail in sim.flatten(court.question.text) and court.question.options[0].action == "more_time"
    )
    assert court.rule("more_time").step() is step
    assert time_limits.silence_s(court.settings, court.docket, step) == 600
    assert routing.step_for(court.docket, step, court.settings).limit_s > before


def test_g1_a_ministry_that_shangshu_gives_up_on_may_be_allowed_more_time():
    court = sim.edict().to("work").end(TIMEOUT).end(remedy("escalate")).rule("more_time")
    assert time_limits.attempt_s(court.settings, court.docket, court.step("work")) == 3600


def test_g1_taizi_may_be_allowed_more_time_for_one_message():
    court = sim.desk().hear("Good morning").end(TIMEOUT)
    assert [button.command for button in court.of(Post)[-1].body.buttons] == ["/promote 1", "/wait 1"]
    triage.wait_longer(court.turn(), sim.EMPEROR, 1)
    assert court.step().task.message.text == "Good morning"
    assert time_limits.silence_s(court.settings, court.docket, court.step()) == 60
    assert court.end(Prose(text="Morning")).docket.time_factor == 1


def test_g2_a_transient_fault_is_retried_after_5_15_and_30_seconds_or_as_told():
    court = sim.edict().to("plan")
    assert [court.end(TRANSIENT).step().not_before - court.now for _ in range(3)] == [5, 15, 30]
    assert court.end(TRANSIENT).step().task.kind == "probe"
    for asked, waited in (42, 42), (10**9, 3600):
        told = sim.edict().to("plan").end(ev.Failed("transient", "429", retry_after=asked))
        assert told.step().not_before == told.now + waited


def test_g2_a_bad_key_is_not_retried_and_the_cure_is_told():
    court = sim.edict().to("plan").end(ev.Failed("credentials", "Set model.api_key"))
    assert (court.docket.held, court.running, court.docket.holds["credentials"]) == ("credentials", [], None)
    assert "Set model.api_key" in sim.flatten(court.question.text)
    assert court.rule("resume").kinds == [("zhongshu", "plan")]


def test_g3_poor_work_is_redone_twice_and_then_goes_to_shangshu():
    court = sim.edict()
    after = [court.to("inspect").end(REJECT).kinds for _ in range(3)]
    assert after == [[("gongbu", "work")], [("gongbu", "work")], [("shangshu", "remedy")]]


@pytest.mark.parametrize(
    ("action", "agent", "afresh"),
    [
        ("retry", "gongbu", False),
        ("replace", "gongbu", True),
        ("reassign", "hubu", True),
        ("take_over", "shangshu", True),
    ],
)
def test_g3_whoever_shangshu_puts_to_it_is_inspected(action, agent, afresh):
    court = sim.edict().to("work")
    conversation = court.step().conversation
    step = court.end(INVALID).end(remedy(action, assigned_to="hubu")).step("work")
    assert (step.agent, step.conversation != conversation) == (agent, afresh)
    assert court.to("inspect").through().docket.report.status == "delivered"


def test_g3_a_ministry_that_never_answers_reaches_the_emperor():
    court = sim.edict()
    while not court.docket.questions:
        court.end(INVALID if court.step().task.kind == "work" else None)
    assert (court.question.kind, court.docket.state) == ("escalation", State.BLOCKED)


def test_g4_a_killed_agents_successor_has_its_progress():
    court = sim.edict().to("work")
    killed, items = court.step(), [TodoItem(text="Tests", status="pending")]
    court.report(ev.Checkpointed(Snapshot(commit="half")))
    court.report(ev.TodoSet(items))
    successor, subtask = court.order(ev.Kill("gongbu")).step(), court.docket.subtasks["T1"]
    assert successor.id != killed.id and successor.conversation != killed.conversation
    assert (subtask.work.commit, subtask.todo) == ("half", items)
    assert "not working on it" in court.order(ev.Kill("hubu")).said[-1]


@pytest.mark.parametrize(("kind", "stand_in"), [("plan", "shangshu"), ("work", "hubu"), ("report", "taizi")])
def test_g5_an_unavailable_agent_is_stood_in_for_and_the_emperor_is_told(kind, stand_in):
    court = out_of_retries(sim.edict_with(kind).to(kind))
    assert court.kinds == [(stand_in, "probe")]
    assert court.end().kinds == [(stand_in, kind)]
    assert re.search(rf"{stand_in} \(\w+\) stands in", court.said[-1])
    assert re.search(rf"{stand_in} \(\w+\) stood in", court.through().said[-1])


def test_g5_without_taizi_a_message_counts_as_an_edict():
    desk = out_of_retries(sim.desk().hear("Hello")).end()
    assert [found.message.text for found in desk.of(EdictRequest)] == ["Hello"]


def test_g5_without_menxia_the_plan_goes_ahead_and_a_later_veto_reopens_nothing():
    court = out_of_retries(sim.edict().to("review")).end()
    assert court.docket.unreviewed and court.docket.state is State.ASSIGNED
    court.to("review").end(sim.VETO)
    assert court.kinds == [("menxia", "audit")]
    assert "menxia (review) objected to the plan: No rollback." in court.through().said[-1]


@pytest.mark.parametrize("gate", ["inspect", "audit"])
def test_g5_the_gates_wait(gate):
    court = out_of_retries(sim.edict().to(gate))
    assert (court.docket.held, court.running) == ("outage", [])
    court.wait(60)
    assert court.step().task.kind == gate


def test_g5_when_the_provider_is_down_for_all_the_emperor_is_told_once_and_work_resumes():
    first = sim.edict().to("plan")
    second = sim.edict(at=first.court).to("plan")
    for court in first, second:
        out_of_retries(court).end(TRANSIENT)
        for _ in range(5):
            assert court.docket.held == "outage"
            court.wait(60)
            court.fail(TRANSIENT, 2)
    assert sum("not answering" in text for text in first.said + second.said) == 1
    first.wait(60)
    assert first.through().docket.report.status == "delivered"
    assert not first.audit("stand_in")


@pytest.mark.parametrize(("billed", "waits"), [(True, [60, 120, 240, 480, 960, 960]), (False, [60] * 6)])
def test_g5_the_wait_grows_while_failed_tries_cost_money(billed, waits):
    fault = ev.Failed("transient", "The stream broke", billed=billed)
    court = sim.edict().to("audit").fail(fault, 3)
    for wait in waits:
        assert court.end(fault).docket.holds["outage"] == court.now + wait
        court.wait(wait)
    court.end(ev.Failed("transient", "The stream broke", progressed=True, billed=billed)).fail(fault, 3)
    assert court.docket.holds["outage"] == court.now + 60


def test_g5_after_an_hour_of_standing_in_work_is_held():
    court = sim.edict().to("plan")
    court.court.health["zhongshu"] = AgentHealth(down_since=court.now - 3601)
    assert court.end(TRANSIENT).docket.held == "outage"


def test_g5_a_department_that_answers_badly_is_not_stood_in_for():
    court = sim.edict().to("review").end(INVALID)
    assert (court.question.kind, court.docket.unreviewed, court.running) == ("stalled", False, [])


def test_g6_three_faults_in_five_minutes_trip_the_breaker_and_rejections_do_not():
    assert with_gongbu_tripped().court.is_tripped("gongbu")
    slow, poor = sim.edict(), sim.edict()
    for _ in range(3):
        slow.to("work").end(INVALID).wait(200)
        poor.to("inspect").end(REJECT)
    assert not slow.court.is_tripped("gongbu") and not poor.court.is_tripped("gongbu")


def test_g6_a_neighbour_takes_the_work_of_a_tripped_ministry():
    assert with_gongbu_tripped().to("work").end(TRIPPED).end().kinds == [("hubu", "work")]


def test_g6_libu_hr_diagnoses_and_menxia_approves_the_return():
    court = with_gongbu_tripped()
    for agent in "libu_hr", "menxia":
        assert [step.agent for step in court.court.steps.values()] == [agent]
        court.end_at_court()
    assert court.audit("reinstated")[0].agent == "menxia" and not court.court.is_tripped("gongbu")


def test_g6_if_they_cannot_a_probe_or_the_emperor_brings_it_back():
    probed, asked = with_gongbu_tripped(), with_gongbu_tripped()
    probed.end_at_court(TRANSIENT)
    probed.end_at_court()
    assert probed.audit("reinstated")[0].agent == "taizi"
    asked.end_at_court()
    asked.end_at_court(NO)
    assert not sim.Sim(asked.court, asked.court).rule("reinstate").court.is_tripped("gongbu")


def test_g6_a_subtask_that_three_agents_failed_goes_to_the_emperor():
    court = sim.edict().to("work")
    for ministry in "hubu", "libu":
        court.end(INVALID).end(remedy("reassign", assigned_to=ministry))
    assert court.end(INVALID).question.kind == "escalation"


def test_g6_with_two_departments_down_new_edicts_wait_and_dispatched_work_goes_on():
    old = sim.edict().to("work")
    old.court.health = {name: AgentHealth(down_since=old.now) for name in ("zhongshu", "menxia")}
    new = sim.edict(at=old.court)
    assert (new.docket.held, new.running, old.end().kinds) == ("breaker", [], [("workshop", "verify")])
    new.end_at_court()
    new.wait(60)
    assert new.kinds == [("workshop", "prepare")]


def test_g7_at_the_limit_work_is_held_until_the_emperor_raises_it():
    court = sim.edict().to("work").end(SPENT)
    assert (court.docket.held, court.running) == ("budget", [])
    assert court.order(ev.Resume()).order(ev.Retry()).running == []
    assert (court.rule("raise").docket.allowance, court.kinds) == (2, [("gongbu", "work")])


def test_g7_taking_what_there_is_calls_no_model():
    court = sim.edict(spec("T1"), spec("T2", depends_on=["T1"])).to("work", "T2").end(SPENT).rule("take")
    assert court.kinds == [("workshop", "integrate")]
    assert court.end().docket.report.status == "partial"


def test_g7_a_daily_hold_lifts_with_the_day():
    over = Overspend(scope="daily", period="2026-12-25", unit="usd", spent=20, base=20, resets_at=5000)
    court = sim.edict().to("plan").end(ev.OverBudget(over))
    court.wait(4000)
    assert (court.kinds, court.docket.questions) == ([("zhongshu", "plan")], {})


def test_g7_a_ministry_cannot_make_requests_for_ever():
    court = sim.edict().to("work").fail(ev.HelpWanted("navy", "Help"), 13)
    assert court.kinds == [("shangshu", "remedy")]


def test_h1_an_agent_keeps_its_conversation_through_an_edict():
    court = sim.edict_with("report")
    review = court.to("review").step().conversation
    assert court.end(sim.VETO).to("review").step().conversation == review
    remedy_ = court.to("work").end(INVALID).step("remedy").conversation
    assert court.to("report").step().conversation == remedy_
    assert court.to("audit").step().conversation != review
    assert review.startswith("e1-")


def test_g3_work_is_reassigned_only_to_a_ministry():
    court = sim.edict().to("work").end(INVALID)
    assert "ministry" in court.objections(remedy("reassign", assigned_to="menxia"))[0]


def test_g3_work_that_is_reassigned_to_nobody_in_particular_goes_to_a_neighbour():
    court = sim.edict().to("work")
    for neighbour in "hubu", "bingbu":
        assert court.end(INVALID).end(remedy("reassign")).kinds == [(neighbour, "work")]


def test_g6_a_message_to_a_stopped_taizi_is_acknowledged_and_read_on_its_return():
    desk = sim.desk()
    desk.court.health["taizi"] = AgentHealth(tripped=True)
    assert "Your message is kept" in desk.hear("Hello").end(TRIPPED).said[0]
    assert desk.end().said[1:] == ["Good morning."]


def test_the_emperor_is_not_shown_what_was_written_for_the_ministry():
    court = sim.edict(language="zh")
    for _ in range(3):
        court.to("work").end(forms.WorkForm(summary="Half.", complete=False)).end(kind="verify")
    court.end(sim.INVALID, "remedy")
    shown = "".join(span.text for span in court.question.text if span.kind != "detail")
    assert "还没做完" in shown and "report_problem" not in shown
