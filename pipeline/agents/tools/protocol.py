"""The Tool protocol, the answer tools that end a phase, and the phase that offers both to a model."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pipeline.agents.tools.schema import schema_of
from pipeline.documents.pages import Image
from pipeline.rules.authority import ToolRight
from pipeline.rules.events import Outcome
from storage.records.forms import Form
from storage.store import Tx

PhaseName = Literal[
    "triage",
    "answer",
    "debate",
    "plan",
    "review",
    "work",
    "inspect",
    "remedy",
    "report",
    "audit",
    "confirm",
    "summarise",
    "probe",
]


Content = str | Sequence[str | Image]


class ToolError(Exception):
    """Raised by a tool. The message goes to the model as the call's result, and the phase goes on."""


@dataclass(frozen=True)
class ToolResult:
    content: Content
    """Text past `limits.output_chars` is cut in the middle."""
    error: bool = False
    effects: Callable[[Tx], str | None] | None = None
    """Runs in the transaction that saves this result, as in `lambda tx: attempt.report(event, tx)`.
    If it returns a refusal, the model gets that instead of `content`."""


class Tool(Protocol):
    """Something that a model can call as it works. `tools.function` makes one of a Python function."""

    name: str
    description: str
    schema: dict[str, Any]
    """The JSON schema of its arguments."""
    right: ToolRight
    repeatable: bool
    """If false, a call that a crash cut off is not made again; its result says that it was cut off."""

    def call(self, arguments: dict[str, Any]) -> str | ToolResult | Outcome:
        """Check the arguments, which are as the model wrote them, and act. May raise `ToolError`.

        An `Outcome` ends the step. After a `Request`, the next step's opening is the reply to this call.
        After any other, such as `NeedsApproval`, the call is made again when the same step returns.
        """


@dataclass(frozen=True)
class AnswerTool:
    """Calling it with a valid form ends the phase with `Answered(form)`."""

    name: str
    description: str
    form: type[Form]

    @property
    def schema(self) -> dict[str, Any]:
        return schema_of(self.form)


@dataclass(frozen=True)
class Phase:
    """One step's stretch of a conversation.

    `system` and `tools` belong to the conversation: if either differs from the last step's, it begins anew.
    """

    name: PhaseName
    system: str
    tools: Sequence[Tool | AnswerTool]
    briefing: Callable[[], Content]
    """Everything needed to do this step from nothing. Also called mid-phase, after a summary."""
    continuation: Callable[[], Content] | None = None
    """A shorter opening, used in place of the briefing when the conversation goes on from an earlier step."""
    usable: Collection[str] | None = None
    """The names of the tools that belong to this phase, answer tools included. None means all."""
    objections: Callable[[Form], list[str]] = lambda form: []
    """Why a well-typed answer cannot be accepted."""
    prose: bool = False
    """Plain text is an answer, and ends the phase with `Answered(Prose)`."""
    subtask: str | None = None
    news: Callable[[], str] = lambda: ""
    """What has come for the agent since it was last told. It is added to the next tool result."""
    shown: dict[str, str] = field(default_factory=dict)
    """What the conversation holds, as digests by name. The loop sets it, and each opening adds to it."""

    def tool(self, name: str) -> Tool | AnswerTool | None:
        """The tool of this name, if this phase may use it."""
        return next((tool for tool in self.own_tools if tool.name == name), None)

    @property
    def own_tools(self) -> list[Tool | AnswerTool]:
        return [tool for tool in self.tools if self.usable is None or tool.name in self.usable]

    @property
    def answers(self) -> list[AnswerTool]:
        return [tool for tool in self.own_tools if isinstance(tool, AnswerTool)]
