"""Everything that can happen to a docket."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from config.roles import AgentId
from config.words import Text
from pipeline.rules.authority import ToolRight
from storage.records.chat import File
from storage.records.docket import Overspend, Permission
from storage.records.forms import Form, Level, TodoItem
from storage.records.github import CiState, Comment, FailedJob, Issue, PullLink, PullState, PullUpdate
from storage.records.tasks import DirectChannel, Reform, TestChanges, WiderPaths
from storage.records.work import (
    CheckResult,
    CheckRun,
    HostAction,
    Integration,
    ProjectCommands,
    Publication,
    Snapshot,
    Verification,
    WorkSetup,
)

# How a step ends.


@dataclass(frozen=True)
class Answered:
    """A model's form, already free of `form_checks.objections`. A ping answers with `Prose`."""

    form: Form
    out_of_turns: bool = False
    """The model was told to answer with whatever it had."""
    by_fallback: bool = False


FaultKind = Literal["transient", "credentials", "invalid", "timeout", "breaker", "coder", "broken"]


@dataclass(frozen=True)
class Failed:
    """transient: worth retrying. credentials: a bad key, no credit or an unknown model; `detail` is the cure.
    invalid: the model refused, or gave no usable answer after its corrections. breaker: the agent takes no
    work. coder: the coding agent cannot work. broken: anything else that retrying will not mend."""

    kind: FaultKind
    detail: str
    retry_after: float | None = None
    progressed: bool = False
    """The model answered at least once in this attempt, so its retries start afresh."""
    form: Form | None = None
    """For `invalid`: the last well-typed form that drew objections."""
    billed: bool = False
    """The call that failed was paid for."""
    outage: bool = False
    """The provider is at fault: it is down, busy or silent."""
    by_fallback: bool = False


@dataclass(frozen=True)
class OverBudget:
    overspend: Overspend


@dataclass(frozen=True)
class NeedsApproval:
    """The same step runs again, with the permission in its `granted` or its `denied`."""

    permission: Permission


@dataclass(frozen=True)
class Transcribed:
    text: str | None
    """None if the recording is too long to be sent."""
    seconds: float
    usd: float


@dataclass(frozen=True)
class MessagesSplit:
    """Joined messages hold several requests. `starts` numbers those, from 1, that begin a new one."""

    starts: frozenset[int]


@dataclass(frozen=True)
class DebateSpent:
    """The debate's own budget leaves no room for this speech."""


@dataclass(frozen=True)
class ServersChecked:
    text: Text


@dataclass(frozen=True)
class HelpWanted:
    ministry: str
    text: str


@dataclass(frozen=True)
class Disputed:
    criterion: str
    reason: str


@dataclass(frozen=True)
class LeaveAsked:
    """The ministry asks for something that shangshu or menxia must confirm."""

    matter: WiderPaths | TestChanges | DirectChannel | Reform
    tool_rights: Mapping[str, ToolRight] = field(default_factory=dict)
    """With a `Reform`: the tools that can be granted or revoked, by name."""


@dataclass(frozen=True)
class Stuck:
    """The ministry cannot go on: a problem of level P0."""

    text: str


@dataclass(frozen=True)
class Prepared:
    """The starting tree; or, when the edict has one, its head with the late files added."""

    tree: Snapshot
    slow_tests: bool = False
    """The project's tests did not finish on it."""


@dataclass(frozen=True)
class Trial:
    """What a project's commands did on the starting tree. As an outcome, it needs the emperor's answer."""

    commands: ProjectCommands
    problem: Literal["setup", "test", "slow", "toolchain", "untried"] | None = None
    """test: it could not start. toolchain: nothing can run here. untried: there is no sandbox."""
    output: str = ""
    run: CheckRun | None = None
    """Of the tests."""
    tools: list[str] = field(default_factory=list)
    """Whose files the commands were found in. Empty if they are the owner's."""
    missing: list[str] = field(default_factory=list)
    """Programs that some of those tools need, and this host lacks."""


@dataclass(frozen=True)
class Baselined:
    checks: list[CheckResult]


@dataclass(frozen=True)
class Verified:
    verification: Verification


@dataclass(frozen=True)
class Merged:
    head: Snapshot


@dataclass(frozen=True)
class Conflicted:
    """`work` is the subtask's work merged with the edict's head, conflict markers and all."""

    paths: list[str]
    work: Snapshot


@dataclass(frozen=True)
class CaughtUp:
    """`work` is the subtask's work merged with `head`, with conflict markers in `conflicts`."""

    head: Snapshot
    work: Snapshot
    conflicts: list[str]


@dataclass(frozen=True)
class Integrated:
    integration: Integration


@dataclass(frozen=True)
class Published:
    publication: Publication


@dataclass(frozen=True)
class Unpublished:
    kept: list[str]
    """The branches that git would not remove."""


@dataclass(frozen=True)
class Gathered:
    files: list[File]


@dataclass(frozen=True)
class Diffed:
    """A short change is `text`. A long one is `file`, and `text` is its diffstat."""

    text: str
    file: File | None = None


@dataclass(frozen=True)
class HostActionRan:
    """`output` is for the emperor: what happened, the link, or the reason for refusing."""

    ok: bool
    output: str
    opened: PullLink | None = None
    next_offer: HostAction | None = None
    """A further way on, when this one did not lead to a pull request."""
    overtaken: bool = False
    """Someone else has pushed to the pull request since the work began."""


