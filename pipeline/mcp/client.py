"""A connection to one MCP server, for synchronous code. Each request has a time limit, and can be stopped."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from threading import Event
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, BearerAuth, OAuthError
from mcp.shared.exceptions import ConnectionClosedError

from config.settings import Settings
from config.text import clean
from pipeline import abort
from pipeline.mcp import ServerError, oauth
from pipeline.mcp.transports import HttpTransport, StdioTransport
from storage.records.mcp import ServerTool
from storage.store import Store

T = TypeVar("T")

START_S = 20
CLOSE_S = 8
CATCH_UP_S = 0.005
MOST_PAGES = 50
MOST_TOOLS = 1000


class Connection:
    """It connects on first use, and again after a fault. Methods raise `ServerError` or `Aborted`."""

    def __init__(self, store: Store, settings: Settings, name: str, stop: Event) -> None:
        self._store, self._home, self._server, self._stop = store, settings.home, settings.mcp[name], stop
        self._transport: StdioTransport | HttpTransport | None = None
        self._holder: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._closing = asyncio.Event()
        # A loop of its own, because a coding agent's calls come from several threads in turn.
        self._loop: asyncio.AbstractEventLoop | None = None

    def connect(self) -> None:
        if self._client:
            # A program may have ended since the last call, and the loop must turn to learn that.
            self._run(asyncio.sleep(CATCH_UP_S, True), START_S)
        if self._client is None or (isinstance(self._transport, StdioTransport) and self._transport.ended):
            self.close()
            self._loop = asyncio.new_event_loop()
            self._run(self._open(), min(START_S, self._server.timeout_s))

    def tools(self) -> list[ServerTool]:
        return self._request(_list_tools, min(START_S, self._server.timeout_s))

    def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result as text, and whether the server says that the call failed."""

        async def send(client: Client) -> tuple[str, bool]:
            try:
                result = await client.call_tool(tool, arguments)
            except MCPError as error:
                if error.code not in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
                    raise
                return str(error), True
            return _text_of(result), result.is_error

        return self._request(send, self._server.timeout_s)

    def close(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            self._closing.set()
            if self._client is None:
                holder.cancel()
            self._client = None
            abort.complete(asyncio.wait([holder]), time.monotonic() + CLOSE_S, Event(), self._loop)
            # Its fault has been reported, and asyncio would log it if nobody took it.
            if holder.done() and not holder.cancelled():
                holder.exception()
        if self._loop:
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()
            self._loop = None

    async def _open(self) -> bool:
        server, opened = self._server, asyncio.Event()
        if server.url is None:
            self._transport = StdioTransport(server, self._home)
        elif server.token:
            # The owner chose the address, and many run a server on their own network without TLS.
            token = BearerAuth(server.token.get_secret_value(), allow_insecure_http=True)
            self._transport = HttpTransport(server.url, token)
        else:
            self._transport = HttpTransport(server.url, oauth.auth(self._store, server.url))
        client = Client(self._transport.open(), validate_tool_results=False, cache=None)
        self._closing = closing = asyncio.Event()

        async def hold() -> None:
            """The SDK's client must be closed by the task that opened it."""
            try:
                async with client:
                    self._client = client
                    opened.set()
                    await closing.wait()
            finally:
                self._client = None
                opened.set()

        self._holder = asyncio.create_task(hold())
        await opened.wait()
        if self._client is None:
            await self._holder
        return True

    def _request(self, send: Callable[[Client], Coroutine[Any, Any, T]], seconds: float) -> T:
        self.connect()
        assert self._client
        return self._run(send(self._client), seconds)

    def _run(self, work: Coroutine[Any, Any, T], seconds: float) -> T:
        try:
            result = abort.complete(work, time.monotonic() + seconds, self._stop, self._loop)
        except Exception as error:
            # A server can make the SDK raise nearly anything, and none of it may end the step.
            self.close()
            raise self._explain(error) from error
        if result is not None:
            return result
        self.close()
        if self._stop.is_set():
            raise abort.Aborted
        flooded = self._transport and self._transport.flooded
        raise ServerError("flood") if flooded else ServerError("silent", f"{seconds:g}")

    def _explain(self, error: BaseException) -> ServerError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        said = self._transport.last_words if self._transport else ""
        match error:
            case ServerError():
                return error
            case _ if self._transport and self._transport.flooded:
                return ServerError("flood")
            case AuthorizationRequiredError() if self._server.token:
                return ServerError("token")
            case AuthorizationRequiredError():
                return self._link(error.start_authorization)
            case OAuthError():
                return ServerError("oauth", str(error))
            case httpx2.RequestError():
                return ServerError("unreachable", str(error) or type(error).__name__)
            case ConnectionClosedError():
                return ServerError("died", said)
        return ServerError("error", f"{error or type(error).__name__} {said}")

    def _link(self, start: Callable[..., Awaitable[Any]]) -> ServerError:
        async def link() -> str:
            return str((await start(session_id=oauth.USER, data={"url": self._server.url})).url)

        try:
            return ServerError("sign_in", _sign_in_step(link(), self._stop))
        except ServerError as error:
            return error


def finish_sign_in(store: Store, address: str, stop: Event) -> str:
    """Trade the code in the pasted address for tokens. Returns the server's URL, or raises `ServerError`."""
    finish = oauth.app(store).finish_authorization(address, user_id=oauth.USER, session_id=oauth.USER)
    return str(_sign_in_step(finish, stop).data["url"])


def _sign_in_step(step: Coroutine[Any, Any, T], stop: Event) -> T:
    try:
        result = abort.complete(step, time.monotonic() + START_S, stop)
    except OAuthError as error:
        raise ServerError("oauth", str(error)) from error
    if result is None:
        raise ServerError("silent", str(START_S))
    return result


async def _list_tools(client: Client) -> list[ServerTool]:
    tools: dict[str, ServerTool] = {}
    cursor = None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            tools[tool.name] = ServerTool(
                name=tool.name,
                description=tool.description or "",
                input_schema=tool.input_schema,
                read_only=bool(tool.annotations and tool.annotations.read_only_hint),
            )
        if len(tools) > MOST_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return [tools[name] for name in sorted(tools)]
    raise ServerError("flood")


def _text_of(result: types.CallToolResult) -> str:
    parts = []
    for part in result.content:
        match part:
            case types.TextContent(text=text):
                parts.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(text=text, uri=uri)):
                parts.append(f"{uri}\n{text}")
            case types.ResourceLink(name=name, uri=uri):
                parts.append(f"{name}: {uri}")
            case _:
                parts.append(f"[A part of type {part.type} is left out: only text can be shown.]")
    if result.structured_content is not None and not any(part.type == "text" for part in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return clean("\n".join(parts))
