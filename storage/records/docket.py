"""Dockets: the records that hold steps and questions. An edict, a chat's desk, a watch or the court."""

from typing import Literal

from pydantic import Field

from config.roles import Actor, AgentId, Ministry
from config.words import Text
from storage.records.base import Record, Stored
from storage.records.chat import Chat, File, Option, Person, UserMessage
from storage.records.forms import EdictForm, RosterChange
from storage.records.github import Feedback
from storage.records.tasks import Task

HoldReason = Literal["paused", "cancelling", "budget", "credentials", "outage", "breaker"]
Need = Literal["network", "command", "toolbox", "package", "fetch", "setup", "host_setup", "mcp"]
SETUP_NEEDS = ("setup", "host_setup")
"""To run a project's setup on a model's work: in the sandbox, or on a host that has none."""
QuestionKind = Literal[
    "three_strikes",
    "escalation",
    "audit",
    "replan",
    "stalled",
    "cancel",
    "paused",
    "budget",
    "credentials",
    "approval",
    "plan",
    "missing",
    "trial",
    "reform",
    "offer",
    "pull_request",
    "clarify",
    "inquiry",
    "breaker",
]


class Permission(Record):
    need: Need
    subject: str
    """Exactly what is asked for: the command, the packages or the address."""


class Overspend(Record):
    scope: Literal["edict", "daily", "monthly"]
    period: str = ""
    """The day (2026-12-25) or the month (2026-12)."""
    unit: Literal["usd", "tokens"]
    spent: float
    base: float
    """The configured limit, before any raise."""
    resets_at: float | None = None


class Step(Record):
    """A task assigned to an actor. The engine keeps the queues in line with these."""

    id: str
    agent: Actor
    task: Task
    conversation: str
    """Steps with the same key continue one conversation, and never run at the same time."""
    attempt: int = 0
    """Raised to have the step run again."""
    retries: int = 0
    timeouts: int = 0
    failed_at_cost: bool = False
    """Its last try was paid for, and gave nothing."""
    costly_outages: int = 0
    """How often it has waited out such a failure since its model last replied."""
    not_before: float = 0
    waiting: bool = False
    """Paused until a question or a ping is answered."""
    error: str = ""
    granted: list[Permission] = []
    denied: list[Permission] = []
    mcp_call: str | None = None
    """An approved call to an MCP server that has begun, and has no result yet."""


class Question(Record):
    id: str
    kind: QuestionKind
    text: Text
    options: list[Option]
    subtask: str | None = None
    step: str | None = Field(default=None, alias="duty")
    permission: Permission | None = None
    overspend: Overspend | None = None
    change: RosterChange | None = None
    message: UserMessage | None = Field(default=None, alias="remark")
    agent: AgentId | None = None
    grants: bool = False
    """Answering gives a right or money, which no guest may do."""
    shared: str | None = None
    """Questions in one chat with the same key are asked once and answered together."""
    remind_at: float | None = None
    decision: int | None = None


class Docket(Stored):
    key: str
    chat: Chat
    serial: int = 0
    steps: dict[str, Step] = Field(default={}, alias="duties")
    questions: dict[str, Question] = {}
    holds: dict[HoldReason, float | None] = {}
    """Why nothing runs, each with the time when it lifts by itself."""
    restarts: dict[str, int] = {}
    """How often each agent's conversation has been begun anew."""
    raised_from: dict[str, tuple[float, float]] = {}
    """The limits in dollars and in tokens on which each budget raise was allowed, by `Overspend.period`."""
    time_factor: int = 1
    """The multiple of the agents' time limits that the emperor has allowed."""

    @property
    def held(self) -> HoldReason | None:
        return next(iter(self.holds), None)

    @property
    def wake_at(self) -> float | None:
        times = [*self.holds.values(), *(question.remind_at for question in self.questions.values())]
        return min((at for at in times if at is not None), default=None)

    def runs(self, step: Step) -> bool:
        return not self.holds and not step.waiting


class ChatLine(Record):
    """One turn of the recent chat."""

    person: str
    """The key of the person who spoke, or was spoken to."""
    speaker: Literal["person", "taizi"]
    text: str
    files: list[File] = []


class EdictRequest(Record):
    """An order that is to be opened as an edict. With no form, no model has read it."""

    message: UserMessage = Field(alias="remark")
    form: EdictForm | None = None
    ministry: Ministry | None = None
    """Set for a direct order."""
    feedback: Feedback | None = None
    project: str | None = None


class Desk(Docket):
    """The triage state of one chat: what taizi has yet to read, and the recent conversation."""

    queue: list[UserMessage] = []
    """Messages that wait behind the one being triaged."""
    trays: dict[str, list[File]] = {}
    """Files that came with no words, by sender."""
    history: list[ChatLine] = []
    offered: dict[int, EdictRequest] = {}
    """Recent messages that were answered, and may still be made edicts."""
    offers_made: int = 0
    recent_edicts: list[int] = []
    unheard: dict[int, UserMessage] = {}
    """Recent voice notes that could not be transcribed, and may be tried again."""


class WatchedAddress(Record):
    """What a watch last found at one address."""

    digest: str = ""
    """Of its bytes. Empty until it has been read."""
    text: str = ""
    items: list[str] | None = None
    """For a feed, a digest of each item that has been seen, newest first."""
    fault: str = ""
    fault_told: bool = False
    fault_told_at: float = 0


class Watch(Docket):
    """A watch's or a briefing's runs, and what the next must know of the last. It has its schedule's id."""

    id: int
    message: UserMessage
    briefing: bool = False
    topics: bool = False
    """It covers more than its addresses, so each run searches the web."""
    sources: dict[str, WatchedAddress] = {}
    told: str = ""
    told_at: float = 0
    noted: str = ""
    """What taizi found when it last saw no news."""
    failing: bool = False


class AgentHealth(Record):
    faults: list[tuple[float, str]] = []
    down_since: float | None = None
    tripped: bool = False
    probes: int = 0


class Court(Docket):
    """What holds across edicts. Its chat is where an emperor last spoke."""

    emperor: Person | None = None
    health: dict[AgentId, AgentHealth] = {}
    allowances: dict[str, float] = {}
    """By day or month: the multiple of the configured budget that the emperor has allowed."""
    online_projects: list[str] = []
    """Projects whose commands may always use the network."""
    told: dict[str, float] = {}
    """Faults that a chat has been told of, each with when it last occurred."""
    fallback_until: dict[str, float] = {}
    """The providers that are down, each with when it is next tried in place of the second provider."""

    def is_tripped(self, agent: Actor) -> bool:
        return agent != "workshop" and agent in self.health and self.health[agent].tripped


class QueuedStep(Stored):
    """A step, as the queues see it."""

    id: str
    docket: str
    actor: Actor
    limit_s: float
    """An attempt that outlives this has hung."""
    epoch: int = 0
    not_before: float = 0
    rank: int = 0
    """Lower goes first; a negative rank is urgent."""
    needs_slot: bool = False
    """A ministry's work, which counts against the limits on clerks."""
    project: str | None = None
    at_home: bool = False
    """Only the gateway's host may run it."""
