"""Gathers what an agent reports during a turn: its plan, its tool calls and its last message."""

import json
import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from config.text import cut, one_line
from storage.records.forms import TodoItem

MESSAGE_CHARS = 20_000
VALUE_CHARS = 4_000
ARGUMENTS = 12
PLAN_ITEMS = 50
ITEM_CHARS = 300
MOST_CALLS = 2_000
"""Further calls in one turn are not recorded."""
# The host records calls to the court's tools itself. Each agent has its own way of naming them.
COURT_TOOL = re.compile(r"(mcp[_.]+|Tool: )?sansheng[_./: ]+[a-z]+(_[a-z]+)*")


@dataclass
class ReportedCall:
    name: str = "tool"
    arguments: dict[str, Any] = field(default_factory=dict)
    result: str = ""
    failed: bool = False
    edited: list[str] = field(default_factory=list)


class Updates:
    """`add` runs in the event loop. `plans` and `finished` may be emptied from another thread."""

    def __init__(self) -> None:
        self.plans: deque[list[TodoItem]] = deque(maxlen=1)
        self.finished: deque[ReportedCall] = deque()
        self.open_calls: dict[str, dict[str, Any]] = {}
        self.last_message = ""
        self._message_id: str | None = None
        self._message_over = False
        self._seen: set[str] = set()

    def add(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text), message_id=id):
                if text.strip() and (self._message_over or id != self._message_id):
                    self.last_message, self._message_id, self._message_over = "", id, False
                self.last_message = (self.last_message + text)[:MESSAGE_CHARS]
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._message_over |= isinstance(update, schema.ToolCallStart)
                self._add_call(update)
            case schema.AgentPlanUpdate(entries=entries):
                self.plans.append(_checklist(entries[:PLAN_ITEMS]))

    def close_calls(self) -> None:
        """The agent has gone, and will report no more."""
        for id in list(self.open_calls):
            self._finish(id)

    def _add_call(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        id = update.tool_call_id
        is_new = isinstance(update, schema.ToolCallStart) or id not in self._seen
        if id not in self.open_calls and not (is_new and len(self._seen) < MOST_CALLS):
            return
        self._seen.add(id)
        self.open_calls.setdefault(id, {}).update({name: value for name, value in update if value})
        if update.status in ("completed", "failed"):
            self._finish(id)

    def _finish(self, id: str) -> None:
        fields = self.open_calls.pop(id)
        title, given = fields.get("title", ""), fields.get("raw_input")
        if COURT_TOOL.fullmatch(title) and not (isinstance(given, dict) and given.get("command") == title):
            return
        content = fields.get("content", [])
        texts = [getattr(getattr(each, "content", None), "text", "") for each in content]
        paths = [each.path for each in fields.get("locations", [])]
        paths += [each.path for each in content if isinstance(each, schema.FileEditToolCallContent)]
        arguments = list(given.items())[:ARGUMENTS] if isinstance(given, dict) else []
        call = ReportedCall(
            name=one_line(fields.get("name") or fields.get("kind") or "tool"),
            arguments={one_line(name): _text(value) for name, value in [("title", title), *arguments]},
            result=_text("\n".join(filter(None, texts)) or fields.get("raw_output", "")),
            failed=fields.get("status") != "completed",
            edited=paths if fields.get("kind") == "edit" else [],
        )
        self.finished.append(call)


def _text(value: object) -> str:
    return cut(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), VALUE_CHARS)


def _checklist(entries: list[schema.PlanEntry]) -> list[TodoItem]:
    """The court's checklist has at most one item in progress."""
    items: list[TodoItem] = []
    for entry in entries:
        item = TodoItem(text=one_line(entry.content, ITEM_CHARS))
        if entry.status == "completed":
            item.status = "done"
        elif all(each.status != "in_progress" for each in items):
            item.status = entry.status
        items.append(item)
    return items
