"""Examining and collecting the edict's work as a whole."""

from contextlib import suppress
from pathlib import PurePosixPath

from config.text import clean
from pipeline.engine.attempt import Attempt
from pipeline.projects import ProjectError
from pipeline.research import trail
from pipeline.rules.events import Gathered, Integrated
from pipeline.steps.checks import Checker
from pipeline.steps.deliverables import deliver, with_late_files
from pipeline.steps.diffs import diff, diffstat
from pipeline.steps.prove import prove
from pipeline.workspace import WorkspaceError
from pipeline.workspace.scratch_repo import differing, open_scratch_repo
from storage.records.work import Integration
from storage.store import StoreError

PREVIEW_CHARS = 2500
MOST_UNFETCHED = 20


def integrate(attempt: Attempt) -> Integrated:
    edict = attempt.edict
    assert edict.start and edict.head
    with open_scratch_repo(attempt.scope) as repo:
        checker = Checker(attempt, repo)
        result = checker.runner.tree(edict.head)
        start = with_late_files(edict, repo, repo.tree(edict.start), result)
        variants = checker.variants(start, result)
        checks = checker.examine(variants, [*edict.criteria, *edict.probes])
        deliverable = all(check.passed for check in checks) and not edict.accepted
        delivery = deliver(attempt, repo, start, result)
        old, new = repo.write(start), repo.write(result)
        integration = Integration(
            changed=[clean(path) for path in variants.changed],
            diffstat=diffstat(repo, old, new),
            diff=diff(repo, old, new),
            unproved=prove(checker, variants, checks) if deliverable else [],
            checks=checks,
            tests_touched=[clean(path) for path in variants.altered_tests],
            files=delivery.files,
            notes=delivery.notes,
        )
        earlier = repo.read(start[path] for path in variants.changed if path in start and _is_writing(path))
    writings = {path: _text(data) for path, data in delivery.contents.items() if _is_writing(path)}
    if (
        not edict.project
        and len(writings) == 1
        and len(text := next(iter(writings.values()))) <= PREVIEW_CHARS
    ):
        integration.preview = text
    writings |= {subtask.id: subtask.answer for subtask in edict.subtasks.values() if subtask.answer}
    research = [
        text for path, text in writings.items() if trail.is_research(attempt.store, edict, path, text)
    ]
    before = "\n".join(map(_text, earlier.values()))
    cited = trail.unfetched(attempt.store, edict.key, "\n".join(research), before)
    integration.unfetched = cited[:MOST_UNFETCHED]
    return Integrated(integration)


def _is_writing(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in trail.WRITINGS


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").strip()


def gather(attempt: Attempt) -> Gathered:
    """Unmerged work is laid over the head file by file, so nothing can conflict."""
    edict = attempt.edict
    if edict.start is None or edict.head is None:
        return Gathered([])
    with open_scratch_repo(attempt.scope) as repo:
        result = repo.tree(edict.head)
        for subtask in edict.subtasks.values():
            if subtask.merged or not (subtask.start and subtask.work):
                continue
            with suppress(StoreError, WorkspaceError, ProjectError):
                before, after = repo.tree(subtask.start), repo.tree(subtask.work)
                for path in differing(before, after):
                    result.pop(path, None)
                    if path in after:
                        result[path] = after[path]
        start = with_late_files(edict, repo, repo.tree(edict.start), result)
        return Gathered(deliver(attempt, repo, start, result).files)
