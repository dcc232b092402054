"""The court's tools, served to an agent over MCP: all that a ministry has, but for files and commands."""

import asyncio
from typing import Any

from aiohttp import web
from pydantic import Field

from config.text import cut
from pipeline.agents import parsing
from pipeline.agents.blocks import result_entry
from pipeline.agents.context import AgentContext
from pipeline.agents.loop import CUT_OFF, NOT_RUN, NOTES_CHARS, REPLY_FOLLOWS
from pipeline.agents.tools import checklist, dependencies, editing, reading, registry
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import AnswerTool, Phase, Tool, ToolError, ToolResult
from pipeline.coders.journal import Journal, call_entry
from pipeline.mcp.servers import NAME_CHARS, provider_safe
from pipeline.model.protocol import ToolCall
from pipeline.model.transport import Payload, parse_object
from pipeline.rules.events import Outcome, Request
from storage.conversations import text_of
from storage.records.base import Record
from storage.records.conversation import CallMarked, LogEntry, Resulted
from storage.records.forms import WorkForm
from storage.store import Tx

MCP_VERSION = "2025-06-18"
LONGEST_PREFIX = "mcp__sansheng__"
"""What an agent puts before each name. It counts towards the providers' limit."""
AGENTS_OWN = (
    *(reading.read_file, reading.list_files, reading.search_files),
    *(editing.write_file, editing.edit_file, editing.run, checklist.todo),
)
RESTARTING = (editing.install_packages.name, dependencies.update_dependencies.name)
"""A running sandbox cannot be shown new folders, so these are called between two runs of the agent."""
WAIT = "Passed on. End your turn now, and do nothing more: the reply comes as your next message."
RECEIVED = "Received. End your turn now."


class RunOnline(Record):
    command: str
    timeout_s: float | None = Field(default=None, gt=0)


@tool(
    "execute",
    "Run one shell command with the network, in the root of your copy. The emperor is asked first, so use "
    "it only for what your own shell cannot do offline.",
    name="run",
    repeatable=False,
)
def run_online(context: AgentContext, call: RunOnline) -> str | ToolResult | Outcome:
    [run] = editing.run.make(context)
    return run.call(call.model_dump() | {"network": True})


def offered(context: AgentContext) -> list[Tool]:
    return registry.offered(
        context, [*(each for each in registry.WORK if each not in AGENTS_OWN), run_online]
    )


class CourtTools:
    def __init__(self, context: AgentContext, phase: Phase, journal: Journal) -> None:
        self.submitted: WorkForm | None = None
        self.outcome: Outcome | None = None
        """What a call has ended the step with."""
        self.waiting: tuple[str, Payload] | None = None
        """The call for whose result the agent has to be stopped."""
        self._context, self._phase, self._journal = context, phase, journal
        self._listed = {
            provider_safe(each.name, NAME_CHARS - len(LONGEST_PREFIX)): each for each in phase.own_tools
        }

    async def handle(self, request: web.Request) -> web.StreamResponse:
        message = parse_object((await request.read()).decode(errors="replace")) or {}
        if "id" not in message or "method" not in message:
            return web.Response()
        result = await self._answer(message)
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        answer = unknown if result is None else {"result": result}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **answer})

    async def _answer(self, message: Payload) -> Payload | None:
        match message:
            case {"method": "initialize"}:
                about = {"name": "sansheng", "version": "1"}
                return {"protocolVersion": MCP_VERSION, "capabilities": {"tools": {}}, "serverInfo": about}
            case {"method": "ping"}:
                return {}
            case {"method": "tools/list"}:
                listed = [
                    {"name": name, "description": each.description, "inputSchema": each.schema}
                    for name, each in self._listed.items()
                ]
                return {"tools": listed}
            case {"method": "tools/call", "params": {"name": str(name), **rest}}:
                name = self._listed[name].name if name in self._listed else name
                given = rest.get("arguments")
                text, error = await asyncio.to_thread(
                    self._call, name, given if isinstance(given, dict) else {}
                )
                return {"content": [{"type": "text", "text": text}], "isError": error}
        return None

    def _call(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        with self._journal.lock:
            if self.waiting:
                return WAIT, True
            if self._phase.tool(name) is None:
                return f"There is no tool {name[:80]}.", True
            self._journal.checkpoint()
            if name not in RESTARTING:
                made = call_entry(name, arguments)
                if result := self._make(ToolCall(made.content[0]["id"], name, arguments), made):
                    return text_of(result.content), result.error
            self.waiting = (name, arguments)
            return WAIT, False

    def _make(self, call: ToolCall, *first: LogEntry) -> Resulted | None:
        """Make the call, and store its result with its effects. None if it set `outcome` instead."""
        try:
            done = self._act(call)
        except ToolError as error:
            done = ToolResult(str(error), error=True)
        result = ToolResult(done) if isinstance(done, str) else done
        if not isinstance(result, ToolResult):
            self.outcome = result
            return None
        parts = [result.content] if isinstance(result.content, str) else result.content
        text = "\n".join(part for part in [*parts, self._phase.news()] if part and isinstance(part, str))
        text = cut(text, self._context.attempt.settings.limits.output_chars + NOTES_CHARS)
        stored = result_entry(call.id, text, result.error)

        def entries(tx: Tx) -> list[LogEntry]:
            nonlocal stored
            if refusal := result.effects(tx) if result.effects else None:
                stored = result_entry(call.id, refusal, error=True)
            return [*first, stored]

        self._journal.transcript.save_with(entries)
        return stored

    def _act(self, call: ToolCall) -> str | ToolResult | Outcome:
        found = self._phase.tool(call.name)
        if found is None:
            raise ToolError(NOT_RUN)
        if not isinstance(found, AnswerTool):
            return found.call(call.arguments)
        form = parsing.parse(WorkForm, call.arguments, parsing.NOT_ACCEPTED)
        if isinstance(form, parsing.Flaw):
            raise ToolError(form.text)
        self.submitted = form
        return RECEIVED

    def store_waiting(self) -> None:
        """Call it after the last checkpoint, since only a transcript's last call can be open."""
        if self.waiting:
            made = call_entry(*self.waiting)
            asked = isinstance(self.outcome, Request)
            mark = CallMarked(call=made.content[0]["id"], mark="asked" if asked else "due")
            self._journal.transcript.save(made, mark)
            self.waiting = None

    def settle(self, same_step: bool) -> str:
        """Close the call that an earlier run left open. Returns what the agent must hear of it."""
        transcript = self._journal.transcript
        for call in list(transcript.open_calls.values()):
            mark, found = transcript.marks.get(call.id), self._phase.tool(call.name)
            if same_step and mark == "due":
                if not getattr(found, "repeatable", True):
                    transcript.save(CallMarked(call=call.id, mark="running"))
                if result := self._make(call):
                    return f"The result of your call to {call.name}:\n{text_of(result.content)}"
                transcript.save(CallMarked(call=call.id, mark="due"))
            elif mark == "running":
                transcript.save(result_entry(call.id, CUT_OFF, error=True))
                return f"{call.name}: {CUT_OFF}"
            else:
                said = REPLY_FOLLOWS if mark == "asked" else NOT_RUN
                transcript.save(result_entry(call.id, said, error=mark != "asked"))
        return ""
