"""What a step can be asked to do."""

from typing import Annotated, Literal

from pydantic import Field

from config.roles import AgentId
from storage.records.base import Record
from storage.records.chat import UserMessage
from storage.records.forms import Criterion, RosterChange
from storage.records.work import HostAction


class Triage(Record):
    kind: Literal["triage"] = "triage"
    message: UserMessage = Field(alias="remark")


class LookInto(Record):
    kind: Literal["answer"] = "answer"
    message: UserMessage = Field(alias="remark")
    question: str
    project: str | None = None


class Transcribe(Record):
    kind: Literal["transcribe"] = "transcribe"
    message: UserMessage


class Speech(Record):
    agent: AgentId
    round: int
    text: str


class Debate(Record):
    """Give the next speech on the message's question, or the recommendation."""

    kind: Literal["debate"] = "debate"
    id: str
    """Names the account that all its steps share."""
    message: UserMessage
    round: int = 1
    speeches: list[Speech] = []
    absent: dict[AgentId, str] = {}
    """Who could not answer, and why."""
    cut_short: bool = False
    """Its budget ran out."""


class ReadSources(Record):
    """Download a watch's addresses."""

    kind: Literal["read_sources"] = "read_sources"


class JudgeNews(Record):
    """Say what a watch has found, if it is worth a message. `news` is what has changed, by address."""

    kind: Literal["judge_news"] = "judge_news"
    message: UserMessage
    news: dict[str, str] = {}


class WritePlan(Record):
    """Plan the edict. `note` says why an approved plan has to be made again."""

    kind: Literal["plan"] = "plan"
    note: str = ""


class Review(Record):
    """Review the newest plan. A late review is of a plan that went ahead unreviewed."""

    kind: Literal["review"] = "review"
    late: bool = False


class Work(Record):
    """`note` is why the ministry is called again: findings, an order, or the answer to what it asked."""

    kind: Literal["work"] = "work"
    subtask: str
    note: str = ""
    minutes: float | None = None
    """The time that shangshu has allowed, in place of the usual."""


class Inspect(Record):
    kind: Literal["inspect"] = "inspect"
    subtask: str


class Remedy(Record):
    """With no subtask, the audit or a check on the merged work failed, and shangshu names one."""

    kind: Literal["remedy"] = "remedy"
    subtask: str | None
    cause: Literal["poor_work", "fault", "timeout", "problem", "conflict", "audit"]
    detail: str


class RewriteCheck(Record):
    """zhongshu submits the plan again; only the disputed criterion is taken from it."""

    kind: Literal["rewrite_check"] = "rewrite_check"
    subtask: str
    criterion: str
    reason: str


class ReviewCheck(Record):
    kind: Literal["review_check"] = "review_check"
    subtask: str
    rewritten: Criterion
    reason: str


class WriteReport(Record):
    kind: Literal["report"] = "report"


class Audit(Record):
    kind: Literal["audit"] = "audit"


class Cancellation(Record):
    kind: Literal["cancel"] = "cancel"
    words: str


class WiderPaths(Record):
    kind: Literal["paths"] = "paths"
    paths: list[str]
    reason: str


class TestChanges(Record):
    """More paths for the plan's `changes_tests`."""

    kind: Literal["tests"] = "tests"
    paths: list[str]
    reason: str


class DirectChannel(Record):
    kind: Literal["channel"] = "channel"
    ministry: AgentId
    scope: str


class Reform(Record):
    """A late one is an emergency grant that is already in force."""

    kind: Literal["reform"] = "reform"
    change: RosterChange
    late: bool = False


class Reinstatement(Record):
    """Should an agent whose breaker tripped take work again? libu_hr is asked, then menxia."""

    kind: Literal["reinstate"] = "reinstate"
    agent: AgentId
    faults: list[str]
    diagnosis: str | None = None


Matter = Annotated[
    Cancellation | WiderPaths | TestChanges | DirectChannel | Reform | Reinstatement,
    Field(discriminator="kind"),
]


class Confirm(Record):
    kind: Literal["confirm"] = "confirm"
    matter: Matter
    subtask: str | None = None


class Ping(Record):
    """Find out whether the agent's model answers, on behalf of a step that waits for the result."""

    kind: Literal["probe"] = "probe"
    step: str | None = Field(default=None, alias="duty")


class Prepare(Record):
    """Build the starting tree: the project or the edict that this follows, and the attachments."""

    kind: Literal["prepare"] = "prepare"


class Baseline(Record):
    """Run every check on the starting tree."""

    kind: Literal["baseline"] = "baseline"


class Verify(Record):
    kind: Literal["verify"] = "verify"
    subtask: str


class Merge(Record):
    kind: Literal["merge"] = "merge"
    subtask: str


class CatchUp(Record):
    """Bring what has been merged or attached meanwhile into the files of a subtask that resumes."""

    kind: Literal["catch_up"] = "catch_up"
    subtask: str


class Integrate(Record):
    kind: Literal["integrate"] = "integrate"


class Publish(Record):
    kind: Literal["publish"] = "publish"


class Unpublish(Record):
    """Remove any branch that an interrupted `Publish` had already made."""

    kind: Literal["unpublish"] = "unpublish"


class Gather(Record):
    """Collect the work so far, merged or not."""

    kind: Literal["gather"] = "gather"
    as_diff: bool = False


class RunHostAction(Record):
    """Run an approved offer on the host. Once begun, it is never run again unasked."""

    kind: Literal["errand"] = "errand"
    offer: HostAction
    begun: bool = False


class ReadGitHub(Record):
    """Read the issues that the order names, and the pull request that it is to update."""

    kind: Literal["read_github"] = "read_github"


class WatchPullRequest(Record):
    """Look at the edict's pull request. The step runs again and again, until following ends."""

    kind: Literal["watch_pull_request"] = "watch_pull_request"


ChatTask = Triage | LookInto | Transcribe | Debate | JudgeNews
"""Those that serve one message in a chat."""


class CheckServers(Record):
    """Try one MCP server or all of them, after finishing the sign-in that ended at `address`, if given."""

    kind: Literal["check_servers"] = "check_servers"
    server: str | None = None
    address: str | None = None


GitHubTask = ReadGitHub | WatchPullRequest
CodeTask = (
    GitHubTask
    | Prepare
    | Baseline
    | Verify
    | Merge
    | CatchUp
    | Integrate
    | Publish
    | Unpublish
    | Gather
    | RunHostAction
    | ReadSources
    | CheckServers
)
AgentTask = (
    Triage
    | LookInto
    | Transcribe
    | Debate
    | JudgeNews
    | WritePlan
    | Review
    | Work
    | Inspect
    | Remedy
    | RewriteCheck
    | ReviewCheck
    | WriteReport
    | Audit
    | Confirm
    | Ping
)
Task = Annotated[AgentTask | CodeTask, Field(discriminator="kind")]
