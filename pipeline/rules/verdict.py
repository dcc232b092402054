"""What a result rests on: each criterion's evidence, and whether the whole is proved (rules E6, E7)."""

from collections.abc import Mapping
from typing import Literal

from config.words import Words
from pipeline.rules import gist
from pipeline.rules.owners_tests import listed
from storage.records.edict import Edict
from storage.records.forms import ORDER, Criterion
from storage.records.report import Evidence
from storage.records.work import CheckResult

NAMED = 5
# A check with one of these might have been evidence, so the report says why it is not.
LIMITS = ("too_slow", "uncompared", "language", "does_not_build")


def evidence_for(edict: Edict, words: Words) -> list[Evidence]:
    tried = {check.criterion for check in _checks(edict)}
    criteria = [*edict.criteria, *(probe for probe in edict.probes if probe.id in tried)]
    audited = {result.criterion for result in edict.audit.results} if edict.audit else set()
    if ORDER in audited - {criterion.id for criterion in criteria}:
        criteria.append(Criterion(id=ORDER, text=words.line("evidence.order")))
    return [_evidence(edict, criterion, words) for criterion in criteria]


def status(edict: Edict, evidence: list[Evidence]) -> Literal["delivered", "partial", "failed"]:
    if not edict.merged:
        return "failed"
    excused = edict.accepted or any(subtask.waived for subtask in edict.subtasks.values())
    unsourced = edict.integration and edict.integration.unfetched
    return "delivered" if all(each.met for each in evidence) and not excused and not unsourced else "partial"


def why_not_proved(edict: Edict, words: Words, names: Mapping[str, str] | None = None) -> str:
    """Empty if it is proved: some check is evidence, and one is for each subtask that changed source.

    A subtask is called by its id, unless `names` has something better.
    """
    checks, unproved = _checks(edict), edict.integration.unproved if edict.integration else []
    shown = any(check.proof and check.proof.holds for check in checks)
    if doubt := next((check.doubt for check in checks if check.doubt), None):
        return words.line(f"weakness.{doubt}")
    if shown and not unproved:
        return ""
    for proof in (check.proof for check in checks if check.proof and check.proof.weakness in LIMITS):
        return words.line(f"weakness.{proof.weakness}", detail=proof.detail)
    if shown:
        called = [(names or {}).get(id, id) for id in unproved]
        return words.line("weakness.subtasks", subtasks=", ".join(called))
    return words.line("weakness.all_checks" if checks else "weakness.no_checks")


def disclosures(edict: Edict, words: Words) -> list[str]:
    """What the checks brought to light, and that stops no delivery."""
    checks = _checks(edict)
    earlier = [check for s in edict.subtasks.values() if s.verification for check in s.verification.checks]
    texts = {criterion.check: criterion.text for criterion in [*edict.criteria, *edict.probes]}
    suite_runs = {check.command for check in checks if check.excused}
    found = {
        "tests_failed_before": [check.command for check in checks if check.doubt == "uncompared"],
        "still_failing": [name for check in checks for name in check.still_failing],
        "tests_removed": [name for check in checks for name in check.removed],
        "unsteady": [texts.get(name, name) for check in checks + earlier for name in check.unsteady],
        "made_by_check": [path for c in checks if c.command not in suite_runs for path in c.made],
        "lost": [path for subtask in edict.subtasks.values() for path in subtask.lost],
    }
    return [
        words.line(f"remark.{key}", names=listed(list(dict.fromkeys(names)), NAMED))
        for key, names in found.items()
        if names
    ]


def _checks(edict: Edict) -> list[CheckResult]:
    return edict.integration.checks if edict.integration else []


def _evidence(edict: Edict, criterion: Criterion, words: Words) -> Evidence:
    check = next((c for c in _checks(edict) if c.criterion == criterion.id), None)
    results = [r for r in (edict.audit.results if edict.audit else []) if r.criterion == criterion.id]
    judged_met = all(result.met for result in results)
    said = " ".join(result.evidence for result in results).strip()
    evidence = Evidence(
        criterion=criterion.id,
        text=criterion.text,
        met=False,
        proof="none",
        command=criterion.check,
        finding=words.line("evidence.none"),
        probe=criterion in edict.probes,
    )
    if check:
        evidence.proof, evidence.exit_code = "command", check.exit_code
        evidence.met, evidence.detail = check.passed and judged_met, gist.both_ends(check.output, 2000)
        evidence.passed_before = next((c.passed for c in edict.baseline if c.criterion == criterion.id), None)
        evidence.proved = evidence.met and check.proof is not None and check.proof.holds
        evidence.finding = _finding(check, words)
        if check.excused and check.exit_code != 0:
            evidence.text = words.line("evidence.nothing_broken")
        if not judged_met:
            evidence.finding = words.line("evidence.model", detail=gist.both_ends(said, 200))
    elif not criterion.check and (said or (results and criterion.id == ORDER)):
        evidence.proof, evidence.met, evidence.detail = "model", judged_met, said
        evidence.finding = words.line("evidence.model", detail=gist.both_ends(said, 200))
    elif not criterion.check and _inspection_vouches(edict):
        evidence.proof, evidence.met, evidence.finding = "model", True, words.line("evidence.inspected")
    return evidence


def _inspection_vouches(edict: Edict) -> bool:
    """The fast track has no audit, so xingbu judges its criteria."""
    passed = [
        s.merged and s.inspection and s.inspection.approve for s in edict.subtasks.values() if not s.helps
    ]
    return edict.mode == "fast_track" and bool(passed) and all(passed)


def _finding(check: CheckResult, words: Words) -> str:
    def counted(key: str, count: int) -> str:
        return words.line(f"evidence.{key}_{'one' if count == 1 else 'many'}", count=count)

    proof = check.proof
    if not check.passed:
        return words.line("evidence.fails")
    if check.doubt:
        return words.line(f"weakness.{check.doubt}")
    passes = counted("tests", check.passing_tests) if check.named_tests else words.line("evidence.passes")
    if proof is None:
        return passes
    if proof.weakness:
        shows = words.line(f"weakness.{proof.weakness}", detail=proof.detail)
    elif proof.tests:
        shows = counted("new" if proof.new_tests == proof.tests else "proving", proof.tests)
    else:
        return words.line("evidence.fails_without")
    return words.line("evidence.both", passes=passes, shows=shows)
