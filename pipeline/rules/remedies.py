"""What shangshu, and after it the emperor, does about work that will not come right (rules G3, E5)."""

from collections.abc import Iterable
from typing import Literal

from config.roles import AgentId
from config.words import Text, bullets, join, markdown
from pipeline.rules import causes, dispatch, gist, planning
from pipeline.rules.owners_tests import listed
from pipeline.rules.turn import EdictTurn
from storage.records import tasks
from storage.records.edict import State, Subtask
from storage.records.forms import ORDER, Finding, RemedyForm
from storage.records.work import CheckResult

REMEDIES = 3
FAILED_AGENTS = 3
AUDIT_REJECTIONS = 3
SHOWN_FAULTS = 3
NOTHING_DONE = (
    "No file was changed. Do the work; or, if the job rightly changes none, give its result as `answer`."
)
UNFINISHED = {
    "admitted": "You said that the work is unfinished. Finish it, or use report_problem if you cannot.",
    "out_of_turns": "You ran out of turns, so the work counts as unfinished. Go on, and finish it.",
}
CONFLICT = "It conflicts with work that was merged first"
TOLD_TO_AGENTS = {**UNFINISHED, "nothing_done": NOTHING_DONE, "conflict": CONFLICT}
"""By the name under `fault` in the locales, which has the emperor's wording of each."""

# Never xingbu, whose work would go uninspected.
NEIGHBOURS: dict[AgentId, tuple[AgentId, ...]] = {
    "gongbu": ("hubu", "bingbu"),
    "hubu": ("gongbu", "bingbu"),
    "libu": ("gongbu", "hubu"),
    "bingbu": ("gongbu", "hubu"),
    "xingbu": ("gongbu", "bingbu"),
    "libu_hr": ("libu", "gongbu"),
}

Cause = Literal["poor_work", "fault", "timeout", "problem", "conflict"]


def failed_checks(checks: Iterable[CheckResult]) -> list[str]:
    faults = []
    for check in (check for check in checks if not check.passed):
        ending = "it did not finish" if check.exit_code is None else f"exit {check.exit_code}"
        heading = f"The check for {check.criterion} failed{f' ({ending})' if check.exit_code != 0 else ''}"
        output = check.output if check.exit_code != 0 else ""
        lines = [f"{heading}: {check.command}", *check.faults]
        if check.still_failing:
            # They may be the only failures in the output, and would be taken for the cause.
            old = listed(check.still_failing)
            lines.append(f"These failed before the work too, and do not count against this check: {old}.")
        faults.append("\n".join([*lines, output]).rstrip())
    return faults


def explained(turn: EdictTurn, trouble: str) -> Text:
    """What is wrong with the work, in the emperor's terms. The agents' own account is behind Details."""
    faults = [gist.gist(fault) for fault in _faults(turn, trouble)]
    if not faults:
        return gist.explained(trouble)
    more = len(faults) - SHOWN_FAULTS
    rest = turn.words("report.more", count=more) if more > 0 else []
    return join([bullets(faults[:SHOWN_FAULTS]), rest, gist.whole(trouble)])


def _faults(turn: EdictTurn, trouble: str) -> list[str]:
    """The failed checks, findings and unmet criteria that the trouble speaks of."""
    edict, words = turn.edict, turn.words
    texts = {ORDER: words.line("evidence.order")} | {c.id: c.text for c in [*edict.criteria, *edict.probes]}
    checks = list(edict.integration.checks) if edict.integration else []
    findings: list[Finding] = []
    for subtask in edict.subtasks.values():
        if subtask.verification:
            checks += subtask.verification.checks
            findings += subtask.verification.scan.certain
        findings += subtask.inspection.findings if subtask.inspection else []
    unmet = [
        (check.criterion, check.faults[0] if check.faults else causes.cause_of(check.output, words))
        for check in checks
        if any(account in trouble for account in failed_checks([check]))
    ]
    results = edict.audit.results if edict.audit else []
    unmet += [
        (each.criterion, each.evidence) for each in results if not each.met and each.evidence in trouble
    ]
    faults = [words.line("fault.found", path=f.path, why=f.reason) for f in findings if f.reason in trouble]
    faults += [words.line("fault.unmet", text=texts.get(id, id), why=why) for id, why in unmet]
    faults += [words.line(f"fault.{name}") for name, told in TOLD_TO_AGENTS.items() if told in trouble]
    return list(dict.fromkeys(faults))


def neighbours(subtask: Subtask) -> tuple[AgentId, ...]:
    """The ministries that could take the subtask on, and have not failed at it."""
    return tuple(each for each in NEIGHBOURS.get(subtask.assigned_to, ()) if each not in subtask.failed_by)


def refer(turn: EdictTurn, subtask: Subtask, cause: Cause, detail: str) -> None:
    """Put a subtask's trouble to shangshu, or to the emperor when shangshu has tried enough."""
    subtask.trouble = detail
    if subtask.state != "rejected":
        subtask.state = "blocked"
    if cause != "problem" and subtask.assigned_to not in subtask.failed_by:
        subtask.failed_by.append(subtask.assigned_to)
    if subtask.remedies >= REMEDIES or len(subtask.failed_by) >= FAILED_AGENTS:
        escalate(turn, subtask, "", cause == "timeout")
        return
    subtask.remedies += 1
    turn.hand(subtask.assigned_to, "shangshu", f"{subtask.id}: {cause}")
    turn.assign("shangshu", tasks.Remedy(subtask=subtask.id, cause=cause, detail=detail))


