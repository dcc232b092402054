"""Rules F1 to F5. F6 is the engine's, and is tested with it."""

import pytest

from config.roles import MINISTRIES
from pipeline.agents.tools.registry import TOOL_RIGHTS
from pipeline.rules import events as ev
from pipeline.rules.authority import RIGHTS, may_message, may_use
from pipeline.rules.turn import Enact
from storage.records import forms, tasks
from storage.records.docket import Permission
from tests.support import sim
from tests.support.sim import NO, YES, spec

CURL = Permission(need="network", subject="curl https://example.com")
SHOP = {"on": "shop", "projects": {"shop": {"repo": "shop", "actions": {"deploy": "make deploy"}}}}


def reform(change="prompt", agent="libu", name="", text="Be brief."):
    proposal = forms.RosterChange(agent=agent, change=change, name=name, text=text, reason="Wordy.")
    return ev.LeaveAsked(tasks.Reform(change=proposal), TOOL_RIGHTS)


def personnel(**options):
    return sim.edict(spec(assigned_to="libu_hr"), **options).to("work")


def test_f1_every_hand_off_follows_the_matrix_and_findings_go_through_shangshu():
    court = sim.edict().to("inspect").end(sim.REJECT).through()
    pairs = [(entry.origin, entry.to) for entry in court.audit("handoff")]
    assert all(may_message(*pair) for pair in pairs)
    assert pairs[pairs.index(("xingbu", "shangshu")) + 1] == ("shangshu", "gongbu")
    assert not may_message("gongbu", "hubu") and not may_message("zhongshu", "gongbu")


def test_f2_only_ministries_execute_and_only_libu_hr_manages():
    assert {agent for agent in RIGHTS if may_use(agent, TOOL_RIGHTS["run"])} == set(MINISTRIES)
    assert [agent for agent in RIGHTS if may_use(agent, TOOL_RIGHTS["propose_change"], granted=True)] == [
        "libu_hr"
    ]
    assert "cannot be granted" in personnel().end(reform("grant", "gongbu", "sudo")).step("work").task.note
    assert not may_use("menxia", TOOL_RIGHTS["write_file"], granted=True)
    assert not may_use("gongbu", TOOL_RIGHTS["run"], revoked=True)


@pytest.mark.parametrize(("answer", "paths"), [(YES, ["T1.py", "setup.py"]), (NO, ["T1.py"])])
def test_f3_shangshu_widens_paths_for_that_subtask_alone(answer, paths):
    court = sim.edict(spec("T1"), spec("T2")).to("work")
    court.end(ev.LeaveAsked(tasks.WiderPaths(paths=["setup.py"], reason="Needed")), subtask="T1")
    assert court.step("confirm").agent == "shangshu"
    court.end(answer, "confirm")
    assert [subtask.paths for subtask in court.docket.subtasks.values()] == [paths, ["T2.py"]]


def test_f4_a_change_needs_menxia_and_then_the_emperor():
    court = personnel().end(reform())
    assert court.kinds == [("menxia", "confirm")]
    assert (court.end(YES).question.kind, court.of(Enact)) == ("reform", [])
    assert [effect.change.text for effect in court.rule("enact").of(Enact)] == ["Be brief."]


def test_f4_either_of_them_can_stop_it():
    court = personnel().end(reform()).end(NO).end(reform()).end(YES).rule("deny")
    assert (court.of(Enact), court.kinds) == ([], [("libu_hr", "work")])


def test_f4_nobody_else_proposes_and_no_grant_lets_a_reviewer_write():
    assert "R09" in sim.edict().to("work").end(reform()).step("work").task.note
    assert "cannot be granted" in personnel().end(reform("grant", "menxia", "run")).step("work").task.note


def test_f4_an_emergency_grant_is_reviewed_afterwards():
    court = personnel(form=forms.EdictForm(title="Let libu deploy", summary="", priority="P0"))
    court.end(reform("grant", "libu", "propose_action")).rule("enact").through()
    court.end_at_court(NO)
    assert "objects to the emergency grant" in court.said[-1]


def test_f5_the_network_waits_for_approval_of_the_exact_command():
    court = sim.edict(**SHOP).to("work").end(ev.NeedsApproval(CURL))
    question = court.question
    assert (court.running, question.text[-1].text, question.grants) == ([], CURL.subject, True)
    assert [o.action for o in question.options] == ["allow_once", "allow_edict", "allow_project", "deny"]
    assert court.rule("allow_once").step().granted == [CURL]
    court.report(ev.GrantUsed(CURL))
    assert (court.step().granted, court.docket.grants) == ([], [])


def test_f5_a_wider_approval_answers_the_other_clerks_too():
    court = sim.edict(spec("T1"), spec("T2"), **SHOP).to("work").fail(ev.NeedsApproval(CURL), 2)
    court.rule("allow_project", question=next(iter(court.docket.questions.values())))
    assert (len(court.running), court.docket.questions, court.court.online_projects) == (2, {}, ["shop"])


def test_f5_what_ran_on_the_host_is_offered_again_and_never_retried():
    court = sim.edict(**SHOP).through()
    assert (court.running, "git merge edict/1" in sim.flatten(court.question.text)) == ([], True)
    court.rule("merge").end(sim.TRANSIENT)
    assert (court.running, court.question.options[0].action) == ([], "merge")
    assert [option.action for option in court.rule("merge").end().question.options] == ["push", "leave"]


def test_f5_only_the_owners_actions_can_be_proposed():
    court = sim.edict(spec(assigned_to="bingbu"), **SHOP).to("work")
    assert "deploy" in court.report(ev.ActionProposed("rm -rf /"))
    assert (court.report(ev.ActionProposed("deploy")), court.docket.actions) == (None, ["deploy"])


def test_f4_work_that_resumes_after_the_ruling_is_not_shown_as_blocked():
    court = sim.edict(sim.spec("T1", assigned_to="libu_hr"), sim.spec("T2"))
    court.to("work").end(reform(), "work", "T1").through()
    assert (court.docket.state, court.rule("enact").docket.state) == ("Blocked", "Doing")
