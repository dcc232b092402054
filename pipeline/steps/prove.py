"""Finds which checks are evidence for the merged work, and whether each subtask has one (rule E7)."""

import time
from dataclasses import dataclass

from config.text import clean
from pipeline.proof.evidence import Experiment
from pipeline.proof.file_roles import PROSE
from pipeline.proof.variants import Variants
from pipeline.steps.checks import Checker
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
    # The owner's suite goes last: it is the dearest, and may not be needed.
    for check in sorted(checks, key=lambda check: check.command == checker.suite):
        if check.doubt:
            check.proof = Proof(weakness=check.doubt)
            continue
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
                checker.runner, part.variants, tried, checker.runner.limit_s(tried), deadline
            )
            proof = experiment.prove(part.paths, whole_suite=needed)
            part.proved |= proof.holds
            if check.proof is None or (proof.holds and not proved):
                check.proof = proof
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
    """Where two subtasks changed one file, the earlier one's evidence must not pass for the later one's."""
    others = {path for other in subtasks if other is not subtask for path in other.changed}
    if subtask.first_start is None or others.isdisjoint(subtask.changed):
        return variants
    return checker.variants(checker.repo.tree(subtask.first_start), variants.work)
