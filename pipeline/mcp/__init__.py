"""The client of the owner's MCP servers. Only `client`, `transports` and `oauth` import the big SDK."""

import re

from config.logs import redact
from config.text import one_line
from config.words import Text, Words, detail, plain
from storage.records.mcp import Cause

DETAIL_CHARS = 300
REDIRECT = "http://127.0.0.1:47613/sansheng-mcp/"
"""Where a browser ends after signing in. Nothing listens there: the owner copies the address."""
_RETURNED = re.compile(r":47613/sansheng-mcp/([\w-]+\?[!#-&(-;=?-_a-~]+)", re.ASCII)


def returned_address(text: str) -> str | None:
    """The address that ends a sign-in, if the text holds one. It carries a code, so no model may see it."""
    found = _RETURNED.search(text)
    return REDIRECT + found[1] if found else None


class ServerError(Exception):
    """A server could not be used. For `sign_in`, the detail is the link, if one was asked for."""

    def __init__(self, cause: Cause, detail: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.detail = detail if cause == "sign_in" else one_line(redact(detail), DETAIL_CHARS)

    def text(self, words: Words, server: str) -> Text:
        """The cause and the cure, for the owner."""
        # A server's last words are usually a stack trace.
        shown = detail if self.cause == "died" else plain
        return words(f"mcp.fault.{self.cause}", name=server, detail=shown(self.detail))
