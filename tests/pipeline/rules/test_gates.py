"""Rules E1 to E6."""

import pytest

from pipeline.rules import events as ev
from pipeline.rules.memorial import memorial_of
from storage.records import forms
from storage.records.edict import State
from storage.records.work import Scan
from tests.support import sim
from tests.support.sim import FINDING, REJECT, plan, spec

SHOP = {"on": "shop", "projects": {"shop": {"repo": "shop", "test": "pytest"}}}


def test_e1_nothing_merges_before_its_inspection():
    court = sim.edict().to("verify").end()
    assert court.kinds == [("xingbu", "inspect")]
    assert court.end().kinds == [("workshop", "merge")]


def test_e1_a_certain_finding_rejects_and_only_the_emperor_waives_it():
    court = sim.edict()
    while not court.docket.questions:
        court.end(court.verification(certain=[FINDING]) if court.step().task.kind == "verify" else None)
    assert not court.docket.subtasks["T1"].merged
    report = court.rule("accept").through().docket.report
    assert report.status == "partial" and FINDING.reason in " ".join(report.issues)


def test_e1_a_scanner_that_could_not_run_is_in_the_report():
    court = sim.edict().to("verify")
    verified = court.verification()
    verified.verification.scan = Scan(not_checked=["R08: pip-audit is not installed"])
    assert "Not checked: pip-audit" in court.end(verified).through().said[-1]


def test_e2_xingbu_does_not_inspect_itself_and_is_audited_even_on_a_shortcut():
    court = sim.edict(form=sim.fast(assigned_to="xingbu")).to("verify").end()
    assert court.kinds == [("workshop", "merge")]
    assert court.to("audit").kinds == [("menxia", "audit")]


def test_e3_rejected_work_goes_back_with_the_findings():
    court = sim.edict().to("inspect")
    assert court.objections(forms.InspectionForm(approve=False))
    assert "R01 in a.py: SQL is concatenated." in court.end(REJECT).step("work").task.note


def test_e4_checks_run_before_the_work_on_submission_and_on_the_merged_result():
    court = sim.edict(form=sim.fast()).to("baseline")
    court.end(ev.Baselined(sim.checks(court.docket.criteria))).to("verify")
    court.end(court.verification(exit_code=1))
    assert "exit 1" in court.step("work").task.note
    assert court.through().docket.report.evidence[0].passed_before


def test_e4_the_projects_tests_are_always_a_check_and_an_early_failure_is_told():
    court = sim.edict(**SHOP).to("work")
    assert court.docket.criteria[-1].check == "pytest"
    assert "already fail" in court.said[-1]


def test_e4_a_rejection_tells_old_failures_from_the_works_own():
    court = sim.edict(**SHOP).to("verify")
    verified = court.verification(exit_code=1)
    suite = verified.verification.checks[-1]
    suite.faults, suite.still_failing = ["Now skipped: test_empty."], ["test_negative"]
    note = court.end(verified).step("work").task.note
    assert "Now skipped: test_empty.\nThese failed before the work too" in note and "test_negative" in note


def test_e4_a_disputed_check_is_rewritten_and_approved_with_no_redo_counted():
    court = sim.edict(spec(check="false")).to("work").end(ev.Disputed("C-T1", "It can never pass"))
    court.end(plan(spec("T1", "**", check="test -s a.py")), "rewrite_check").end(sim.APPROVE, "review_check")
    subtask = court.docket.subtasks["T1"]
    assert (court.docket.criteria[0].check, subtask.redos, subtask.paths) == ("test -s a.py", 0, ["T1.py"])
    assert "It was `false`, and is now `test -s a.py`" in court.through().docket.report.issues[0]
    assert "“It works” was disputed, and changed.\n\n" in court.through().said[-1]


def test_e4_a_check_stands_when_menxia_refuses_and_is_disputed_twice_at_most():
    court = sim.edict(spec(check="false")).to("work")
    for _ in range(2):
        court.end(ev.Disputed("C-T1", "Too hard")).end(plan(spec(check="true"))).end(sim.VETO)
    assert "2 times" in court.end(ev.Disputed("C-T1", "Too hard")).step("work").task.note
    assert court.docket.criteria[0].check == "false"


def test_e4_the_projects_tests_cannot_be_disputed():
    court = sim.edict(**SHOP).to("work").end(ev.Disputed("project-tests", "Slow"))
    assert "only these checks: C-T1" in court.step("work").task.note


