"""An edict: everything the court knows about one order."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from config.roles import Actor, AgentId
from storage.records.base import Record, Stored
from storage.records.chat import File, Person
from storage.records.docket import SETUP_NEEDS, Docket, HoldReason, Need, Step
from storage.records.forms import (
    AuditForm,
    Criterion,
    InspectionForm,
    Level,
    Plan,
    Priority,
    ReportForm,
    ReviewForm,
    SubtaskSpec,
    TodoItem,
)
from storage.records.github import Feedback, Issue, PullRequest, PullUpdate
from storage.records.report import Report
from storage.records.tasks import Confirm, Gather
from storage.records.work import (
    CheckResult,
    Integration,
    ProjectCommands,
    Publication,
    Snapshot,
    Verification,
    WorkSetup,
)


class State(StrEnum):
    PENDING = "Pending"
    TAIZI = "Taizi"
    ZHONGSHU = "Zhongshu"
    MENXIA = "Menxia"
    ASSIGNED = "Assigned"
    NEXT = "Next"
    DOING = "Doing"
    REVIEW = "Review"
    PENDING_CONFIRM = "PendingConfirm"
    BLOCKED = "Blocked"
    DONE = "Done"
    CANCELLED = "Cancelled"


SubtaskState = Literal["pending", "assigned", "in_progress", "blocked", "done", "auditing", "rejected"]
Mode = Literal["full", "fast_track", "imperial_direct"]


class PlanVersion(Record):
    """One plan, with what menxia made of it."""

    plan: Plan
    author: AgentId
    at: float
    review: ReviewForm | None = None
    strict: bool = False
    """A failure anywhere inside one of its checks fails that check. Planners were not always told so."""


class Inquiry(Record):
    """zhongshu's one question to the emperor."""

    question: str
    place: int
    """How many instructions there were when it was asked. The next one answers it."""
    note: str = ""
    """That of the `WritePlan` which it interrupted."""


class Subtask(Record):
    spec: SubtaskSpec
    assigned_to: AgentId
    paths: list[str]
    state: SubtaskState = "pending"
    start: Snapshot | None = None
    """What its diff is taken against."""
    first_start: Snapshot | None = None
    """What it began from, before any conflict or mending."""
    work: Snapshot | None = None
    """Its last checkpoint."""
    todo: list[TodoItem] = []
    summary: str = ""
    answer: str = ""
    unfinished: Literal["admitted", "out_of_turns"] | None = None
    probes: list[Criterion] = []
    """xingbu's own checks of it."""
    probes_made: int = 0
    lost: list[str] = []
    """Files that it wrote and that git does not keep."""
    changed: list[str] = []
    """The files that its merged work changed."""
    verification: Verification | None = None
    inspection: InspectionForm | None = None
    cleared: bool = False
    """Through its gates, and waiting for its turn to merge."""
    merged: bool = False
    waived: bool = False
    """The emperor took it as it stands."""
    rejections: int = 0
    redos: int = 0
    remedies: int = 0
    conflicts: int = 0
    disputes: int = 0
    requests: int = 0
    failed_by: list[AgentId] = []
    coder_failed: bool = False
    coder_failed_on_fallback: bool = False
    """The built-in ministry does the work, but only while the second provider serves."""
    """A coding agent could not work on it, so built-in ministries do from now on."""
    trouble: str = ""
    helps: str | None = None
    """The subtask that asked for this one, and gets its result."""
    queued_behind: str | None = None

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def finished(self) -> bool:
        return self.state in ("done", "auditing") or (self.waived and not self.cleared)


class Problem(Record):
    subtask: str
    level: Level
    text: str


class NoteChannel(Record):
    """A direct channel between two ministries."""

    subtask: str
    between: tuple[AgentId, AgentId]
    scope: str
    until: float


class Note(Record):
    sender: AgentId
    recipient: AgentId
    text: str


class PendingMove(Record):
    """A high-risk move that waits in PendingConfirm."""

    origin: State
    target: State
    confirmer: AgentId