def result_rejected(turn: EdictTurn, by: str, detail: str) -> None:
    """The audit, or a check on the merged work, has failed."""
    turn.edict.audit_rejections += 1
    turn.log(by, "audit_rejected", detail)
    if turn.edict.audit_rejections >= AUDIT_REJECTIONS:
        escalate_result(turn, detail)
    else:
        turn.assign("shangshu", tasks.Remedy(subtask=None, cause="audit", detail=detail))


def apply(turn: EdictTurn, agent: str, task: tasks.Remedy, remedy: RemedyForm) -> None:
    turn.log(agent, "remedy", f"{remedy.action} {task.subtask or remedy.subtask}: {remedy.note}")
    if remedy.action == "replan":
        planning.court_replans(turn, agent, f"{remedy.note}\n{task.detail}")
        return
    if remedy.action == "escalate":
        give_up(turn, task, remedy.note)
        return
    subtask = turn.edict.subtasks[task.subtask or remedy.subtask]
    if task.subtask is None:
        reopen(turn, subtask, agent, task.detail)
    if remedy.paths:
        subtask.paths += remedy.paths
        turn.log(agent, "paths_widened", f"{subtask.id}: {', '.join(remedy.paths)}")
    if remedy.action in ("replace", "reassign", "take_over"):
        turn.log(agent, "kill", f"{subtask.id}: {remedy.action}", to=subtask.assigned_to)
        if remedy.action == "take_over":
            subtask.assigned_to = "shangshu"
        elif remedy.action == "reassign":
            subtask.assigned_to = remedy.assigned_to or (*neighbours(subtask), subtask.spec.assigned_to)[0]
        turn.start_afresh(subtask.assigned_to, tasks.Work(subtask=subtask.id))
    most = turn.settings.limits.work_max_s / 60
    minutes = min(remedy.minutes if remedy.minutes and remedy.minutes > 0 else most, most)
    turn.hand("shangshu", subtask.assigned_to, f"{remedy.action} {subtask.id}")
    turn.put_to_work(
        subtask,
        f"What went wrong:\n{task.detail}\n\nshangshu orders: {remedy.note}",
        minutes if remedy.action == "extend" else None,
    )


def reopen(turn: EdictTurn, subtask: Subtask, by: str, trouble: str) -> None:
    """Have a merged subtask mend the merged work."""
    subtask.start, subtask.work, subtask.merged = turn.edict.head, None, False
    subtask.state, subtask.trouble, subtask.waived, subtask.redos = "rejected", trouble, False, 0
    if turn.edict.state is not State.DOING:
        turn.move(State.DOING, by, f"{subtask.id} is to be mended")


def give_up(turn: EdictTurn, task: tasks.Remedy, note: str) -> None:
    if task.subtask is None:
        escalate_result(turn, f"{task.detail}\n{note}")
    else:
        escalate(turn, turn.edict.subtasks[task.subtask], note, task.cause == "timeout")


def escalate(turn: EdictTurn, subtask: Subtask, note: str, out_of_time: bool = False) -> None:
    subtask.state = "blocked"
    turn.hand("shangshu", "taizi", f"escalate {subtask.id}")
    text = turn.text(
        "ask.escalation",
        subtask=gist.name_of(subtask, turn.words),
        agent=turn.words(f"agent.{subtask.assigned_to}"),
        trouble=explained(turn, subtask.trouble),
        note=turn.words("shangshu_says", note=markdown(note)) if note else [],
    )
    options = ["more_time"] * out_of_time + ["guide", "accept", "cancel"]
    turn.ask("escalation", text, options, subtask=subtask.id)
    dispatch.advance(turn)


def escalate_result(turn: EdictTurn, detail: str) -> None:
    turn.edict.trouble = detail
    turn.block("shangshu", "the result keeps being rejected")
    turn.hand("shangshu", "taizi", "escalate the result")
    turn.ask("audit", turn.text("ask.audit", trouble=explained(turn, detail)), ["guide", "accept", "cancel"])


def try_again(turn: EdictTurn, subtask_id: str | None, instructions: str) -> None:
    """The emperor's ruling on an escalation. The counts start again."""
    edict = turn.edict
    if instructions:
        edict.instructions.append(instructions)
    ruling = f"The emperor orders another try. {instructions}"
    if subtask_id is None:
        edict.audit_rejections = 0
        if len(edict.subtasks) > 1:
            turn.move(State.REVIEW if dispatch.needs_audit(edict) else State.DOING, "emperor", "try again")
            turn.assign(
                "shangshu", tasks.Remedy(subtask=None, cause="audit", detail=f"{edict.trouble}\n{ruling}")
            )
            return
        subtask_id = next(iter(edict.subtasks))
        reopen(turn, edict.subtasks[subtask_id], "emperor", edict.trouble)
    subtask = edict.subtasks[subtask_id]
    subtask.redos, subtask.remedies, subtask.failed_by = 0, 0, []
    turn.hand("shangshu", subtask.assigned_to, f"retry {subtask.id}")
    turn.put_to_work(subtask, f"What went wrong:\n{subtask.trouble}\n\n{ruling}")
    dispatch.advance(turn)


def waive(turn: EdictTurn, subtask: Subtask) -> None:
    """The emperor takes a subtask as it stands, findings and all (rule E1)."""
    edict = turn.edict
    subtask.waived, subtask.state, subtask.cleared = True, "rejected", subtask.work is not None
    turn.log("emperor", "waived", f"{subtask.id}: {subtask.trouble}")
    cause = gist.gist(next(iter(_faults(turn, subtask.trouble)), subtask.trouble))
    turn.note_for_report("remark.waived", subtask=gist.name_of(subtask, turn.words), trouble=cause)
    edict.accepted = edict.state is State.BLOCKED and all(
        s.finished for s in edict.subtasks.values() if s is not subtask
    )
    dispatch.advance(turn)
