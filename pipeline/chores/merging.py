"""Merging a subtask's work into the edict's head, as one commit.

The checkpoints stay behind, and with them whatever a rejected attempt held.
"""

from textwrap import fill

from pipeline.chores.vault import open_vault
from pipeline.rules.events import Conflicted, Merged
from pipeline.run import Run
from pipeline.scanners.keys import mask
from pipeline.workshop.output import cut
from pipeline.workshop.workspace import open_workspace
from storage.records.edict import Edict, Subtask

WIDTH = 72
BODY_CHARS = 2000


def merge(run: Run, subtask: Subtask) -> Merged | Conflicted:
    head, work = run.edict.head, subtask.work
    assert head
    if work is None:
        return Merged(head)
    if subtask.start and subtask.start.commit != head.commit:
        with open_workspace(run, work) as workspace:
            conflicts = workspace.merge(head)
            work = workspace.snapshot()
        if conflicts:
            return Conflicted(conflicts, work)
    with open_vault(run) as vault:
        vault.load(head)
        vault.load(work)
        old, new = vault.line("rev-parse", f"{head.commit}^{{tree}}", f"{work.commit}^{{tree}}").split()
        if old == new:
            return Merged(head)
        return Merged(vault.save(vault.commit(new, head.commit, _message(run.edict, subtask)), head))


def subject(text: str) -> str:
    line = " ".join(mask(text).strip().partition("\n")[0].split()).rstrip(".。")
    return line if len(line) <= WIDTH else line[: WIDTH - 1].rstrip() + "…"


def _message(edict: Edict, subtask: Subtask) -> str:
    title = subject(edict.title if len(edict.subtasks) == 1 else subtask.spec.description) or edict.title
    body = "\n".join(
        fill(line, WIDTH, break_long_words=False)
        for line in cut(mask(subtask.summary), BODY_CHARS).splitlines()
    )
    trailer = f"Edict: {edict.id} ({subtask.id}, {subtask.assigned_to})"
    return "\n\n".join(filter(None, [title, body.strip(), trailer])) + "\n"
