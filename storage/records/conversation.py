"""The entries of a conversation's log. Replaying them in order rebuilds what the model is sent."""

from typing import Any, Literal

from pydantic import Field

from storage.records.base import Record

Block = dict[str, Any]
"""Stored content, whatever the wire format. Its `type` is `text` (with `text`), `image` (with `source`),
`CALL` (with `id`, `name` and `input`), or a provider's own. All that a provider wrote must be kept."""
CALL = "tool_use"


class Begun(Record):
    """The conversation starts here. No earlier entry is sent to the model."""

    kind: Literal["begun"] = "begun"
    agent: str
    fingerprint: str
    content: list[Block]
    summary: str = ""
    images: bool
    shown: dict[str, str] = {}
    """The digest of each named piece of the briefing, so that no later step sends it again."""
    session: str = ""
    """A coding agent keeps the conversation itself, under this id. The log then only records it."""


class Opened(Record):
    """A step takes the conversation over."""

    kind: Literal["opened"] = "opened"
    step: str = Field(alias="duty")
    phase: str
    subtask: str | None


class Told(Record):
    """A user message. With `last_call`, it tells the model to answer at once."""

    kind: Literal["told"] = "told"
    content: list[Block]
    last_call: bool = False
    shown: dict[str, str] = {}


class Replied(Record):
    """A model's reply."""

    kind: Literal["replied"] = "replied"
    at: float
    content: list[Block]
    stop: str
    context_tokens: int
    garbled: list[str]
    """The ids of tool calls whose arguments were not a JSON object."""


class CallMarked(Record):
    """The state of a tool call with no result yet. running: it has begun, and must not be repeated.
    due: it did nothing, and is to be made again. asked: its answer will open the next step."""

    kind: Literal["marked"] = "marked"
    call: str
    mark: Literal["running", "due", "asked"]


class Resulted(Record):
    """A tool call's result."""

    kind: Literal["resulted"] = "resulted"
    call: str
    content: list[Block]
    error: bool = False


class Corrected(Record):
    """The last reply broke the phase's rules."""

    kind: Literal["corrected"] = "corrected"


class GaveUp(Record):
    """The step failed. If it is tried again, its turns and corrections count from nothing."""

    kind: Literal["gave_up"] = "gave_up"


LogEntry = Begun | Opened | Told | Replied | CallMarked | Resulted | Corrected | GaveUp
