"""Which subtasks start, merge and finish, and in what order (rules D1, D2, B7)."""

from pipeline.rules import paths
from pipeline.rules.turn import EdictTurn
from storage.records import tasks
from storage.records.edict import Edict, State, Subtask
from storage.records.work import Snapshot

RESUMED = (
    "The plan was made again, and your subtask is unchanged, so its files are as you left them. "
    "Finish it, and see that it meets all that the emperor has said since."
)


def advance(turn: EdictTurn) -> None:
    """Start whatever can start, after any change to a subtask."""
    edict = turn.edict
    subtasks = edict.subtasks.values()
    merging = any(isinstance(step.task, tasks.Merge) for step in edict.steps.values())
    if not merging and (cleared := next((subtask for subtask in subtasks if subtask.cleared), None)):
        turn.assign("workshop", tasks.Merge(subtask=cleared.id))
    for subtask in sorted(_ready(edict), key=lambda subtask: -critical_path(edict, subtask.id)):
        _start(turn, subtask)
    if all(subtask.finished for subtask in subtasks):
        _integrate(turn)
    elif not any(is_about_subtask(step.task) for step in edict.steps.values()):
        turn.block("shangshu", "all that is left waits for the emperor")
    elif edict.state is State.ASSIGNED:
        turn.move(State.NEXT, "shangshu", "dispatched")
    elif edict.state is State.BLOCKED and not edict.accepted:
        turn.move(State.DOING, "emperor", "the work goes on")


def is_about_subtask(task: tasks.Task) -> bool:
    return getattr(task, "subtask", None) is not None


def needs_audit(edict: Edict) -> bool:
    """Shortcuts skip the audit, unless xingbu did the work and so nobody inspected it (rule E2)."""
    return edict.mode == "full" or bool(edict.uninspected)


def critical_path(edict: Edict, id: str) -> int:
    """How many subtasks lie on the longest chain that waits for this one."""
    length, waiting = 0, {id}
    while length < len(edict.subtasks):
        waiting = {s.id for s in edict.subtasks.values() if waiting.intersection(s.spec.depends_on)}
        if not waiting:
            break
        length += 1
    return length


def _ready(edict: Edict) -> list[Subtask]:
    return [
        subtask
        for subtask in edict.subtasks.values()
        if subtask.state == "pending" and all(edict.subtasks[id].finished for id in subtask.spec.depends_on)
    ]


def _start(turn: EdictTurn, subtask: Subtask) -> None:
    edict = turn.edict
    for other in edict.subtasks.values():
        active = other.state != "pending" and not other.finished
        if active and (clash := paths.overlap(subtask.paths, other.paths)):
            if subtask.queued_behind != other.id:
                subtask.queued_behind = other.id
                reason = f"{subtask.id} runs after {other.id}: their paths overlap ({clash[0]}, {clash[1]})"
                turn.log("shangshu", "serialised", reason)
            return
    subtask.queued_behind = None
    if edict.mode == "imperial_direct":
        turn.hand("taizi", subtask.assigned_to, subtask.id, "direct order")
    else:
        turn.hand("shangshu", subtask.assigned_to, subtask.id)
    if subtask.work is None:
        subtask.start = subtask.first_start = edict.head
        turn.put_to_work(subtask)
    elif subtask.start == edict.head:
        turn.put_to_work(subtask, RESUMED)
    else:
        subtask.state = "assigned"
        turn.assign("workshop", tasks.CatchUp(subtask=subtask.id))


def caught_up(
    turn: EdictTurn, subtask: Subtask, head: Snapshot, work: Snapshot, conflicts: list[str]
) -> None:
    subtask.start = subtask.first_start = head
    subtask.work, note = work, RESUMED
    if conflicts:
        subtask.conflicts = 1
        note += f" Other work was merged meanwhile. Resolve the conflict markers in: {', '.join(conflicts)}."
    turn.put_to_work(subtask, note)


def _integrate(turn: EdictTurn) -> None:
    edict = turn.edict
    if not edict.accepted:
        if edict.state is not State.DOING:
            turn.move(State.DOING, "shangshu", "no subtask is left to do")
        if needs_audit(edict):
            turn.move(State.REVIEW, "shangshu", "all subtasks are merged")
    turn.assign("workshop", tasks.Integrate())
