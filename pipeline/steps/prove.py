"""Finds which checks are evidence for the merged work, and whether each subtask has one (rule E7)."""

import time
from dataclasses import dataclass

from config.text import clean
from pipeline.proof.evidence import Experiment
from pipeline.proof.file_roles import PROSE
from pipeline.proof.variants import Variants
from pipeline.steps.checks import MOST_NAMES, Checker
from pipeline.workspace.scratch_repo import differing
from storage.records.edict import Subtask
from storage.records.work import CheckResult, Proof


@dataclass
class Part:
    """The share of the change that one subtask made."""

    id: str
    variants: Variants
    paths: list[str]
    criteria: set[str]
    proved: bool = False

    @property
    def is_source(self) -> bool:
        return not all(map(PROSE.search, self.paths))


def prove(checker: Checker, variants: Variants, checks: list[CheckResult]) -> list[str]:
    """Set each check's `proof`. Returns the subtasks that changed source and have no evidence."""
    limits = checker.attempt.settings.limits
    deadline = time.monotonic() + limits.work_max_s / 2
    parts = _parts(checker, variants)
    subtasks = checker.attempt.edict.subtasks.values()
    earlier = [check for s in subtasks if s.verification for check in s.verification.checks]
    # The owner's suite goes last: it is the dearest, and may not be needed.
    for check in sorted(checks, key=lambda check: check.command == checker.suite):
        if check.doubt:
            check.proof = Proof(weakness=check.doubt)
            continue
        unsteady = {
            name for each in [check, *earlier] if each.command == check.command for name in each.unsteady
        }
        own = [part for part in parts if check.criterion in part.criteria]
        for part in own + [part for part in parts if part not in own]:
            proved = check.proof is not None and check.proof.holds
            # A check of one subtask that shows nothing of that subtask is not tried on all the others.
            foreign = own and part not in own and not (proved or check.named_tests)
            if foreign or (proved and (part.proved or not part.is_source)):
                continue
            needed = not any(each.proved for each in parts) or (part.is_source and not part.proved)
            tried = checker.check(check.command)
            experiment = Experiment(
                checker.runner, part.variants, tried, checker.runner.limit_s(tried), deadline, unsteady
            )
            proof = experiment.prove(part.paths, whole_suite=needed)
            part.proved |= proof.holds
            if check.proof is None or (proof.holds and not proved):
                check.proof = proof
        check.unsteady = sorted(unsteady)[:MOST_NAMES]
        check.proof = check.proof or Proof(weakness="no_change")
    return [part.id for part in parts if part.is_source and not part.proved]


def _parts(checker: Checker, variants: Variants) -> list[Part]:
    subtasks = [s for s in checker.attempt.edict.subtasks.values() if not s.helps]
    parts = []
    for subtask in subtasks:
        paths = [path for path in variants.change if len(subtasks) == 1 or clean(path) in subtask.changed]
        criteria = {criterion.id for criterion in [*subtask.spec.acceptance_criteria, *subtask.probes]}
        if paths:
            parts.append(Part(subtask.id, _seen_from(checker, variants, subtask, subtasks), paths, criteria))
    # Work that an earlier plan merged may belong to no subtask of this one.
    if rest := [path for path in variants.change if not any(path in part.paths for part in parts)]:
        parts.append(Part(", ".join(map(clean, rest[:3])), variants, rest, set()))
    return parts


def _seen_from(checker: Checker, variants: Variants, subtask: Subtask, subtasks: list[Subtask]) -> Variants:
    """Where two subtasks changed one file, the evidence of one must not pass for the other's.

    So the file is taken as this one found it, and as the next one did.
    """
    repo, began = checker.repo, subtask.first_start
    sharing = [s for s in subtasks if s is not subtask and not set(s.changed).isdisjoint(subtask.changed)]
    if began is None or not sharing:
        return variants
    start, work = repo.tree(began), dict(variants.work)
    later = []
    for other in sharing:
        if other.first_start:
            found = repo.tree(other.first_start)
            distance = int(repo.line("rev-list", "--count", f"{began.commit}..{other.first_start.commit}"))
            if any(clean(path) in subtask.changed for path in differing(start, found)) and distance:
                later.append((distance, other, found))
    for _, other, found in sorted(later, key=lambda each: -each[0]):
        work = {path: entry for path, entry in work.items() if clean(path) not in other.changed}
        work |= {path: entry for path, entry in found.items() if clean(path) in other.changed}
    return checker.variants(start, work)
