"""The forms that models fill in. Field descriptions are read by the model."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from config.roles import AgentId, Ministry
from storage.records.base import Record

Id = Annotated[str, Field(coerce_numbers_to_str=True)]
Priority = Literal["P0", "P1", "P2", "P3"]
Level = Literal["P0", "P1", "P2"]
RemedyAction = Literal["retry", "extend", "replace", "reassign", "take_over", "replan", "escalate"]


class Criterion(Record):
    id: Id = Field(description="Unique, such as C1")
    text: str
    # A blank command exits 0, and would pass for proof.
    check: Annotated[str, StringConstraints(strip_whitespace=True)] | None = Field(
        default=None, description="sh command, run offline in the files' root, that exits 0 if this is met"
    )


class SubtaskSpec(Record):
    id: Id = Field(description="Unique, such as T1")
    assigned_to: Ministry
    description: str = Field(description="All that the ministry needs to know to do it")
    depends_on: list[Id] = Field(default=[], description="Ids of the subtasks whose work it needs")
    paths: list[str] = Field(description="Globs of the files it may change")
    acceptance_criteria: list[Criterion]
    parallel_group: Id | None = Field(default=None, description="A hint only; depends_on sets the order")
    specialist: str | None = Field(default=None, description="Only one that the briefing lists")


class FastTrack(Record):
    assigned_to: Ministry = Field(description="gongbu code, hubu data, libu writing, xingbu tests")
    paths: list[str] = Field(description="The files to write")
    acceptance_criteria: list[Criterion]
    changes_tests: list[str] = Field(default=[], description="Existing tests that the order changes")


class EdictForm(Record):
    title: str = Field(description="Names the job in a few words")
    summary: str = Field(description="The court sees this and the message, not the earlier chat")
    priority: Priority = Field(default="P2", description="P0 only if told it is urgent")
    project: str | None = None
    fast_track: FastTrack | None = None
    follows: int | None = Field(default=None, description="A finished edict whose files it starts from")
    needs: list[Literal["deploy", "search"]] = Field(
        default=[], description="Only if it cannot be done without a live deployment, or a web search"
    )


class AskForm(Record):
    question: str
    options: list[str] = Field(description="2 to 4 short answers")


class AmendForm(Record):
    id: int
    text: str = Field(description="The change, spelled out")


class SteerForm(Record):
    id: int
    action: Literal["pause", "resume", "cancel"]


class LookForm(Record):
    question: str
    project: str | None = None


class OfferedCommand(Record):
    text: str
    when: str = ""


class OfferForm(Record):
    commands: list[OfferedCommand]


class NoNewsForm(Record):
    state: str = Field(default="", description="How things stand, for your next run to compare with")


class Prose(Record):
    """A plain-text answer: small talk, or what taizi looked up."""

    text: str


class Plan(Record):
    objective: str = Field(description="What the emperor will have, and anything that you assumed")
    approaches: list[str] = Field(description="Two or more, a line each: first the one you chose, and why")
    subtasks: list[SubtaskSpec]
    acceptance_criteria: list[Criterion] = Field(
        default=[], description="Only those that span subtasks; do not repeat a subtask's"
    )
    changes_tests: list[str] = Field(
        default=[],
        description="Paths of existing tests, or of what runs them, whose behaviour the order changes",
    )
    risk_notes: list[str] = []
    rollback: str = Field(description="How to undo the result, in a line")
    responses: list[str] = Field(default=[], description="After a veto: one for each reason, in order")

    @property
    def criteria(self) -> list[Criterion]:
        return [
            c for subtask in self.subtasks for c in subtask.acceptance_criteria
        ] + self.acceptance_criteria


class ReviewForm(Record):
    approve: bool
    reasons: list[str] = Field(default=[], description="One fault each: where, and what would go wrong")
    suggestions: list[str] = Field(default=[], description="How to mend each fault")


ORDER = "order"
"""The criterion that every audit has: all that was ordered is there, and the summary is true."""


class AuditResult(Record):
    criterion: Id = Field(description="Its id")
    met: bool
    evidence: str


class AuditForm(Record):
    approve: bool
    results: list[AuditResult]


class WorkForm(Record):
    summary: str = Field(
        description="In a few lines, for the emperor and for whoever builds on this: what you made and "
        "where, how you tested it, and what you assumed or left undone"
    )
    complete: bool = Field(default=True, description="False if any of the subtask is not done")
    answer: str = Field(default="", description="The result, for a job that rightly changes no file")


class Finding(Record):
    rule: str = Field(description='R01 to R10, "check", "bug" or "order"')
    path: str
    reason: str = Field(description="The line, what is wrong with it, and the cure")


class Probe(Record):
    text: str = Field(description="What it shows, in a few words for the emperor")
    check: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(
        description="sh command with an input that the ministry never saw; exits 0 if the work is right"
    )


class InspectionForm(Record):
    approve: bool
    findings: list[Finding] = []
    probes: list[Probe] = []


class ReportForm(Record):
    summary: str
    issues: list[str] = []
    recommendations: list[str] = []


class RemedyForm(Record):
    action: RemedyAction
    subtask: Id = Field(default="", description="Its id")
    note: str
    assigned_to: AgentId | None = Field(default=None, description="For reassign: a ministry")
    minutes: float | None = Field(default=None, description="For extend")
    paths: list[str] = Field(default=[], description="Further globs that this subtask may change")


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
    name: str = Field(default="", description="The tool to grant or revoke, or the new specialist's name")
    text: str = Field(default="", description="What to add to the prompt, or the specialist's brief")
    reason: str


Form = (
    EdictForm
    | AskForm
    | AmendForm
    | SteerForm
    | LookForm
    | OfferForm
    | NoNewsForm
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
