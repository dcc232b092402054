"""One application of the rules: the records being changed, and all that must be committed with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from config.roles import Actor, AgentId
from config.settings import Project, Settings
from config.words import Text, Words
from pipeline.rules.authority import Exemption, may_message
from pipeline.rules.events import Order, PullRequestNews
from pipeline.rules.states import CONFIRMERS, TOWARDS_BLOCKED, check_move
from storage.records import tasks
from storage.records.chat import Body, Button, Chat, Exchange, Option, Say, UserMessage
from storage.records.docket import Court, Docket, EdictRequest, HoldReason, Question, QuestionKind, Step
from storage.records.edict import Edict, PendingMove, State, Subtask
from storage.records.forms import OfferForm, RosterChange
from storage.records.report import AuditEntry, Handoff
from storage.records.work import CheckResult, ProjectCommands

D = TypeVar("D", bound=Docket, covariant=True)

WANT_TEXT = ("instruct", "guide", "own_words")
UNREMINDED: tuple[QuestionKind, ...] = ("offer", "pull_request", "clarify", "paused")
# A trouble that has not recurred for this long is news again.
FORGET_TROUBLE_S = 3600


@dataclass(frozen=True)
class Post:
    chat: Chat
    body: Body
    edict: int | None


@dataclass(frozen=True)
class Raised:
    """The emperor has raised the budget of this day or month, for every docket."""

    period: str


@dataclass(frozen=True)
class Steer:
    """An order for an edict, which taizi has read from the message."""

    edict: int
    order: Order
    message: UserMessage


@dataclass(frozen=True)
class Offer:
    """Chat commands that taizi offers in answer to the message."""

    form: OfferForm
    message: UserMessage


@dataclass(frozen=True)
class Told:
    """The chat has been sent this unasked, and taizi must know of it when the person replies."""

    to: UserMessage
    text: str


@dataclass(frozen=True)
class Superseded:
    """The work of this edict has been merged as part of its follow-up, `by`."""

    edict: int
    by: int


@dataclass(frozen=True)
class Relay:
    """News for another edict that shares this one's pull request."""

    edict: int
    news: PullRequestNews


@dataclass(frozen=True)
class Enact:
    """Put a change to an agent in force."""

    change: RosterChange


@dataclass(frozen=True)
class KeepCommands:
    project: str
    found: ProjectCommands


@dataclass(frozen=True)
class Remind:
    decision: int


@dataclass(frozen=True)
class Tally:
    """Add one to a count in the agent's record, such as "first_pass"."""

    agent: str
    what: str


@dataclass(frozen=True)
class Memo:
    """A line for the edict's memo, which its agents are shown."""

    text: str


Effect = (
    AuditEntry
    | Exchange
    | Post
    | EdictRequest
    | Raised
    | Steer
    | Offer
    | Told
    | Superseded
    | Relay
    | Enact
    | KeepCommands
    | Remind
    | Tally
    | Memo
)


@dataclass(frozen=True)
class Cost:
    usd: float = 0
    unpriced_tokens: int = 0


