"""The report: code decides its status and its evidence, and shangshu adds only words (rule E6)."""

from typing import Literal

from config.words import Text, Words, bullets, code, dollars, join, markdown
from pipeline.rules.remedies import shorten
from pipeline.rules.turn import EdictTurn
from storage.records.edict import Edict
from storage.records.forms import Criterion
from storage.records.report import Evidence, Report, SubtaskResult

SHOWN_LINES = 10


def compile_report(turn: EdictTurn) -> Report:
    edict = turn.edict
    evidence = [_evidence(edict, criterion) for criterion in edict.criteria]
    subtasks = edict.subtasks.values()
    summaries = "\n".join(
        subtask.summary for subtask in subtasks if subtask.state == "done" and not subtask.helps
    )
    return Report(
        plan_id=f"{edict.id}.{len(edict.versions)}",
        title=edict.title,
        status=_status(edict, evidence),
        summary=edict.account.summary if edict.account else summaries or turn.words.line("report.unfinished"),
        subtask_results=[
            SubtaskResult(id=s.id, assigned_to=s.assigned_to, state=s.state, summary=s.summary)
            for s in subtasks
        ],
        issues=_issues(edict, turn.words),
        recommendations=edict.account.recommendations if edict.account else [],
        evidence=evidence,
        deliverables=edict.integration.files if edict.integration else [],
        branch=edict.publication.branch if edict.publication else None,
        time_s=turn.now - edict.created_at,
        cost_usd=turn.cost.usd,
        unpriced_tokens=turn.cost.unpriced_tokens,
    )


def _status(edict: Edict, evidence: list[Evidence]) -> Literal["delivered", "partial", "failed"]:
    if not edict.merged:
        return "failed"
    excused = edict.accepted or any(subtask.waived for subtask in edict.subtasks.values())
    unsourced = edict.integration and edict.integration.unfetched
    return "delivered" if all(each.met for each in evidence) and not excused and not unsourced else "partial"


def _evidence(edict: Edict, criterion: Criterion) -> Evidence:
    checks = edict.integration.checks if edict.integration else []
    check = next((c for c in checks if c.criterion == criterion.id), None)
    results = [r for r in (edict.audit.results if edict.audit else []) if r.criterion == criterion.id]
    judged_met = all(result.met for result in results)
    evidence = Evidence(
        criterion=criterion.id, text=criterion.text, met=False, proof="none", command=criterion.check
    )
    if check:
        evidence.proof, evidence.exit_code = "command", check.exit_code
        evidence.met, evidence.detail = check.passed and judged_met, shorten(check.output, 2000)
        evidence.passed_before = next((c.passed for c in edict.baseline if c.criterion == criterion.id), None)
    elif not criterion.check and (said := " ".join(result.evidence for result in results).strip()):
        evidence.proof, evidence.met, evidence.detail = "model", judged_met, said
    return evidence


def _issues(edict: Edict, words: Words) -> list[str]:
    issues = [*(edict.account.issues if edict.account else []), *edict.remarks]
    issues += [f"{problem.level} {problem.subtask}: {problem.text}" for problem in edict.problems]
    if edict.accepted:
        issues.append(words.line("remark.accepted"))
    if edict.mode == "imperial_direct":
        issues.append(words.line("remark.only_tests" if edict.criteria else "remark.no_criteria"))
    scans = [subtask.verification.scan for subtask in edict.subtasks.values() if subtask.verification]
    issues += [words.line("remark.not_checked", what=what) for scan in scans for what in scan.not_checked]
    if integration := edict.integration:
        issues += integration.notes
        issues += [words.line("remark.unfetched", url=url) for url in integration.unfetched]
        if integration.tests_touched:
            issues.append(words.line("remark.tests_touched", paths=", ".join(integration.tests_touched)))
    if edict.publication and edict.publication.problem:
        issues.append(edict.publication.problem)
    return list(dict.fromkeys(issues))


def evidence_line(words: Words, evidence: Evidence) -> Text:
    line = words(
        f"evidence.{evidence.proof}",
        mark="✅" if evidence.met else "❌",
        text=evidence.text,
        command=evidence.command or "",
        detail=shorten(evidence.detail, 200),
    )
    return line + words("evidence.passed_before") if evidence.passed_before else line


def footer(words: Words, report: Report) -> Text:
    spent = words("report.spent", time=words.duration(report.time_s), cost=dollars(report.cost_usd))
    return (
        spent + words("report.unpriced", tokens=report.unpriced_tokens) if report.unpriced_tokens else spent
    )


def message(turn: EdictTurn, report: Report) -> Text:
    """The report as it fits a phone, with what went wrong first. The edict's page holds the rest."""
    words, integration = turn.words, turn.edict.integration
    parts = [turn.text(f"report.{report.status}"), markdown(report.summary)]
    evidence = [evidence_line(words, each) for each in sorted(report.evidence, key=lambda each: each.met)]
    sections = {
        "evidence": evidence,
        "issues": [bullets([issue]) for issue in report.issues],
        "recommendations": [bullets([advice]) for advice in report.recommendations],
    }
    for name, lines in sections.items():
        if lines:
            more = words("report.more", count=len(lines) - SHOWN_LINES) if len(lines) > SHOWN_LINES else []
            parts.append(join([words(f"report.{name}"), *lines[:SHOWN_LINES], more]))
    if report.branch and integration:
        parts.append(
            words("report.branch", branch=report.branch, diffstat=code(shorten(integration.diffstat)))
        )
    return join([*parts, footer(words, report)], "\n\n")
