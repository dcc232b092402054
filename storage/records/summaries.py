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


class EdictHeading(Stored):
    """What a list in the chat shows of an edict."""

    id: int
    title: str
    state: State
    holds: dict[HoldReason, float | None] = {}


class EdictCard(EdictHeading):
    """What the board's overview shows of an edict."""

    priority: str
    project: str | None
    created_at: float
    strikes: int
    steps: dict[str, _StepSummary] = Field(alias="duties")
    questions: dict[str, _QuestionSummary]
    subtasks: dict[str, _SubtaskSummary]

    @property
    def agents(self) -> list[Actor]:
        return list(dict.fromkeys(step.agent for step in self.steps.values()))