@dataclass
class Turn(Generic[D]):
    """Rules change `docket` and `court` in place. Nothing else happens until the engine commits."""

    docket: D
    court: Court
    settings: Settings
    words: Words
    now: float
    effects: list[Effect] = field(default_factory=list)

    @property
    def edict_id(self) -> int | None:
        return None

    def at_court(self) -> "Turn[Court]":
        return Turn(self.court, self.court, self.settings, self.words, self.now, self.effects)

    def log(
        self, agent: str, action: str, reason: str = "", origin: str | None = None, to: str | None = None
    ) -> AuditEntry:
        entry = AuditEntry(
            ts=self.now, task=self.edict_id, agent=agent, action=action, origin=origin, to=to, reason=reason
        )
        self.effects.append(entry)
        return entry

    def text(self, key: str, /, **values: Text | str | float) -> Text:
        return self.words(key, **values)

    def post(self, body: Body) -> None:
        self.effects.append(Post(self.docket.chat, body, self.edict_id))

    def say(self, key: str, /, **values: Text | str | float) -> None:
        self.post(Say(text=self.text(key, **values)))

    def button(self, label: str, command: str) -> Button:
        return Button(label=self.words.line(f"button.{label}"), command=command)

    def say_once(self, trouble: str, key: str, /, **values: Text | str | float) -> None:
        """Tell the chat of a trouble, unless any edict has told it already."""
        told = {name: at for name, at in self.court.told.items() if self.now - at < FORGET_TROUBLE_S}
        name = f"{trouble} {self.docket.chat.key}"
        if name not in told:
            self.say(key, **values)
        self.court.told = told | {name: self.now}

    def trouble_over(self, trouble: str) -> None:
        self.court.told = {name: at for name, at in self.court.told.items() if name.split()[0] != trouble}

    def next_number(self) -> int:
        self.docket.serial += 1
        return self.docket.serial

    def assign(self, agent: Actor, task: tasks.Task) -> Step:
        id = f"{self.docket.key}-{self.next_number()}"
        step = Step(id=id, agent=agent, task=task, conversation=self._conversation(id, agent, task))
        self.docket.steps[id] = step
        return step

    def _conversation(self, id: str, agent: Actor, task: tasks.Task) -> str:
        name = _conversation_name(agent, task)
        shared = f"{self.docket.key}-{name}-{self.docket.restarts.get(name, 0)}"
        taken = any(step.conversation == shared for step in self.docket.steps.values())
        return id if taken or self.edict_id is None or isinstance(task, tasks.Ping) else shared

    def start_afresh(self, agent: Actor, task: tasks.Task) -> None:
        """The agent's next step of this kind begins a new conversation (rule H1)."""
        name = _conversation_name(agent, task)
        self.docket.restarts[name] = self.docket.restarts.get(name, 0) + 1

    def run_again(self, step: Step, after_s: float = 0) -> None:
        step.attempt += 1
        step.waiting = False
        step.not_before = self.now + after_s if after_s else 0

    def replace(self, step: Step, agent: Actor | None = None) -> Step:
        """End the step, and give its task to a new conversation."""
        self.revoke(lambda other: other.id == step.id)
        self.start_afresh(agent or step.agent, step.task)
        return self.assign(agent or step.agent, step.task)

    def revoke(self, which: Callable[[Step], bool] = lambda _: True) -> None:
        """End steps, with the pings and questions that were on their behalf."""
        gone = {id for id, step in self.docket.steps.items() if which(step)}
        self.docket.steps = {
            id: step
            for id, step in self.docket.steps.items()
            if id not in gone and not (isinstance(step.task, tasks.Ping) and step.task.step in gone)
        }
        self.withdraw(lambda question: question.step in gone)

    def ask(self, kind: QuestionKind, text: Text, options: Sequence[str | Option], **about: Any) -> None:
        """`about` are the `Question`'s own fields."""
        id = f"q{self.next_number()}"
        self.docket.questions[id] = Question(
            id=id,
            kind=kind,
            text=text,
            options=[self._option(option) if isinstance(option, str) else option for option in options],
            remind_at=None if kind in UNREMINDED else self.now + self.settings.limits.reminder_s,
            **about,
        )
        self.log("taizi", "ask", kind, "taizi", "emperor")

    def _option(self, action: str) -> Option:
        return Option(
            action=action, label=self.words.line(f"option.{action}"), wants_text=action in WANT_TEXT
        )

    def withdraw(self, which: Callable[[Question], bool]) -> None:
        self.docket.questions = {id: q for id, q in self.docket.questions.items() if not which(q)}

    def hold(self, reason: HoldReason, why: str, until: float | None = None, by: str = "engine") -> None:
        self.docket.holds[reason] = until
        self.log(by, "hold", f"{reason}: {why}")

    def lift(self, reason: HoldReason, by: str = "engine") -> bool:
        """Whether there was such a hold."""
        if reason not in self.docket.holds:
            return False
        del self.docket.holds[reason]
        kind = "cancel" if reason == "cancelling" else reason
        self.withdraw(lambda question: question.kind == kind and question.agent is None)
        self.log(by, "resume", reason)
        return True


