"""The forms that models fill in. Field descriptions are read by the model."""

from typing import Literal

from pydantic import Field

from config.roles import AgentId, Ministry
from storage.records.base import Record

Priority = Literal["P0", "P1", "P2", "P3"]
Level = Literal["P0", "P1", "P2"]
RemedyAction = Literal["retry", "extend", "replace", "reassign", "take_over", "replan", "escalate"]


class Criterion(Record):
    id: str
    text: str
    check: str | None = Field(
        None, description="Shell command, run in the root, that exits 0 when this is met"
    )


class SubtaskSpec(Record):
    id: str
    assigned_to: Ministry
    description: str
    depends_on: list[str] = []
    paths: list[str] = Field(description="Globs of the files it may change")
    acceptance_criteria: list[Criterion]
    parallel_group: str | None = None
    specialist: str | None = None


class FastTrack(Record):
    assigned_to: Ministry
    paths: list[str]
    acceptance_criteria: list[Criterion]


class EdictForm(Record):
    title: str
    summary: str
    priority: Priority = "P2"
    project: str | None = None
    fast_track: FastTrack | None = None
    follows: int | None = Field(None, description="A finished edict whose result this starts from")
    needs: list[Literal["deploy", "search"]] = []


class AskForm(Record):
    question: str
    options: list[str]


class AmendForm(Record):
    id: int
    text: str


class SteerForm(Record):
    id: int
    action: Literal["pause", "resume", "cancel"]


class LookForm(Record):
    question: str
    project: str | None = None


class Prose(Record):
    """A plain-text answer: small talk, or what taizi looked up."""

    text: str


class Plan(Record):
    objective: str
    approaches: list[str]
    subtasks: list[SubtaskSpec]
    acceptance_criteria: list[Criterion] = []
    risk_notes: list[str] = []
    rollback: str
    responses: list[str] = []

    @property
    def criteria(self) -> list[Criterion]:
        return [
            c for subtask in self.subtasks for c in subtask.acceptance_criteria
        ] + self.acceptance_criteria


class ReviewForm(Record):
    approve: bool
    reasons: list[str] = []
    suggestions: list[str] = []


class AuditResult(Record):
    criterion: str
    met: bool
    evidence: str


class AuditForm(Record):
    approve: bool
    results: list[AuditResult]


class WorkForm(Record):
    summary: str


class Finding(Record):
    rule: str
    path: str
    reason: str


class InspectionForm(Record):
    approve: bool
    findings: list[Finding] = []


class ReportForm(Record):
    summary: str
    issues: list[str] = []
    recommendations: list[str] = []


class RemedyForm(Record):
    action: RemedyAction
    subtask: str = ""
    note: str
    assigned_to: Ministry | None = None
    minutes: float | None = None
    paths: list[str] = Field([], description="Further globs that this subtask may change")


class ConfirmForm(Record):
    approve: bool
    reason: str


class TodoItem(Record):
    text: str
    status: Literal["pending", "in_progress", "done"] = "pending"


class RosterChange(Record):
    """libu_hr's proposal to change an agent."""

    agent: AgentId
    change: Literal["prompt", "grant", "revoke", "specialist"]
    name: str = Field("", description="The tool to grant or revoke, or the new specialist's name")
    text: str = Field("", description="What to add to the prompt, or the specialist's brief")
    reason: str


Form = (
    EdictForm
    | AskForm
    | AmendForm
    | SteerForm
    | LookForm
    | Prose
    | Plan
    | ReviewForm
    | AuditForm
    | WorkForm
    | InspectionForm
    | ReportForm
    | RemedyForm
    | ConfirmForm
)
