"""Examining and collecting the edict's work as a whole."""

from contextlib import suppress
from pathlib import PurePosixPath

from pipeline.chores.checks import run_checks
from pipeline.chores.deliverables import deliver, with_late_files
from pipeline.chores.diffs import diff, diffstat
from pipeline.chores.vault import differing, open_vault
from pipeline.projects import ProjectError
from pipeline.research import trail
from pipeline.rules.events import Gathered, Integrated
from pipeline.run import Run
from pipeline.scanners.changes import is_test
from pipeline.workshop.errors import WorkshopError
from pipeline.workshop.output import printable
from storage.records.work import Integration
from storage.store import StoreError

PREVIEW_CHARS = 2500
MOST_UNFETCHED = 20


def integrate(run: Run) -> Integrated:
    edict = run.edict
    assert edict.start and edict.head
    checks = run_checks(run, edict.head, edict.criteria)
    with open_vault(run) as vault:
        result = vault.tree(edict.head)
        start = with_late_files(edict, vault, vault.tree(edict.start), result)
        delivery = deliver(run, vault, start, result)
        old, new = vault.write(start), vault.write(result)
        changed = differing(start, result)
        integration = Integration(
            changed=[printable(path) for path in changed],
            diffstat=diffstat(vault, old, new),
            diff=diff(vault, old, new),
            checks=checks,
            tests_touched=[printable(path) for path in changed if path in start and is_test(path)],
            files=delivery.files,
            notes=delivery.notes,
        )
        earlier = vault.read(start[path] for path in changed if path in start and _is_writing(path))
    writings = [_text(data) for path, data in delivery.contents.items() if _is_writing(path)]
    if not edict.project and len(writings) == 1 and len(writings[0]) <= PREVIEW_CHARS:
        integration.preview = writings[0]
    before = "\n".join(map(_text, earlier.values()))
    cited = trail.unfetched(run.store, edict.key, "\n".join(writings), before)
    integration.unfetched = cited[:MOST_UNFETCHED]
    return Integrated(integration)


def _is_writing(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in trail.WRITINGS


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").strip()


def gather(run: Run) -> Gathered:
    """Unmerged work is laid over the head file by file, so nothing can conflict."""
    edict = run.edict
    if edict.start is None or edict.head is None:
        return Gathered([])
    with open_vault(run) as vault:
        result = vault.tree(edict.head)
        for subtask in edict.subtasks.values():
            if subtask.merged or not (subtask.start and subtask.work):
                continue
            with suppress(StoreError, WorkshopError, ProjectError):
                before, after = vault.tree(subtask.start), vault.tree(subtask.work)
                for path in differing(before, after):
                    result.pop(path, None)
                    if path in after:
                        result[path] = after[path]
        start = with_late_files(edict, vault, vault.tree(edict.start), result)
        return Gathered(deliver(run, vault, start, result).files)
