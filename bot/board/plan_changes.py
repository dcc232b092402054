"""Pairs each part of a plan with what it was in the version before, so that the page can mark changes."""

from dataclasses import dataclass

from storage.records.forms import Plan, SubtaskSpec


@dataclass(frozen=True)
class SubtaskChange:
    old: SubtaskSpec | None
    """None if it is new."""
    new: SubtaskSpec | None
    """None if it was dropped."""


def subtask_changes(old: Plan, new: Plan) -> list[SubtaskChange]:
    """The new plan's subtasks, then those that it dropped.

    Planners renumber what is left after a drop, so the same description counts for more than the same id.
    """
    unpaired = list(old.subtasks)
    earlier: dict[str, SubtaskSpec] = {}
    for field in ("description", "id"):
        for spec in (each for each in new.subtasks if each.id not in earlier):
            same = [each for each in unpaired if getattr(each, field) == getattr(spec, field)]
            if same:
                earlier[spec.id] = next((each for each in same if each.id == spec.id), same[0])
                unpaired.remove(earlier[spec.id])
    kept = [SubtaskChange(earlier.get(spec.id), spec) for spec in new.subtasks]
    return kept + [SubtaskChange(spec, None) for spec in unpaired]
