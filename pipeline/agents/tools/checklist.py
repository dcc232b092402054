"""The `todo` tool. Models are trained on many such tools, so it reads a checklist in any usual shape."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolResult
from pipeline.rules.events import TodoSet
from storage.records.base import Record
from storage.records.forms import TodoItem

TEXT_KEYS = ("text", "content", "title", "task", "item", "step", "description", "name", "label")
STATUS_KEYS = ("status", "state", "done", "completed", "checked")
SPELLINGS = {
    "pending": ("pending", "todo", "notstarted", "open", "false", " "),
    "in_progress": ("inprogress", "doing", "active", "started", "🔄"),
    "done": ("done", "completed", "complete", "finished", "true", "x", "✅"),
}
MARKED = re.compile(
    r"(?:[-*] )?(\[(?:[ x]|pending|in_progress|done)]|✅|🔄)\s*(.+)", re.IGNORECASE | re.DOTALL
)


def _item(item: object) -> object:
    if isinstance(item, str):
        marked = MARKED.fullmatch(item.strip())
        item = {"status": marked[1].strip("[]"), "text": marked[2]} if marked else {"text": item}
    if not isinstance(item, dict):
        return item
    text = next((item[name] for name in TEXT_KEYS if item.get(name)), None)
    said = next((item[name] for name in STATUS_KEYS if name in item), "pending")
    word = re.sub(r"(?<=\w)[ _-](?=\w)", "", str(said).lower())
    return {"text": text, "status": next((name for name, ways in SPELLINGS.items() if word in ways), said)}


def _items(items: object) -> object:
    if isinstance(items, str):
        items = [line for line in items.splitlines() if line.strip()]
    elif isinstance(items, dict):
        items = [{"text": text, "status": status} for text, status in items.items()]
    return [_item(item) for item in items] if isinstance(items, list) else items


class TodoArguments(Record):
    items: Annotated[list[TodoItem], BeforeValidator(_items)]


@tool(
    "execute", "Replace your checklist. At most one item may be in progress. Send it along with other calls."
)
def todo(context: AgentContext, call: TodoArguments) -> ToolResult:
    return context.reporting(TodoSet(call.items), "The checklist is saved.")
