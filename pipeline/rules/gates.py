"""A subtask's way from submitted to merged (rules E1 to E4, D4, G3's bound on redoing)."""

from collections.abc import Iterable

from config.words import markdown
from pipeline.rules import dispatch, gist, planning, remedies, requests
from pipeline.rules.plans import FAST_TRACK_FILES
from pipeline.rules.turn import EdictTurn, Tally
from storage.records import tasks
from storage.records.edict import Subtask
from storage.records.forms import Criterion, Finding, InspectionForm, WorkForm
from storage.records.work import Snapshot, Verification

REDOS = 2
PROBE_FAILED = (
    "A probe is xingbu's own check, with an input that you had not seen. Mend the cause for every such "
    "input. If the probe itself is wrong, use dispute_check with its id."
)


def submitted(turn: EdictTurn, subtask: Subtask, work: WorkForm, out_of_turns: bool = False) -> None:
    if subtask.helps:
        requests.helped(turn, subtask, "\n".join(filter(None, [work.summary, work.answer])))
        return
    subtask.summary, subtask.answer, subtask.state = work.summary, work.answer.strip(), "in_progress"
    subtask.unfinished = "out_of_turns" if out_of_turns else None if work.complete else "admitted"
    subtask.verification = subtask.inspection = None
    turn.hand(subtask.assigned_to, "shangshu", f"{subtask.id} submitted")
    turn.assign("workshop", tasks.Verify(subtask=subtask.id))


def faults_in(verification: Verification) -> list[str]:
    """What sends work back, whatever any model would say."""
    return _describe(verification.scan.certain) + remedies.failed_checks(verification.checks)


def verified(turn: EdictTurn, subtask: Subtask, verification: Verification) -> None:
    """Code examines the work before the inspection, and again after it if xingbu left probes."""
    edict = turn.edict
    subtask.verification = verification
    tried = {check.criterion for check in verification.checks}
    subtask.probes = [probe for probe in subtask.probes if probe.id in tried]
    turn.log_checks(verification.checks)
    faults = faults_in(verification)
    if any(
        check.criterion == probe.id and not check.passed
        for check in verification.checks
        for probe in subtask.probes
    ):
        faults.append(PROBE_FAILED)
    if subtask.unfinished:
        faults.append(remedies.UNFINISHED[subtask.unfinished])
    is_last = all(other.finished for other in edict.subtasks.values() if other is not subtask)
    if is_last and not (verification.changed or edict.head != edict.start or edict.has_result_beside_files):
        faults.append(remedies.NOTHING_DONE)
    if edict.mode == "fast_track" and len(verification.changed) > FAST_TRACK_FILES:
        turn.say("outgrown", files=FAST_TRACK_FILES)
        changed = ", ".join(verification.changed)
        planning.court_replans(turn, "shangshu", f"The work outgrew the fast track. It changed: {changed}")
    elif faults:
        # No model could overrule these, so none is paid to look.
        _reject(turn, subtask, "engine", faults)
    elif subtask.inspection:
        _clear(turn, subtask)
    elif subtask.assigned_to == "xingbu":
        turn.log("engine", "inspection_skipped", f"{subtask.id} is xingbu's own work; the audit covers it")
        _clear(turn, subtask)
    else:
        turn.hand("shangshu", "xingbu", f"inspect {subtask.id}")
        turn.assign("xingbu", tasks.Inspect(subtask=subtask.id))


def inspected(turn: EdictTurn, subtask: Subtask, inspection: InspectionForm) -> None:
    subtask.inspection = inspection
    turn.hand("xingbu", "shangshu", f"{subtask.id} {'passed' if inspection.approve else 'rejected'}")
    known = len(subtask.probes)
    for probe in inspection.probes:
        if all(probe.check != each.check for each in [*subtask.spec.acceptance_criteria, *subtask.probes]):
            subtask.probes_made += 1
            id = f"{subtask.id}.probe{subtask.probes_made}"
            subtask.probes.append(Criterion(id=id, text=probe.text, check=probe.check))
    if not inspection.approve:
        _reject(turn, subtask, "xingbu", _describe(inspection.findings))
    elif len(subtask.probes) > known:
        turn.assign("workshop", tasks.Verify(subtask=subtask.id))
    else:
        _clear(turn, subtask)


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
    subtask.changed = sorted(
        {*subtask.changed, *(subtask.verification.changed if subtask.verification else [])}
    )
    if not subtask.waived:
        subtask.state, subtask.trouble = "done", ""
    turn.log("shangshu", "merged", subtask.id)
    if turn.edict.priority == "P0":
        agent = turn.words(f"agent.{subtask.assigned_to}")
        name = gist.name_of(subtask, turn.words)
        turn.say("subtask_done", subtask=name, agent=agent, summary=markdown(subtask.summary))
    dispatch.advance(turn)


def conflicted(turn: EdictTurn, subtask: Subtask, paths: list[str], work: Snapshot) -> None:
    subtask.cleared = False
    subtask.conflicts += 1
    trouble = f"{remedies.CONFLICT}, in: {', '.join(paths)}."
    turn.log("shangshu", "conflict", f"{subtask.id}: {trouble}")
    if subtask.waived:
        turn.note_for_report("remark.not_merged", subtask=gist.name_of(subtask, turn.words))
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
