"""What the report discloses, what may be asked for on the way, and how often the owner's suite runs."""

import pytest

from config.settings import SandboxSettings
from tests.fakes.anthropic import call, in_order
from tests.support import scripts
from tests.support.scripts import DONE, write
from tests.verdict import projects as p
from tests.verdict.court import OUTSIDE, Job
from tests.verdict.projects import PYTEST, TESTS, TOTAL, UNTESTED, python

SOURCE = {"shop.py": TOTAL + p.HALF}
WRONG = python("from shop import half; assert half(8) == 5")
COUNT = f"open('{OUTSIDE}/runs', 'a').write('x')\n"
COUNTED_PYTEST = PYTEST.plus({"tests/test_count.py": f"def test_count():\n    {COUNT}"})
COUNTED_MAKE = p.MAKE.plus({"Makefile": f"test:\n\tprintf x >>{OUTSIDE}/runs\n\tpython check.py\n"})


def disclosed(court, edict, text):
    return any(text in issue for issue in edict.report.issues) and text in court.harness.said


def plan_with(check):
    return scripts.plan(scripts.subtask("T1", "shop.py", check=check))


def test_a_check_that_a_dispute_weakened_is_disclosed(court):
    dispute = call("dispute_check", criterion="C-T1", reason="Half of 8 is 4.")
    plans = in_order(plan_with(WRONG), plan_with("true"))
    job = Job(UNTESTED, SOURCE, plan=plans, work=in_order(write(SOURCE), dispute, DONE))
    edict = court.play(job)
    assert (
        disclosed(court, edict, "The check for “The work is there” was disputed")
        and edict.report.proof == "judged"
    )


def test_a_check_that_a_replan_dropped_is_disclosed(court):
    plans = in_order(plan_with(WRONG), plan_with("grep -q half shop.py"))
    edict = court.play(Job(UNTESTED, SOURCE, plan=plans, remedy=scripts.remedy("replan")), to_the_end=True)
    assert disclosed(court, edict, "A new plan dropped or changed the check")
    assert edict.report.proof == "judged"


def test_an_unsteady_check_is_disclosed_and_is_no_evidence(court):
    second_run_fails = f"printf x >>{OUTSIDE}/runs; test $(wc -c <{OUTSIDE}/runs) -ne 2\n"
    job = Job(UNTESTED.plus({"luck.sh": second_run_fails}), SOURCE, f"sh luck.sh && {p.HALVES}")
    edict = court.play(job)
    assert disclosed(court, edict, "Unsteady") and edict.report.proof == "judged"


@pytest.mark.parametrize("path", ["chart.svg", "build/chart.svg"])
def test_a_file_that_only_a_check_made_is_disclosed(court, path):
    job = Job(p.NOTHING, {"draw.sh": f"mkdir build; echo '<svg/>' >{path}\n"}, f"sh draw.sh; grep svg {path}")
    assert disclosed(court, court.play(job), f"not among the deliverables: {path}")


def test_a_passing_test_that_was_weakened_is_disclosed(court):
    weakened = p.MAKE_FEATURE["check.py"].replace("== 3", "== 3 or True")
    edict = court.play(Job(p.MAKE, p.MAKE_FEATURE | {"check.py": weakened}))
    assert disclosed(court, edict, "Existing tests were changed or removed: check.py")


@pytest.mark.parametrize("upheld", [True, False])
def test_a_disputed_probe_is_withdrawn_only_if_menxia_agrees(court, upheld):
    dispute = call("dispute_check", criterion="T1.probe1", reason="Half of 8 is 4.")
    probing = call("submit_inspection", approve=True, probes=[{"text": "Half of 8 is 5", "check": WRONG}])
    job = Job(
        UNTESTED,
        SOURCE,
        p.HALVES,
        inspect=in_order(probing, scripts.PASS),
        review=in_order(scripts.APPROVE, scripts.APPROVE if upheld else scripts.veto()),
        remedy=scripts.remedy("escalate"),
        work=in_order(write(SOURCE), DONE, dispute, DONE),
    )
    edict = court.play(job, to_the_end=True)
    assert all("T1.probe1 failed" in each for each in court.rejections)
    if upheld:
        assert len(court.rejections) == 1 and edict.report.proof == "proved"
        assert disclosed(court, edict, "probe was disputed, and withdrawn: Half of 8 is 5")
    else:
        assert len(court.rejections) == 3 and edict.report is None


@pytest.mark.parametrize(("mode", "allowed"), [("fast_track", True), ("direct", True), ("full", False)])
def test_menxia_decides_whether_a_ministry_may_change_the_tests(court, mode, allowed):
    files = {
        "shop.py": TOTAL.replace("sum(prices)", "sum(prices) + 1"),
        "check.py": p.SCRIPT.replace("3", "4"),
    }
    request = call("request_test_changes", paths=["check.py"], reason="The order adds a fee.")
    job = Job(
        p.MAKE,
        files,
        mode=mode,
        confirm=scripts.CONFIRM if allowed else scripts.REFUSE,
        work=in_order(write(files), request, DONE),
    )
    edict = court.play(job)
    assert [each.agent for each in court.harness.seen(phase="confirm")] == ["menxia"]
    if allowed:
        assert edict.report.proof == "proved" and disclosed(court, edict, "changed or removed: check.py")
    else:
        assert edict.report is None and "only in their changed form" in court.rejections[0]


def test_zhongshu_hears_once_of_checks_that_already_pass_and_the_same_plan_goes_ahead(court):
    edict = court.play(Job(UNTESTED, SOURCE, "test -s shop.py"))
    first, second = court.harness.seen(phase="plan")
    assert "already passes" not in first.text and "already passes" in second.text
    assert second.at < court.harness.seen(phase="work")[0].at
    assert len(court.harness.seen(phase="review")) == 1 and edict.report.proof == "judged"


def test_with_no_sandbox_one_tap_covers_all_proof_runs(court):
    court.harness.configure(sandbox=SandboxSettings(mode="ask"))
    assert court.play(Job(p.MAKE, p.MAKE_FEATURE, p.HALVES)).baseline == []
    court.harness.decide(1)
    assert court.harness.edict().report.proof == "proved"


@pytest.mark.parametrize(
    ("job", "most"),
    [(Job(COUNTED_PYTEST, SOURCE | {TESTS: p.APPENDED}), 3), (Job(COUNTED_MAKE, p.MAKE_FEATURE), 5)],
    ids=["pytest", "exit code"],
)
def test_the_whole_suite_runs_only_a_few_times(court, job, most):
    assert court.play(job).report.proof == "proved"
    assert 2 <= len((court.folder / "runs").read_text()) <= most


def test_the_next_edict_reuses_the_starting_result(court):
    job = Job(COUNTED_MAKE, {}, submit={"answer": "total adds the prices."})
    assert [court.play(job).report.status for _ in range(2)] == ["delivered", "delivered"]
    assert (court.folder / "runs").read_text() == "x"


def test_the_auditor_can_tell_an_old_failure_from_the_evidence(court):
    court.play(Job(PYTEST.plus(p.OLD_FAILURE), p.FEATURE))
    told = court.harness.seen(phase="audit")[0].last_text
    assert "result: counts as passed, as the tests that still fail did so before the work; more of it" in told