def test_e5_the_audit_adds_no_requirement_and_owes_evidence():
    court = sim.edict(spec(check=None)).to("audit")
    extra = forms.AuditResult(criterion="docs", met=False, evidence="None written.")
    assert "adds no requirement" in court.objections(forms.AuditForm(approve=False, results=[extra]))[0]
    assert "C-T1" in court.objections(forms.AuditForm(approve=True, results=[]))[0]


def test_e5_a_rejection_goes_to_shangshu_and_the_mended_work_is_audited_again():
    court = sim.edict().to("audit")
    court.end(court.audit_form("C-T1"))
    assert (court.docket.state, court.kinds) == (State.REVIEW, [("shangshu", "remedy")])
    assert "C-T1 is not met" in court.end().step("work").task.note
    assert court.through().docket.report.status == "delivered"
    assert court.route.count("PendingConfirm") == 2


def test_e5_an_approval_that_lists_an_unmet_criterion_is_a_rejection():
    court = sim.edict().to("audit")
    court.end(court.audit_form("C-T1").model_copy(update={"approve": True}))
    assert court.kinds == [("shangshu", "remedy")]


@pytest.mark.parametrize(
    ("ruling", "state", "status"),
    [
        ("guide", State.DONE, "delivered"),
        ("accept", State.DONE, "partial"),
        ("cancel", State.CANCELLED, None),
    ],
)
def test_e5_a_failing_merged_check_needs_no_audit_and_the_third_asks_the_emperor(ruling, state, status):
    court = sim.edict()
    for _ in range(3):
        court.to("integrate").end(court.integration(exit_code=1))
    assert "PendingConfirm" not in court.route
    assert [option.action for option in court.question.options] == ["guide", "accept", "cancel"]
    edict = court.rule(ruling, "Look again").through().docket
    assert (edict.state, edict.report and edict.report.status) == (state, status)


def test_e6_the_report_tells_a_command_from_a_judgement():
    court = sim.edict(spec("T1"), spec("T2", check=None)).through()
    report = court.docket.report
    assert [(each.proof, each.met) for each in report.evidence] == [("command", True), ("model", True)]
    assert (report.plan_id, report.summary, len(report.subtask_results)) == ("1.1", "All done.", 2)
    assert (
        "It works (judged): its check passes" in court.said[-1]
        and "☑️ It works (judged)\n" in court.said[-1]
        and report.evidence[1].finding == "judged by menxia (review): Seen."
    )
    assert "(ran: true)" in memorial_of(court.docket, court.turn().words).text


def test_e6_on_the_fast_track_xingbu_judges_a_criterion_with_no_check():
    court = sim.edict(form=sim.fast(check=None)).through()
    assert (court.docket.report.status, court.docket.report.proof) == ("delivered", "judged")
    assert court.docket.report.evidence[0].finding == "judged by xingbu"


def test_e6_for_one_subtask_the_ministrys_summary_is_the_report():
    court = sim.edict().to("integrate").end()
    assert court.kinds == [("menxia", "audit")]
    assert court.through().docket.report.summary == "Done."


def test_e4_a_blank_check_proves_nothing():
    court = sim.edict(form=sim.fast(check=" \n")).through()
    assert (court.docket.report.proof, court.docket.report.evidence[0].proof) == ("judged", "model")


def test_e4_a_check_that_no_shell_could_run_is_sent_back_when_planned_or_rewritten():
    court, unusable = sim.edict().to("plan"), plan(spec(check="grep \0 a"))
    assert "NUL" in court.objections(unusable)[0]
    assert "NUL" in court.to("work").end(ev.Disputed("C-T1", "Wrong")).objections(unusable)[0]


def test_e6_merged_work_is_delivered_though_a_new_plan_has_reused_its_id():
    court = sim.edict().to("integrate")
    court.plan = plan(spec(description="Do it again, with TSV"))
    court.order(ev.Amend("Also TSV")).to("work").end(sim.SPENT).rule("take")
    assert court.kinds == [("workshop", "integrate")]
    assert court.through().docket.report.status == "partial"


def test_e5_an_unmerged_mend_is_offered_with_the_result_that_is_accepted():
    court = sim.edict().to("audit")
    court.end(court.audit_form("C-T1")).to("inspect").end(sim.SPENT).rule("take")
    assert court.end().kinds == [("workshop", "gather")]