def _conversation_name(agent: Actor, task: tasks.Task) -> str:
    """Within a docket, the tasks that get the same name share a conversation."""
    if isinstance(task, tasks.Audit):
        # Going on from the review would send the plan and the rules of planning again with every call.
        return f"{agent}-{task.kind}"
    return f"{agent}-{task.kind}-{task.subtask}" if isinstance(task, tasks.Work | tasks.Inspect) else agent


@dataclass
class EdictTurn(Turn[Edict]):
    cost: Cost = field(default_factory=Cost)

    @property
    def edict(self) -> Edict:
        return self.docket

    @property
    def edict_id(self) -> int:
        return self.docket.id

    @property
    def project(self) -> Project | None:
        return self.settings.projects.get(self.edict.project or "")

    def text(self, key: str, /, **values: Text | str | float) -> Text:
        return self.words(key, id=self.edict.id, title=self.edict.title, **values)

    def move(self, target: State, agent: str, reason: str) -> None:
        """Raises `IllegalMove`, and the engine then discards the whole turn."""
        check_move(self.edict, target, agent)
        self._arrive(target, agent, "state", reason)

    def block(self, agent: str, reason: str) -> None:
        while self.edict.state is not State.BLOCKED:
            self.move(TOWARDS_BLOCKED.get(self.edict.state, State.BLOCKED), agent, reason)

    def park(self, target: State, agent: str, reason: str) -> AgentId:
        """Hold a high-risk move for its confirmer, who is returned (rule A2)."""
        origin = self.edict.state
        confirmer = CONFIRMERS[origin, target]
        self._arrive(State.PENDING_CONFIRM, agent, "park", reason)
        self.edict.parked = PendingMove(origin=origin, target=target, confirmer=confirmer)
        return confirmer

    def unpark(self, agent: str, reason: str) -> None:
        assert self.edict.parked
        self._arrive(self.edict.parked.origin, agent, "return", reason)

    def _arrive(self, target: State, agent: str, action: str, reason: str) -> None:
        self.log(agent, action, reason, self.edict.state.value, target.value)
        self.edict.state = target
        self.edict.parked = None

    def hand(self, sender: Actor, recipient: Actor, what: str, exemption: Exemption | None = None) -> None:
        """Record a hand-off, by way of shangshu where the two may not speak (rule F1)."""
        if sender == recipient or sender == "workshop" or recipient == "workshop":
            return
        if may_message(sender, recipient, exemption):
            reason = f"{what} ({exemption})" if exemption else what
            subtask = next((word for word in what.split() if word in self.edict.subtasks), "")
            item = " ".join(word for word in what.split() if word != subtask)
            self.log(sender, "handoff", reason, sender, recipient).handoff = Handoff(
                subtask=subtask, item=item
            )
        else:
            go_between: AgentId = "zhongshu" if sender == "taizi" else "shangshu"
            if sender == "zhongshu":
                go_between = "menxia"
            self.hand(sender, go_between, what)
            self.hand(go_between, recipient, what)

    def put_to_work(self, subtask: Subtask, note: str = "", minutes: float | None = None) -> None:
        if subtask.state != "rejected":
            subtask.state = "assigned"
        self.assign(subtask.assigned_to, tasks.Work(subtask=subtask.id, note=note, minutes=minutes))

    def log_checks(self, checks: list[CheckResult]) -> None:
        for check in checks:
            action = "check_passed" if check.passed else "check_failed"
            self.log("engine", action, f"{check.criterion}: {check.command}")

    def note_for_report(self, key: str, /, **values: str | float) -> None:
        line = self.words.line(key, **values)
        if line not in self.edict.remarks:
            self.edict.remarks.append(line)
            self.effects.append(Memo(line))
