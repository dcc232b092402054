"""The report: code decides its status and its evidence, and shangshu adds only words (rule E6)."""

from collections.abc import Iterator

from config.words import Text, Words, bullets, code, join, markdown
from pipeline.rules import deliverables, gist, verdict
from pipeline.rules.paths import allows
from pipeline.rules.turn import EdictTurn
from storage.records.chat import Button
from storage.records.edict import Edict
from storage.records.report import Evidence, Report, SubtaskResult

SHOWN_LINES = 10
SHOWN_MET = 5
SHOWN_ADVICE = 3
DIFFSTAT_CHARS = 700


def compile_report(turn: EdictTurn) -> Report:
    edict = turn.edict
    evidence = verdict.evidence_for(edict, turn.words)
    status, doubt = verdict.status(edict, evidence), verdict.why_not_proved(edict, turn.words)
    subtasks = edict.subtasks.values()
    summaries = "\n".join(
        subtask.summary for subtask in subtasks if subtask.state == "done" and not subtask.helps
    )
    summary = edict.account.summary if edict.account else summaries or turn.words.line("report.unfinished")
    answers = [s.answer for s in subtasks if s.merged and s.answer and s.answer not in summary]
    return Report(
        plan_id=f"{edict.id}.{len(edict.versions)}",
        title=edict.title,
        status=status,
        proof=None if status != "delivered" else "judged" if doubt else "proved",
        why_judged=doubt if status == "delivered" else "",
        summary="\n\n".join([*answers, summary]),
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
        if touched := integration.tests_touched:
            allowed = all(allows(edict.changes_tests, path) for path in touched)
            key = "remark.tests_touched_by_leave" if allowed else "remark.tests_touched"
            issues.append(words.line(key, paths=", ".join(touched)))
    issues += verdict.disclosures(edict, words)
    if edict.publication and edict.publication.problem:
        issues.append(edict.publication.problem)
    return list(dict.fromkeys(issues))


def evidence_line(words: Words, evidence: Evidence) -> Text:
    mark = "❌" if not evidence.met else "✅" if evidence.proved else "☑️"
    # A model's finding says for itself that it is a judgement.
    labels = ["proved" if evidence.proved else "judged"] * (evidence.met and evidence.proof == "command")
    labels += ["probe"] * evidence.probe
    label = words.line("evidence.and").join(words.line(f"evidence.{each}") for each in labels)
    key = "evidence.labelled" if label else "evidence.line"
    return words(key, mark=mark, text=markdown(evidence.text), label=label, finding=evidence.finding)


def tally(words: Words, report: Report) -> str:
    """How many criteria rest on code, and how many on a model."""
    proved = sum(each.proved for each in report.evidence)
    judged = sum(each.met for each in report.evidence) - proved
    return words.line("report.tally", proved=proved, judged=judged)


def footer(words: Words, report: Report) -> Text:
    cost = words.cost(report.cost_usd, report.unpriced_tokens)
    return words("report.spent", time=words.duration(report.time_s), cost=cost)


def message(turn: EdictTurn, report: Report) -> Text:
    """The report as it fits a phone, with what went wrong first. The edict's page holds the rest."""
    words, integration, publication = turn.words, turn.edict.integration, turn.edict.publication
    first_line = turn.text(f"report.{report.proof or report.status}", tally=tally(words, report))
    names = {id: gist.name_of(subtask, words) for id, subtask in turn.edict.subtasks.items()}
    doubt = report.why_judged and verdict.why_not_proved(turn.edict, words, names)
    why = words("report.why_judged", why=doubt) if doubt else []
    parts = [join([first_line, why]), markdown(report.summary)]
    parts += _sections(turn, report)
    if integration and integration.preview:
        parts.append(words("report.preview", text=markdown(integration.preview)))
    if report.branch and integration:
        diffstat = (publication and publication.diffstat) or integration.diffstat
        # The change itself, or the offer to merge that follows, names the same files.
        repeated = integration.short_diff or (publication and publication.merge and publication.diffstat)
        branch = words("report.branch", branch=report.branch)
        parts.append(join([branch, [] if repeated else code(gist.both_ends(diffstat, DIFFSTAT_CHARS))]))
    if turn.edict.project and integration and integration.short_diff:
        parts.append(words("report.change", diff=code(integration.short_diff)))
    if scripts := deliverables.scripts_behind(turn.edict, report.deliverables):
        parts.append(words("report.scripts", names=", ".join(file.name for file in scripts)))
    return join([*parts, footer(words, report)], "\n\n")


def _sections(turn: EdictTurn, report: Report) -> Iterator[Text]:
    words = turn.words
    evidence = sorted(report.evidence, key=lambda each: (each.met, not each.proved))
    unmet = sum(not each.met for each in evidence)
    # Where the court's own remark has a second line, that holds commands or output.
    by_models = turn.edict.account.issues if turn.edict.account else []
    issues = [each if each in by_models else gist.gist(each.partition("\n")[0]) for each in report.issues]
    sections = [
        ("evidence", [_short_evidence(words, each) for each in evidence], max(SHOWN_MET, unmet)),
        ("issues", [bullets([issue]) for issue in issues], SHOWN_LINES),
        ("recommendations", [bullets([advice]) for advice in report.recommendations], SHOWN_ADVICE),
    ]
    for name, lines, most in sections:
        shown = lines[: min(most, SHOWN_LINES)]
        more = words("report.more", count=len(lines) - len(shown)) if lines != shown else []
        if shown:
            yield join([words(f"report.{name}"), *shown, more])


def _short_evidence(words: Words, evidence: Evidence) -> Text:
    """Why a criterion is met but not proved is left to Details."""
    if evidence.proof == "model" and evidence.met:
        return words("evidence.vouched", text=markdown(evidence.text))
    if evidence.met and not evidence.proved and evidence.exit_code == 0:
        evidence = evidence.model_copy(update={"finding": words.line("evidence.passes")})
    return evidence_line(words, evidence)


def buttons(turn: EdictTurn) -> list[Button]:
    edict, integration = turn.edict, turn.edict.integration
    unseen = edict.project and integration and integration.changed and not integration.short_diff
    shown = [turn.button(name, f"/{name} {edict.id}") for name in (["page", "diff"] if unseen else ["page"])]
    if integration and deliverables.more_on_request(edict, integration.files):
        shown.append(turn.button("originals", f"/files {edict.id}"))
    return shown