class Edict(Docket):
    id: int
    title: str
    summary: str
    request: str
    """The emperor's words, never cut or cleaned."""
    sender: Person
    created_at: float
    priority: Priority = "P2"
    attachments: list[File] = []
    instructions: list[str] = []
    """What the emperor said later, equally untouched."""
    late_files: list[File] = []
    """Attachments that came with an amendment, and are not in the tree yet."""
    project: str | None = None
    follows: int | None = None
    mode: Mode = "full"
    state: State = State.PENDING
    parked: PendingMove | None = None
    closed_at: float | None = None
    allowance: float = 1
    """The multiple of the configured budget that the emperor has allowed."""
    grants: list[Need] = []

    found_commands: ProjectCommands | None = None
    """Found in the project's files, and not yet accepted."""
    trial_waived: bool = False
    """The emperor goes ahead without those, or with tests that cannot start."""
    test_commands: list[str] = []
    """Each test command that the project has had during this edict, with the one in force last."""
    tests_cut_off_s: float | None = None
    """The limit that the emperor has been told is too short for the project's tests."""

    inquiry: Inquiry | None = None
    versions: list[PlanVersion] = []
    strikes: int = 0
    must_adopt_view: bool = False
    """The emperor has sided with menxia's last veto."""
    replans: int = 0
    plan: Plan | None = None
    """The approved plan, with the project's test command among its criteria."""
    unreviewed: bool = False
    told_of_weak_checks: bool = False
    changes_tests: list[str] = []
    """Globs of the owner's tests that the work may change."""
    approved_checks: list[str] = []
    """With no sandbox: the commands that the emperor has allowed, on any version of the files."""
    setups: list[WorkSetup] = []

    subtasks: dict[str, Subtask] = {}
    set_aside: list[Subtask] = []
    """Unfinished when the plan was given up. The next plan resumes those that it repeats."""
    problems: list[Problem] = []
    links: list[NoteChannel] = []
    notes: list[Note] = []
    actions: list[str] = []
    """The project's actions that bingbu has proposed."""
    changed_agents: bool = False
    remarks: list[str] = []
    """What the report must mention besides: stand-ins, waivers, rewritten checks."""

    start: Snapshot | None = None
    head: Snapshot | None = None
    """The merged work."""
    merged: bool = False
    """Some work is in `head`, though a new plan may since have dropped the subtask that did it."""
    baseline: list[CheckResult] = []
    integration: Integration | None = None
    account: ReportForm | None = None
    """shangshu's account of the work."""
    audit: AuditForm | None = None
    audit_rejections: int = 0
    trouble: str = ""
    """Why the result was last put to the emperor."""
    accepted: bool = False
    """The emperor has taken the work unfinished."""
    publication: Publication | None = None
    half_published: list[Snapshot] = []
    """Heads whose publishing was interrupted, and which may have a branch."""
    report: Report | None = None

    issues: list[Issue] = []
    pasted_issue: str = ""
    """What the emperor sent in place of an issue that could not be read."""
    feedback: Feedback | None = None
    update: PullUpdate | None = None
    pull_request: PullRequest | None = None

    @property
    def open(self) -> bool:
        return self.state not in (State.DONE, State.CANCELLED)

    @property
    def criteria(self) -> list[Criterion]:
        return self.plan.criteria if self.plan else []

    @property
    def probes(self) -> list[Criterion]:
        return [probe for subtask in self.subtasks.values() for probe in subtask.probes]

    @property
    def waived_criteria(self) -> set[str]:
        waived = [s for s in self.subtasks.values() if s.waived]
        return {c.id for s in waived for c in [*s.spec.acceptance_criteria, *s.probes]}

    @property
    def has_result_beside_files(self) -> bool:
        return bool(self.actions or self.changed_agents or any(s.answer for s in self.subtasks.values()))

    @property
    def unmerged(self) -> list[Subtask]:
        """The subtasks with work that `head` lacks."""
        return [s for s in [*self.set_aside, *self.subtasks.values()] if s.work and not s.merged]

    @property
    def uninspected(self) -> list[Subtask]:
        """xingbu's own work, which only the audit covers (rule E2)."""
        return [s for s in self.subtasks.values() if s.assigned_to == "xingbu" and not s.helps]

    def keep_setup(self, setup: WorkSetup, step: Step) -> None:
        """It replaces any ruling on the same dependencies, and uses up the step's leave."""
        self.setups = [*(each for each in self.setups if each.dependencies != setup.dependencies), setup]
        step.granted = [each for each in step.granted if each.need not in SETUP_NEEDS]

    def runs(self, step: Step) -> bool:
        if isinstance(step.task, Gather):
            return not step.waiting
        if self.parked and self.parked.target is State.CANCELLED:
            deciding = isinstance(step.task, Confirm) and step.task.matter.kind == "cancel"
            return deciding and super().runs(step)
        return super().runs(step)


class _StepSummary(Record):
    agent: Actor


class _QuestionSummary(Record):
    decision: int | None = None


class SubtaskSummary(Record):
    state: SubtaskState
    waived: bool = False


class EdictHeading(Stored):
    """What a list in the chat shows of an edict. It is much quicker to parse than the whole record."""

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
    parked: PendingMove | None = None
    accepted: bool = False
    steps: dict[str, _StepSummary] = Field(alias="duties")
    questions: dict[str, _QuestionSummary]
    subtasks: dict[str, SubtaskSummary]

    @property
    def agents(self) -> list[Actor]:
        return list(dict.fromkeys(step.agent for step in self.steps.values()))
