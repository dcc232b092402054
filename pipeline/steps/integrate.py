"""Examining and collecting the edict's work as a whole."""

from contextlib import suppress
from pathlib import PurePosixPath

from config.decoding import decode
from config.text import clean
from pipeline.engine.attempt import Attempt
from pipeline.projects import ProjectError, submodules
from pipeline.research import trail
from pipeline.rules.events import Diffed, Gathered, Integrated
from pipeline.steps.checks import Checker
from pipeline.steps.deliverables import deliver, with_late_files
from pipeline.steps.diffs import diff, diffstat, for_chat, short_diff, whole_diff
from pipeline.steps.prove import prove
from pipeline.workspace import WorkspaceError
from pipeline.workspace.scratch_repo import ScratchRepo, Tree, differing, open_scratch_repo
from storage import blobs
from storage.errors import FileGone
from storage.records.edict import Edict
from storage.records.work import Integration

PREVIEW_CHARS = 2500
MOST_UNFETCHED = 20


def integrate(attempt: Attempt) -> Integrated:
    edict = attempt.edict
    assert edict.start and edict.head
    with open_scratch_repo(attempt.scope) as repo:
        checker = Checker(attempt, repo)
        checker.set_up(edict.head)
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
            notes=[*delivery.notes, *_missing_submodules(attempt)],
        )
        integration.short_diff = short_diff(integration.diff, attempt.settings)
        if checker.not_installed:
            files = ", ".join(checker.not_installed)
            integration.notes.append(attempt.words.line("step.not_installed", files=files))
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


def _missing_submodules(attempt: Attempt) -> list[str]:
    base = attempt.edict.head.base if attempt.edict.head else None
    every = submodules.listed(attempt.scope.mirror(base), base) if base else None
    return [
        attempt.words.line("repo.empty_submodule", path=each.path, cause=each.problem)
        for each in every or []
        if each.problem
    ]


def _is_writing(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in trail.WRITINGS


def _text(data: bytes) -> str:
    return decode(data).text.strip()


def gather(attempt: Attempt) -> Gathered:
    edict = attempt.edict
    if edict.start is None or edict.head is None:
        return Gathered([])
    with open_scratch_repo(attempt.scope) as repo:
        return Gathered(deliver(attempt, repo, *_so_far(edict, repo)).files)


def gather_diff(attempt: Attempt) -> Diffed:
    edict = attempt.edict
    assert edict.head
    try:
        with open_scratch_repo(attempt.scope) as repo:
            old, new = map(repo.write, _so_far(edict, repo))
            change, stat = whole_diff(repo, old, new), diffstat(repo, old, new)
            # A cancelled edict's unmerged work may be all that it had, and be gone.
            for subtask in [] if change else edict.unmerged:
                repo.load(subtask.work or edict.head)
    except (FileGone, ProjectError):
        if edict.open:
            raise
        # The bundles have expired, or the project is gone.
        if edict.integration is None:
            raise WorkspaceError(attempt.words.line("diff.expired")) from None
        change, stat = edict.integration.diff, edict.integration.diffstat
    if (short := short_diff(change, attempt.settings)) or not change:
        return Diffed(short)
    data = for_chat(change, attempt.settings).encode()
    return Diffed(stat, blobs.put_file(attempt.store, f"edict-{edict.id}.diff", data))


def _so_far(edict: Edict, repo: ScratchRepo) -> tuple[Tree, Tree]:
    """The files before and now. Unmerged work is laid over the head file by file, so nothing can conflict."""
    assert edict.start and edict.head
    result = repo.tree(edict.head)
    for subtask in edict.unmerged:
        if not (subtask.start and subtask.work):
            continue
        with suppress(FileGone, WorkspaceError, ProjectError):
            before, after = repo.tree(subtask.start), repo.tree(subtask.work)
            for path in differing(before, after):
                result.pop(path, None)
                if path in after:
                    result[path] = after[path]
    return with_late_files(edict, repo, repo.tree(edict.start), result), result