@dataclass(frozen=True)
class GitHubRead:
    issues: list[Issue]
    update: PullUpdate | None


@dataclass(frozen=True)
class PullRequestSeen:
    state: PullState
    head: str
    ci: CiState
    failed: bool = False
    """Whether some job has failed, though others may still run."""
    failures: list[FailedJob] = field(default_factory=list)
    """Only when they are news."""
    comments: list[Comment] = field(default_factory=list)
    """The new ones by people with write access."""
    read: list[str] = field(default_factory=list)
    """The ids of all new comments."""
    finished: list[int] = field(default_factory=list)
    """The follow-ups that will push nothing more."""


Request = HelpWanted | Disputed | LeaveAsked | Stuck
"""A ministry's step ends with one of these; the reply is the `note` of its next `Work`."""
CodeResult = (
    Prepared
    | Baselined
    | Verified
    | Merged
    | Conflicted
    | CaughtUp
    | Integrated
    | Published
    | Unpublished
    | Gathered
    | Diffed
    | HostActionRan
)


@dataclass(frozen=True)
class PageRead:
    digest: str
    text: str
    whole: bool


@dataclass(frozen=True)
class FeedRead:
    digest: str
    items: dict[str, str]
    """Each item's title, link and summary, by a digest of its id. Newest first."""


@dataclass(frozen=True)
class Unchanged:
    pass


@dataclass(frozen=True)
class Unreadable:
    why: str


Reading = PageRead | FeedRead | Unchanged | Unreadable


@dataclass(frozen=True)
class SourcesRead:
    """What each of a watch's addresses holds."""

    readings: dict[str, Reading]


Outcome = (
    Answered
    | Failed
    | OverBudget
    | NeedsApproval
    | Transcribed
    | MessagesSplit
    | DebateSpent
    | ServersChecked
    | Trial
    | Request
    | CodeResult
    | GitHubRead
    | PullRequestSeen
    | SourcesRead
)

# What passes between the edict that holds a pull request and its follow-ups.


@dataclass(frozen=True)
class FollowUpOpened:
    edict: int


@dataclass(frozen=True)
class FollowUpPushed:
    edict: int
    commit: str


@dataclass(frozen=True)
class FollowUpDeleted:
    edict: int


@dataclass(frozen=True)
class FollowingEnded:
    """A round of "Keep it green" that is under way must ask before it pushes."""


PullRequestNews = FollowUpOpened | FollowUpPushed | FollowUpDeleted | FollowingEnded

# What a step reports while it runs. The rules may refuse, with a reason for the model.


@dataclass(frozen=True)
class Started:
    pass


@dataclass(frozen=True)
class Checkpointed:
    work: Snapshot


@dataclass(frozen=True)
class WritesLost:
    paths: list[str]
    """All that the subtask has written and git does not keep, as of now."""


@dataclass(frozen=True)
class TodoSet:
    items: list[TodoItem]


@dataclass(frozen=True)
class ProblemNoted:
    level: Level
    text: str


@dataclass(frozen=True)
class NoteSent:
    recipient: str
    text: str


@dataclass(frozen=True)
class ActionProposed:
    name: str


@dataclass(frozen=True)
class GrantUsed:
    permission: Permission


@dataclass(frozen=True)
class SetupRuled:
    setup: WorkSetup


@dataclass(frozen=True)
class HostActionBegun:
    pass


@dataclass(frozen=True)
class TrialBegun:
    found: ProjectCommands


@dataclass(frozen=True)
class McpCallBegun:
    call: str
    """The tool's name and its arguments."""


@dataclass(frozen=True)
class McpCallEnded:
    result: str | None
    """None if it is not known whether the server acted."""


@dataclass(frozen=True)
class Troubled:
    """Something that the chat must hear of once, however many steps meet it. `trouble` has no spaces."""

    trouble: str
    text: Text


@dataclass(frozen=True)
class Noted:
    """An entry for the audit log, such as `tool_refused` with a reason that starts with R09."""

    action: str
    reason: str


Interim = (
    Started
    | Checkpointed
    | WritesLost
    | TodoSet
    | ProblemNoted
    | NoteSent
    | ActionProposed
    | GrantUsed
    | SetupRuled
    | HostActionBegun
    | TrialBegun
    | McpCallBegun
    | McpCallEnded
    | Troubled
    | Noted
)

# What the emperor does to an edict.


@dataclass(frozen=True)
class Cancel:
    """`words` is set when taizi inferred the wish from them."""

    words: str | None = None


@dataclass(frozen=True)
class Pause:
    pass


@dataclass(frozen=True)
class Resume:
    pass


@dataclass(frozen=True)
class Retry:
    pass


@dataclass(frozen=True)
class Hasten:
    pass


@dataclass(frozen=True)
class Kill:
    agent: AgentId


@dataclass(frozen=True)
class Amend:
    text: str
    files: list[File] = field(default_factory=list)
    gist: str = ""
    """taizi's reading of the emperor's text."""


@dataclass(frozen=True)
class SendFiles:
    pass


@dataclass(frozen=True)
class ShowDiff:
    pass


Order = Cancel | Pause | Resume | Retry | Hasten | Kill | Amend | SendFiles | ShowDiff
