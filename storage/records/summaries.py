"""Parts of a stored edict, for lists: they are much quicker to parse than the whole record."""

from pydantic import Field

from config.roles import Actor
from storage.records.base import Record, Stored
from storage.records.docket import HoldReason
from storage.records.edict import State, SubtaskState


class _StepSummary(Record):
    agent: Actor


class _QuestionSummary(Record):
    decision: int | None = None


class _SubtaskSummary(Record):
    state: SubtaskState


class EdictCard(Stored):
    """The few fields of an edict that the board shows, which are much quicker to read than the whole."""

    id: int
    title: str
    state: State
    priority: str
    project: str | None
    created_at: float
    strikes: int
    holds: dict[HoldReason, float | None]
    steps: dict[str, _StepSummary] = Field(alias="duties")
    questions: dict[str, _QuestionSummary]
    subtasks: dict[str, _SubtaskSummary]

    @property
    def agents(self) -> list[Actor]:
        return list(dict.fromkeys(step.agent for step in self.steps.values()))


class EdictHeading(Stored):
    """The few fields of an edict that a list needs, which are much quicker to read than the whole."""

    id: int
    title: str
    state: State
    holds: dict[HoldReason, float | None] = {}
