"""Merging a subtask's work into the edict's head, as one commit.

The checkpoints stay behind, and with them whatever a rejected attempt held.
"""

from textwrap import fill

from config.masking import mask
from config.text import cut, one_line
from pipeline.engine.attempt import Attempt
from pipeline.rules.events import CaughtUp, Conflicted, Merged
from pipeline.workspace.scratch_repo import open_scratch_repo
from pipeline.workspace.workspace import open_workspace
from storage.records.edict import Edict, Subtask

WIDTH = 72
BODY_CHARS = 2000


def merge(attempt: Attempt, subtask: Subtask) -> Merged | Conflicted:
    head, work = attempt.edict.head, subtask.work
    assert head
    if work is None:
        return Merged(head)
    if subtask.start and subtask.start.commit != head.commit:
        with open_workspace(attempt.scope, work) as workspace:
            conflicts = workspace.merge(head)
            work = workspace.snapshot()
        if conflicts:
            return Conflicted(conflicts, work)
    with open_scratch_repo(attempt.scope) as repo:
        repo.load(head)
        repo.load(work)
        old, new = repo.line("rev-parse", f"{head.commit}^{{tree}}", f"{work.commit}^{{tree}}").split()
        if old == new:
            return Merged(head)
        return Merged(repo.save(repo.commit(new, head.commit, _message(attempt.edict, subtask)), head))


def catch_up(attempt: Attempt, subtask: Subtask) -> CaughtUp:
    head = attempt.edict.head
    assert head
    with open_workspace(attempt.scope, subtask.work) as workspace:
        conflicts = workspace.merge(head)
        return CaughtUp(head, workspace.snapshot(), conflicts)


def subject(text: str) -> str:
    return one_line(mask(text).strip().partition("\n")[0].rstrip().rstrip(".。"), WIDTH)


def _message(edict: Edict, subtask: Subtask) -> str:
    title = subject(edict.title if len(edict.subtasks) == 1 else subtask.spec.description) or edict.title
    body = "\n".join(
        fill(line, WIDTH, break_long_words=False)
        for line in cut(mask(subtask.summary), BODY_CHARS).splitlines()
    )
    trailer = f"Edict: {edict.id} ({subtask.id}, {subtask.assigned_to})"
    return "\n\n".join(filter(None, [title, body.strip(), trailer])) + "\n"
