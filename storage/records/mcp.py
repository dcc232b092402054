"""What an MCP server said when it was last asked for its tools."""

from typing import Any, Literal

from storage.records.base import Record, Stored

Cause = Literal["missing", "unreachable", "silent", "died", "flood", "token", "sign_in", "oauth", "error"]


class ServerTool(Record):
    name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool
    """The server's own claim. It is shown to the owner, and never spares a tap."""


class ToolListing(Stored):
    at: float
    tools: list[ServerTool] = []
    """After a fault, those that it had before, since a conversation begins anew if its tools change."""
    fault: Cause | None = None
    detail: str = ""
