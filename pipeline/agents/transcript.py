"""A conversation in memory: its stored log, replayed into the messages to send and the calls still open."""

import json
from collections.abc import Callable
from hashlib import sha256

from config.text import cut
from pipeline.agents.blocks import STORED_STOPS, ImageQuota, estimate_tokens, to_part
from pipeline.engine.attempt import Attempt
from pipeline.model.protocol import Message, Part, ToolCall, ToolOutput
from storage.conversations import Log, calls_in
from storage.records.conversation import (
    Begun,
    Block,
    CallMarked,
    Corrected,
    GaveUp,
    LogEntry,
    Opened,
    Replied,
    Resulted,
    Told,
)
from storage.records.edict import Edict
from storage.store import Tx

SHORT_LIFE_S = 3600
RECALLED_CALLS = 20
RECALLED_CHARS = 300


class Transcript:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        lasting = isinstance(attempt.docket, Edict)
        self._log = Log(
            attempt.docket.key,
            attempt.step.conversation,
            None if lasting else SHORT_LIFE_S + attempt.queued.limit_s,
        )
        self._entries: list[LogEntry] = []
        self._stored = 0
        self.begun: Begun | None = None
        self.step = ""
        self.cut_offs = 0
        """How many replies have reached the output limit."""
        self._clear_messages(images=False)
        self._clear_counts()
        self.catch_up()

    def stage(self, *entries: LogEntry) -> None:
        """Add entries that a rerun would work out again. They are stored with the next `write`."""
        for entry in entries:
            self._apply(entry)

    def write(self, tx: Tx, entries: Callable[[], list[LogEntry]]) -> None:
        """Append in `tx`; call `catch_up` after the commit. A commit that is repeated appends nothing."""
        if self._log.length(tx) == self._stored:
            self._log.append(tx, self._entries[self._stored :] + entries())

    def catch_up(self) -> None:
        self.stage(*self._log.read(self._attempt.store, skip=len(self._entries)))
        self._stored = len(self._entries)

    def save(self, *entries: LogEntry) -> None:
        self.save_with(lambda tx: list(entries))

    def save_with(self, entries: Callable[[Tx], list[LogEntry]]) -> None:
        self._attempt.commit(lambda tx: self.write(tx, lambda: entries(tx)))
        self.catch_up()

    def recap(self) -> str:
        """For when the model cannot write a summary: its last one, and the latest tool calls."""
        calls = [
            f"{call.name} {cut(json.dumps(call.arguments, ensure_ascii=False), RECALLED_CHARS)}\n"
            f"  → {cut(call.result, RECALLED_CHARS)}"
            for _, call in calls_in(self._entries)[-RECALLED_CALLS:]
            if call.result is not None
        ]
        return "\n".join([self.summary, *calls]).strip()

    @property
    def summary(self) -> str:
        return self.begun.summary if self.begun else ""

    def _clear_messages(self, images: bool) -> None:
        self.messages: list[Message] = []
        self.open_calls: dict[str, ToolCall] = {}
        self.marks: dict[str, str] = {}
        self.reply: Replied | None = None
        """The last reply, until something has been said in return for all of it."""
        self.shown: dict[str, str] = {}
        self.replies = 0
        self.tokens = 0
        self.image_quota = ImageQuota(images)
        self.last_call = False

    def _clear_counts(self) -> None:
        self.turns = 0
        self.corrections = 0
        self.last_call = False

    def _apply(self, entry: LogEntry) -> None:
        self._entries.append(entry)
        match entry:
            case Begun():
                self.begun = entry
                self._clear_messages(entry.images)
                self.shown |= entry.shown
                self._add_user(entry.content)
            case Opened():
                self.step = entry.step
                self._clear_counts()
            case Told():
                self._add_user(entry.content)
                self.last_call |= entry.last_call
                self.shown |= entry.shown
            case Replied():
                self._add_reply(entry)
            case CallMarked():
                self.marks[entry.call] = entry.mark
            case Resulted():
                del self.open_calls[entry.call]
                self._add_user(entry.content, entry)
            case Corrected():
                self.corrections += 1
            case GaveUp():
                self._clear_counts()

    def _add_reply(self, reply: Replied) -> None:
        parts = [to_part(block, reply.garbled) for block in reply.content]
        if parts:
            self.messages.append(Message("assistant", parts))
        self.open_calls = {part.id: part for part in parts if isinstance(part, ToolCall)}
        self.marks = {}
        self.reply = None if reply.stop == STORED_STOPS["paused"] and not self.open_calls else reply
        self.replies += 1
        self.cut_offs += reply.stop == STORED_STOPS["cut_off"]
        self.turns += 1
        self.tokens = reply.context_tokens or self.tokens

    def _add_user(self, content: list[Block], result: Resulted | None = None) -> None:
        parts: list[Part] = list(map(to_part, content))
        if result:
            parts = [ToolOutput(result.call, parts, result.error)]
        earlier = self.messages.pop().parts if self.messages and self.messages[-1].role == "user" else []
        self.messages.append(Message("user", [*earlier, *parts]))
        self.image_quota = self.image_quota.after(content)
        self.tokens += estimate_tokens(content)
        if not self.open_calls:
            self.reply = None


def digest(*parts: object) -> str:
    """A short name for these JSON values. Conversations store it, so it can never change."""
    return sha256(json.dumps(parts).encode()).hexdigest()[:16]
