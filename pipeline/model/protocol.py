"""The `Model` protocol, and the requests, replies and errors that pass through it in every wire format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol
from urllib.parse import quote

from config.roles import AgentId
from pipeline.model.endpoint import Endpoint
from pipeline.research.search import SearchResult

CHARS_PER_TOKEN = 3
LINGER_S = 1.0
"""How long a stream is read for its usage, once the reply in it is whole."""


@dataclass(frozen=True)
class TextPart:
    text: str
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The provider's own fields, which are stored and go back to it unchanged."""


@dataclass(frozen=True)
class InlineImage:
    media_type: str
    base64: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]
    garbled: bool = False
    """What the model wrote was not a JSON object, so `arguments` is empty."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The provider's own fields, such as a signature."""


@dataclass(frozen=True)
class ToolOutput:
    call_id: str
    content: Sequence["Part"]
    error: bool = False


@dataclass(frozen=True)
class Opaque:
    """A block that only its provider understands, such as signed thinking. It goes back unchanged."""

    data: dict[str, Any]
    """JSON, with a `type` that is none of those in `storage.records.conversation.Block`."""


Part = TextPart | InlineImage | ToolCall | ToolOutput | Opaque


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    parts: Sequence[Part]


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is told of it."""

    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class ModelRequest:
    agent: AgentId
    phase: str
    messages: Sequence[Message]
    system: str = ""
    tools: Sequence[ToolSpec] = ()
    edict: int | None = None
    subtask: str | None = None
    max_tokens: int | None = None
    web_search: bool = False
    """Let the provider search the web once."""
    continues: bool = False
    """Later requests will extend this one, so caching its messages pays."""
    tokens: int = 0
    """An estimate of its size, billed if the provider reports none."""
    time_factor: int = 1
    """The multiple of the usual time limits that it may take."""

    @property
    def size(self) -> int:
        """The bytes of its text, with its tools, their calls and their results."""
        parts = [part for message in self.messages for part in message.parts]
        parts += [each for part in parts if isinstance(part, ToolOutput) for each in part.content]
        texts = [self.system, *(f"{tool.name} {tool.description} {tool.schema}" for tool in self.tools)]
        texts += [part.text for part in parts if isinstance(part, TextPart)]
        texts += [str(part.arguments) for part in parts if isinstance(part, ToolCall)]
        return sum(len(text.encode()) for text in texts)

    @property
    def headers(self) -> dict[str, str]:
        """Labels for a proxy or a log, which every wire format sends."""
        labels = {"Agent": self.agent, "Phase": self.phase, "Edict": self.edict, "Subtask": self.subtask}
        return {f"X-Sansheng-{name}": quote(str(value)[:200]) for name, value in labels.items() if value}


@dataclass(frozen=True)
class Usage:
    input: int = 0
    """Tokens that were neither read from the cache nor written to it."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    searches: int = 0
    usd: float | None = None
    """What the call cost, if the provider says."""

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


Stop = Literal["finished", "called", "cut_off", "paused", "discarded"]
"""Why a reply ended. called: to await its tools. cut_off: at the output limit. paused: the provider wants it
back as it is, to go on. discarded: it broke a tool's schema, and none of it may be used."""


@dataclass(frozen=True)
class Reply:
    parts: Sequence[Part]
    stop: Stop
    usage: Usage
    search: list[SearchResult] | str | None = None
    """What the provider's web search found, or its error code. None if it ran none."""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, TextPart))


Cause = Literal[
    "no_key",
    "odd_key",
    "bad_key",
    "workspace",
    "no_credit",
    "spend_limit",
    "no_model",
    "no_tools",
    "wrong_address",
    "needs_responses",
    "blocked",
    "small_window",
    "output_limit",
    "unreachable",
    "incomplete",
    "silent",
]
"""A fault that has a cure of its own, worded under `model_call` in the locales."""


@dataclass(frozen=True)
class ModelError:
    """A call that gave no reply. It is returned, not raised."""

    kind: Literal["transient", "timeout", "credentials", "invalid", "broken"]
    """credentials: a bad key, no credit or an unknown model. invalid: the model declined.
    broken: the provider rejected this request, though it may take a new conversation."""
    detail: str
    """For the chat: what happened, and what to do."""
    retry_after: float | None = None
    billed: bool = False
    """The provider took the request, and so charges for it although no reply came."""
    cause: Cause | None = None


class Model(Protocol):
    """One wire format. Implement it in a module of this package, and name it in `client.FORMATS`."""

    def warm(self) -> None:
        """Load what a first call needs, before workers are forked. Start no thread, open no connection."""

    async def send(
        self,
        endpoint: Endpoint,
        request: ModelRequest,
        bill: Callable[[Usage], None],
        progress: Callable[[], None],
    ) -> Reply | ModelError:
        """Make one try. However it ends, even by cancellation, pass `bill` the usage so far.

        Call `progress` whenever the model is seen to be at work: a call is given up only after a silence.
        """
