"""Gathers what an agent reports during a turn: its plan, its tool calls and its last message."""

import json
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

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
COURT_TOOL = re.compile(r"(mcp[_.]+|Tool: )?sansheng[_./: ]+([a-z]+(_[a-z]+)*|[\w-]+__[\w-]+)")


@dataclass
class ReportedCall:
    name: str = "tool"
    arguments: dict[str, str] = field(default_factory=dict)
    result: str = ""
    failed: bool = False
    edited: list[str] = field(default_factory=list)


class Updates:
    """`add` runs in the event loop. `plans` and `finished` may be emptied from another thread."""

    def __init__(self) -> None:
        self.plans: deque[list[TodoItem]] = deque(maxlen=1)
        self.finished: deque[ReportedCall] = deque()
        self.open_calls: dict[str, schema.ToolCallUpdate] = {}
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
                self.plans.append(_checklist([(each.content, each.status) for each in entries]))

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
        known = self.open_calls.get(id) or schema.ToolCallUpdate(tool_call_id=id)
        self.open_calls[id] = known.model_copy(update={name: value for name, value in update if value})
        if update.status in ("completed", "failed"):
            self._finish(id)

    def _finish(self, id: str) -> None:
        reported = self.open_calls.pop(id)
        title, given = reported.title or "", reported.raw_input
        if COURT_TOOL.fullmatch(title) and not (isinstance(given, dict) and given.get("command") == title):
            return
        if todos := _todos(given):
            self.plans.append(_checklist(todos))
        content = reported.content or []
        texts = [getattr(getattr(each, "content", None), "text", "") for each in content]
        paths = [each.path for each in reported.locations or []]
        paths += [each.path for each in content if isinstance(each, schema.FileEditToolCallContent)]
        arguments = list(given.items())[:ARGUMENTS] if isinstance(given, dict) else []
        call = ReportedCall(
            name=one_line(reported.name or reported.kind or "tool"),
            arguments={one_line(name): _text(value) for name, value in [("title", title), *arguments]},
            result=_text("\n".join(filter(None, texts)) or reported.raw_output or ""),
            failed=reported.status != "completed",
            edited=paths if reported.kind == "edit" else [],
        )
        self.finished.append(call)


def _text(value: object) -> str:
    return cut(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), VALUE_CHARS)


def _todos(arguments: object) -> list[tuple[str, object]]:
    """OpenCode sends no plan, only the call to its to-do tool."""
    match arguments:
        case {"todos": list(todos)}:
            items = (each for each in todos if isinstance(each, dict) and each.get("content"))
            return [(str(each["content"]), each.get("status")) for each in items]
    return []


def _checklist(entries: Sequence[tuple[str, object]]) -> list[TodoItem]:
    """From texts and statuses. The court's checklist has at most one item in progress."""
    items: list[TodoItem] = []
    for text, status in entries[:PLAN_ITEMS]:
        item = TodoItem(text=one_line(text, ITEM_CHARS))
        if status in ("completed", "cancelled"):
            item.status = "done"
        elif status == "in_progress" and all(each.status != "in_progress" for each in items):
            item.status = "in_progress"
        items.append(item)
    return items
