"""The tools of the owner's MCP servers. They act outside the sandbox, so most wait for a tap (rule F8)."""

import json
import unicodedata
from dataclasses import dataclass
from typing import Any

from config.logs import redact
from config.prompting import material
from config.text import clean, cut
from config.words import flatten, words_for
from pipeline.agents import literals
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.protocol import ToolError, ToolResult
from pipeline.mcp import ServerError
from pipeline.mcp.servers import Servers, tool_name
from pipeline.rules.authority import ToolRight
from pipeline.rules.events import McpCallBegun, McpCallEnded, NeedsApproval, Troubled
from storage.records.docket import Permission
from storage.records.mcp import ServerTool

DESCRIPTION_CHARS = 2_000
REFUSED_KEYWORDS = ("$schema", "anyOf", "oneOf", "allOf", "not", "enum")
"""Providers refuse these at the top of a schema. The server still checks the arguments."""
NEEDS_TAP = "The emperor is shown each call, and must approve it."
UNKNOWN = "The outcome is unknown: the call may have taken effect. Do not repeat it before you have checked."


@dataclass
class McpTool:
    context: AgentContext
    servers: Servers
    server: str
    listed: ServerTool
    safe: bool
    repeatable: bool = False

    def __post_init__(self) -> None:
        self.name = tool_name(self.server, self.listed.name)
        described = cut(self.listed.description.strip() or self.listed.name, DESCRIPTION_CHARS)
        self.description = described if self.safe else f"{described}\n{NEEDS_TAP}"
        kept = {key: value for key, value in self.listed.input_schema.items() if key not in REFUSED_KEYWORDS}
        self.schema: dict[str, Any] = {"properties": {}, **kept, "type": "object"}
        self.right = ToolRight("read" if self.safe else "execute")

    def call(self, arguments: dict[str, Any]) -> ToolResult | NeedsApproval:
        attempt = self.context.attempt
        meant = literals.as_meant(arguments, self.schema)
        written = clean(json.dumps(meant, ensure_ascii=False, indent=1, sort_keys=True))
        permission = Permission(need="mcp", subject=f"{self.name} {_visible(written)}")
        match self.safe or attempt.verdict(permission):
            case None:
                return NeedsApproval(permission)
            case False:
                raise ToolError("The emperor refused this call. Manage without it, or use report_problem.")
        self.context.note_material(private=True)
        connection = self.servers.connection(self.server)
        try:
            connection.connect()
        except ServerError as error:
            raise ToolError(f"Nothing was done. {self._tell(error)}") from error
        attempt.report(McpCallBegun(permission.subject))
        attempt.step.granted = [each for each in attempt.step.granted if each != permission]
        try:
            text, failed = connection.call(self.listed.name, json.loads(written))
        except ServerError as error:
            return self._unanswered(error)
        text = redact(cut(text, attempt.settings.limits.output_chars))
        ended = McpCallEnded(f"{self.name} {'failed' if failed else 'returned'}: {text}")
        return ToolResult(material(text, self.name), failed, lambda tx: attempt.report(ended, tx))

    def _unanswered(self, error: ServerError) -> ToolResult:
        turned_away = error.cause in ("token", "sign_in")
        ended = McpCallEnded(f"{self.name} was not authorised" if turned_away else None)
        said = f"{'Nothing was done.' if turned_away else UNKNOWN} {self._tell(error)}"
        return ToolResult(said, True, lambda tx: self.context.attempt.report(ended, tx))

    def _tell(self, error: ServerError) -> str:
        return report_fault(self.context, self.server, error)


def report_fault(context: AgentContext, server: str, error: ServerError) -> str:
    """Tell the chat, unless it knows. Returns the fault as a model is to read it."""
    attempt = context.attempt
    attempt.report(Troubled(f"mcp-{server}-{error.cause}", error.text(attempt.words, server)))
    if error.cause == "sign_in":
        return f"The emperor has yet to sign in to the MCP server {server}; /mcp {server} gives the link."
    return material(flatten(error.text(words_for("en"), server)), "server fault")


def _visible(text: str) -> str:
    """The emperor must see all that is approved, so characters that hide or reorder text are escaped."""
    return "".join(json.dumps(char)[1:-1] if unicodedata.category(char) == "Cf" else char for char in text)
