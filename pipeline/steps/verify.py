"""Examining one subtask's submitted work (rules E1, E4 and F3)."""

import posixpath
from collections import Counter

from config.decoding import decode, is_text
from config.text import clean
from pipeline.engine.attempt import Attempt
from pipeline.rules.events import Verified
from pipeline.rules.paths import allows
from pipeline.scanners.changes import Change
from pipeline.scanners.dependencies import find_pip_audit
from pipeline.scanners.scan import MOST_FINDINGS, scan
from pipeline.steps.checks import Checker
from pipeline.steps.deliverables import with_late_files
from pipeline.steps.diffs import diff
from pipeline.workspace.scratch_repo import LINK, ScratchRepo, Tree, differing, open_scratch_repo, within
from storage.records.edict import Subtask
from storage.records.forms import Finding
from storage.records.work import CheckResult, Snapshot, Verification

SCANNED_BYTES = 20 * 2**20
ASCII_ONLY = bytes(range(128)) + bytes(128)
CONFLICT_MARKERS = ("<<<<<<< ", ">>>>>>> ")


def verify(attempt: Attempt, subtask: Subtask) -> Verified:
    start = subtask.start or attempt.edict.head
    assert start
    work = subtask.work or start
    with open_scratch_repo(attempt.scope) as repo:
        checks = _checks(Checker(attempt, repo), subtask, start, work)
        if subtask.inspection and subtask.verification:
            return Verified(subtask.verification.model_copy(update={"checks": checks}))
        old, new = repo.tree(start), repo.tree(work)
        changes, unread = _changes(repo, old, new)
        shown = diff(repo, start.commit, work.commit)
    changed = [clean(path) for path in differing(old, new)]
    found = scan(changes, attempt.words, find_pip_audit())
    found.not_checked += [
        attempt.words.line("red_line.too_big", path=path) for path in unread[:MOST_FINDINGS]
    ]
    outside = attempt.words.line("red_line.outside_paths", paths=", ".join(subtask.paths))
    strayed = [path for path in changed if not allows(subtask.paths, path)]
    found.certain += [Finding(rule="R09", path=path, reason=outside) for path in strayed[:MOST_FINDINGS]]
    links = {clean(path) for path, entry in new.items() if entry.mode == LINK}
    found.possible += [
        Finding(rule="R06", path=change.path, reason=attempt.words.line("red_line.link_out"))
        for change in changes
        if change.path in links and _leads_out(change)
    ][:MOST_FINDINGS]
    if subtask.conflicts:
        found.certain += [
            Finding(rule="D4", path=change.path, reason=attempt.words.line("red_line.conflict_markers"))
            for change in changes
            if any(line.startswith(CONFLICT_MARKERS) for _, line in change.added_lines())
        ]
    return Verified(Verification(changed=changed, diff=shown, checks=checks, scan=found))


def _checks(checker: Checker, subtask: Subtask, start: Snapshot, work: Snapshot) -> list[CheckResult]:
    """Its own checks and probes, and the owner's tests, so that it hears of any fault before the merge."""
    edict, runner = checker.attempt.edict, checker.runner
    assert edict.start
    criteria = [*subtask.spec.acceptance_criteria, *subtask.probes]
    if all(criterion.check != checker.suite for criterion in criteria):
        criteria += [criterion for criterion in edict.criteria if criterion.check == checker.suite][-1:]
    others = [other for other in edict.subtasks.values() if other.id != subtask.id and not other.helps]
    merged_since = start != edict.head
    pending = [s for s in others if not s.merged or (merged_since and s.id not in subtask.spec.depends_on)]
    # The last to merge answers for the whole. One before it answers only for what it did itself.
    alone = pending or any(other.waived for other in others)
    checker.set_up(work)
    before, after = runner.tree(start if alone else edict.start), runner.tree(work)
    variants = checker.variants(with_late_files(edict, checker.repo, before, after), after)
    return checker.examine(variants, criteria, pending)


def _leads_out(link: Change) -> bool:
    target = posixpath.normpath(posixpath.join(posixpath.dirname(link.path), link.text))
    return target.split("/")[0] in ("", "..", ".git")


def _changes(repo: ScratchRepo, old: Tree, new: Tree) -> tuple[list[Change], list[str]]:
    """The files to scan, and the paths of those that are too big.

    A line is added if the file did not hold it before. A new file is compared with the removed ones, so that
    moving a file does not make its old faults this subtask's.
    """
    known = {entry.id for path, entry in old.items() if path not in new}
    written = {path: entry for path, entry in new.items() if old.get(path) != entry and entry.id not in known}
    fitting = within(written, SCANNED_BYTES)
    removed = within({path: entry for path, entry in old.items() if path not in new}, SCANNED_BYTES)
    earlier = within({path: old[path] for path in fitting if path in old}, 2 * SCANNED_BYTES)
    contents = repo.read([*fitting.values(), *removed.values(), *earlier.values()])
    texts = {id: _scanned_text(data) for id, data in contents.items()}
    moved = Counter(line.rstrip() for entry in removed.values() for line in texts[entry.id].split("\n"))
    changes = []
    for path, entry in fitting.items():
        before = Counter(map(str.rstrip, texts[earlier[path].id].split("\n"))) if path in earlier else moved
        added = set()
        for number, line in enumerate(map(str.rstrip, texts[entry.id].split("\n")), 1):
            if before[line] > 0:
                before[line] -= 1
            else:
                added.add(number)
        changes.append(Change(clean(path), texts[entry.id], added))
    return changes, [clean(path) for path in written if path not in fitting]


def _scanned_text(data: bytes) -> str:
    """Of a binary file only the ASCII, where a key could be.

    Decoding all of it would take four times its size, and hold up the thread that renews the lease.
    """
    return decode(data).text if is_text(data) else data.translate(ASCII_ONLY).decode("ascii")
