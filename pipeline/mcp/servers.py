"""The owner's servers as one step sees them. Tool lists are cached, so most steps start no server."""

import re
import time
from difflib import get_close_matches
from hashlib import sha256
from threading import Event
from typing import TYPE_CHECKING

from config.loading import secrets
from config.logs import conceal
from config.settings import Settings
from config.words import Text, Words
from pipeline.mcp import ServerError
from storage.records.mcp import ServerTool, ToolListing
from storage.store import Store, key

if TYPE_CHECKING:
    from pipeline.mcp.client import Connection

FRESH_S = 600
FAULT_FRESH_S = 60
KEPT_S = 7 * 86400
NAMES_SHOWN = 12
NAME_CHARS = 64
"""The longest tool name that every provider takes."""


class Servers:
    def __init__(self, store: Store, settings: Settings, stop: Event) -> None:
        self._store, self._settings, self._stop = store, settings, stop
        self._connections: dict[str, Connection] = {}
        conceal(secrets(settings))

    def connection(self, name: str) -> "Connection":
        from pipeline.mcp.client import Connection

        if name not in self._connections:
            self._connections[name] = Connection(self._store, self._settings, name, self._stop)
        return self._connections[name]

    def listing(self, name: str, *, afresh: bool = False) -> ToolListing:
        """The server's tools, or why it gave none."""
        server = self._settings.mcp[name]
        identity = repr([server.command, server.url, server.env, server.timeout_s, secrets(server)])
        stored = key("mcp-tools", sha256(identity.encode()).hexdigest())
        raw = self._store.read(stored)
        last = ToolListing.model_validate_json(raw) if raw else ToolListing(at=0)
        if not afresh and time.time() - last.at < (FAULT_FRESH_S if last.fault else FRESH_S):
            return last
        try:
            found = ToolListing(tools=self.connection(name).tools(), at=time.time())
        except ServerError as error:
            found = ToolListing(tools=last.tools, at=time.time(), fault=error.cause, detail=error.detail)
        self._store.transact(lambda tx: tx.set(stored, found.model_dump_json().encode(), KEPT_S))
        return found

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()


def tool_name(server: str, tool: str) -> str:
    return provider_safe(f"{server}__{tool}")


def provider_safe(name: str, chars: int = NAME_CHARS) -> str:
    """A tool's name in the characters that every provider takes. One that had to change gets a digest."""
    plain = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    if plain == name and len(name) <= chars:
        return name
    return f"{plain[: chars - 7]}_{sha256(name.encode()).hexdigest()[:6]}"


def is_among(server: str, tool: ServerTool, names: list[str]) -> bool:
    """The owner may write a tool's name as the server does, or as the chat shows it."""
    return not {tool.name, f"{server}__{tool.name}", tool_name(server, tool.name)}.isdisjoint(names)


def chosen(settings: Settings, name: str, listing: ToolListing) -> list[ServerTool]:
    """Those of the server's tools that the owner wants offered."""
    wanted = settings.mcp[name].tools
    return [tool for tool in listing.tools if wanted is None or is_among(name, tool, wanted)]


def describe(settings: Settings, words: Words, name: str, listing: ToolListing) -> list[Text]:
    """For the owner: what a working server offers, and then any advice on its settings."""
    server, tools = settings.mcp[name], chosen(settings, name, listing)
    tapped = [tool for tool in tools if not is_among(name, tool, server.safe)]
    lines = [words("mcp.works", name=name, count=len(tools), safe=len(tools) - len(tapped))]
    known = [tool.name for tool in listing.tools]
    for written in dict.fromkeys([*server.safe, *(server.tools or [])]):
        if not any(is_among(name, tool, [written]) for tool in listing.tools):
            nearest = get_close_matches(written, known, n=3, cutoff=0)
            lines.append(words("mcp.no_such_tool", name=name, tool=written, nearest=", ".join(nearest)))
    if not server.safe and (readers := [tool.name for tool in tapped if tool.read_only]):
        lines.append(words("mcp.could_be_safe", name=name, tools=", ".join(readers[:NAMES_SHOWN])))
    return lines
