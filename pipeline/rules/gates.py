"""A subtask's way from submitted to merged (rules E1 to E4, D4, G3's bound on redoing)."""

from collections.abc import Iterable

from pipeline.rules import dispatch, planning, remedies
from pipeline.rules.plans import FAST_TRACK_FILES
from pipeline.rules.turn import EdictTurn, Tally
from storage.records import tasks
from storage.records.edict import Subtask
from storage.records.forms import Finding, InspectionForm
from storage.records.work import Snapshot, Verification

REDOS = 2


def submitted(turn: EdictTurn, subtask: Subtask, summary: str) -> None:
    subtask.summary, subtask.state = summary, "in_progress"
    subtask.verification = subtask.inspection = None
    turn.hand(subtask.assigned_to, "shangshu", f"{subtask.id} submitted")
    turn.assign("workshop", tasks.Verify(subtask=subtask.id))


def verified(turn: EdictTurn, subtask: Subtask, verification: Verification) -> None:
    subtask.verification = verification
    turn.log_checks(verification.checks)
    faults = _describe(verification.scan.certain) + remedies.failed_checks(verification.checks)
    if turn.edict.mode == "fast_track" and len(verification.changed) > FAST_TRACK_FILES:
        turn.say("outgrown", files=FAST_TRACK_FILES)
        changed = ", ".join(verification.changed)
        planning.court_replans(turn, "shangshu", f"The work outgrew the fast track. It changed: {changed}")
    elif faults:
        # No model could overrule these, so none is paid to look.
        _reject(turn, subtask, "engine", faults)
    elif subtask.assigned_to == "xingbu":
        turn.log("engine", "inspection_skipped", f"{subtask.id} is xingbu's own work; the audit covers it")
        _clear(turn, subtask)
    else:
        turn.hand("shangshu", "xingbu", f"inspect {subtask.id}")
        turn.assign("xingbu", tasks.Inspect(subtask=subtask.id))


def inspected(turn: EdictTurn, subtask: Subtask, inspection: InspectionForm) -> None:
    subtask.inspection = inspection
    turn.hand("xingbu", "shangshu", f"{subtask.id} {'passed' if inspection.approve else 'rejected'}")
    if inspection.approve:
        _clear(turn, subtask)
    else:
        _reject(turn, subtask, "xingbu", _describe(inspection.findings))


def _describe(findings: Iterable[Finding]) -> list[str]:
    return [f"{finding.rule} in {finding.path}: {finding.reason}" for finding in findings]


def _clear(turn: EdictTurn, subtask: Subtask) -> None:
    if not subtask.rejections and not subtask.conflicts:
        turn.effects += [Tally(subtask.assigned_to, "judged"), Tally(subtask.assigned_to, "first_pass")]
    subtask.cleared = True
    dispatch.advance(turn)


def _reject(turn: EdictTurn, subtask: Subtask, by: str, faults: list[str]) -> None:
    if not subtask.rejections:
        turn.effects.append(Tally(subtask.assigned_to, "judged"))
    subtask.rejections += 1
    subtask.state, subtask.trouble = "rejected", "\n".join(faults)
    turn.log(by, "work_rejected", f"{subtask.id}: {subtask.trouble}")
    if subtask.redos >= REDOS:
        remedies.refer(turn, subtask, "poor_work", subtask.trouble)
        return
    subtask.redos += 1
    turn.hand("shangshu", subtask.assigned_to, f"redo {subtask.id}")
    turn.put_to_work(subtask, f"Your work was rejected. Mend this, then submit again:\n{subtask.trouble}")


def merged(turn: EdictTurn, subtask: Subtask, head: Snapshot) -> None:
    turn.edict.head, turn.edict.merged = head, True
    subtask.cleared, subtask.merged = False, True
    if not subtask.waived:
        subtask.state, subtask.trouble = "done", ""
    turn.log("shangshu", "merged", subtask.id)
    if turn.edict.priority == "P0":
        agent = turn.words(f"agent.{subtask.assigned_to}")
        turn.say("subtask_done", subtask=subtask.id, agent=agent, summary=subtask.summary)
    dispatch.advance(turn)


def conflicted(turn: EdictTurn, subtask: Subtask, paths: list[str], work: Snapshot) -> None:
    subtask.cleared = False
    subtask.conflicts += 1
    trouble = f"It conflicts with work that was merged first, in: {', '.join(paths)}."
    turn.log("shangshu", "conflict", f"{subtask.id}: {trouble}")
    if subtask.waived:
        turn.note_for_report("remark.not_merged", subtask=subtask.id)
    else:
        subtask.start, subtask.work = turn.edict.head, work
        subtask.state, subtask.trouble = "rejected", trouble
        if subtask.conflicts > 1:
            remedies.refer(turn, subtask, "conflict", trouble)
        else:
            turn.hand("shangshu", subtask.assigned_to, f"resolve {subtask.id}")
            turn.put_to_work(
                subtask,
                f"Your work passed, but could not be merged. {trouble} Those files now hold conflict "
                "markers. Keep what both sides meant, remove the markers, and submit again.",
            )
    dispatch.advance(turn)
