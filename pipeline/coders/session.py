"""The ACP client: opens or resumes a conversation with an agent, prompts it, and says why that failed."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, TypeVar, cast

import acp
from acp import schema
from aiohttp import web
from pydantic import ValidationError

from config.roles import AgentId
from config.settings import Settings
from config.text import cut
from pipeline.coders import CoderError
from pipeline.coders.catalog import INSIDE, MCP_ARGUMENTS, MCP_NAME
from pipeline.coders.inside import TOOLS_PATH
from pipeline.coders.process import AgentProcess, Handler, Placement, started
from pipeline.coders.program import wrong_format
from pipeline.coders.proxy import Proxy
from pipeline.coders.updates import Updates
from pipeline.model.protocol import ModelError

T = TypeVar("T")

# Version 2 changes what ends a turn.
PROTOCOL = 1
START_S = 60
TICK_S = 0.05
MODEL_TRIES = 3
"""Agents retry for minutes. After this many failed calls in a row, the court's own retries take over."""
SAID_CHARS = 300


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Agents send notifications that we do not know, and the SDK would log a traceback for each."""
    return not (record.exc_info and isinstance(record.exc_info[1], ValidationError | acp.RequestError))


logging.getLogger("acp.connection").addFilter(_is_our_fault)


class ModelFailed(Exception):
    """The proxy saw the model fail, whatever the agent made of that."""

    def __init__(self, error: ModelError) -> None:
        self.error = error


class _Client:
    """What the agent may call. The host offers it no files and no terminal: it has its own."""

    def __init__(self) -> None:
        self.on_update: Callable[[object], None] = lambda update: None

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        self.on_update(update)

    async def create_terminal(self, **_: Any) -> NoReturn:
        """The SDK would answer with an empty success."""
        raise acp.RequestError.method_not_found("terminal/create")

    async def request_permission(
        self, session_id: str, tool_call: object, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """The sandbox is the guard, so all is allowed. "Always" could write a settings file into the work."""
        for kind in ("allow_once", "allow_always"):
            if option := next((each for each in options if each.kind == kind), None):
                allowed = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=allowed)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


class Session:
    """Its calls raise `CoderError` or `ModelFailed`."""

    def __init__(
        self, settings: Settings, agent: AgentId, placement: Placement, proxy: Proxy, process: AgentProcess
    ) -> None:
        self.id = ""
        self.tools_running = 0
        """Calls to the court's tools, during which the agent has nothing to say."""
        self.crash: Exception | None = None
        self._settings, self._agent, self._proxy, self._process = settings, agent, proxy, process
        self._coder, self._cwd = placement.program.coder, str(placement.view.cwd)
        self._client = _Client()
        self._connection = acp.connect_to_agent(cast(acp.Client, self._client), process.messages)
        proxy.on_progress = process.messages.excuse

    async def open(self, earlier: str = "", with_tools: bool = True) -> bool:
        """True if it goes on with the earlier conversation, and False if it began a new one."""
        silence_s = min(START_S, self._settings.timeout_of(self._agent))
        return await self._watched(self._open(earlier, with_tools), lambda: silence_s)

    async def _open(self, earlier: str, with_tools: bool) -> bool:
        connection = self._connection
        hello = await connection.initialize(PROTOCOL, schema.ClientCapabilities())
        if hello.protocol_version != PROTOCOL:
            raise self._fault("protocol", said=f"protocolVersion {hello.protocol_version}")
        relay = schema.McpServerStdio(name=MCP_NAME, command=INSIDE[0], args=MCP_ARGUMENTS, env=[])
        place: dict[str, Any] = {"cwd": self._cwd, "mcp_servers": [relay] if with_tools else []}
        can = hello.agent_capabilities or schema.AgentCapabilities()
        resumes = can.session_capabilities and can.session_capabilities.resume
        if earlier and (resumes or can.load_session):
            with suppress(acp.RequestError):
                await (connection.resume_session if resumes else connection.load_session)(
                    session_id=earlier, **place
                )
                self.id = earlier
        resumed = bool(self.id)
        self.id = self.id or (await connection.new_session(**place)).session_id
        if self._coder.mode:
            with suppress(acp.RequestError):
                await connection.set_session_mode(session_id=self.id, mode_id=self._coder.mode)
        return resumed

    async def prompt(self, text: str, updates: Updates, silence_s: float) -> str:
        """Returns ACP's reason for the end of the turn."""

        def allowed_s() -> float:
            return silence_s + (self._settings.limits.command_s if updates.open_calls else 0)

        # Only from now on: loading a conversation replays all of it.
        self._client.on_update = updates.add
        block = schema.TextContentBlock(type="text", text=text)
        ended = await self._watched(self._connection.prompt(session_id=self.id, prompt=[block]), allowed_s)
        # Some agents end their turn as if all were well when the model has refused them.
        self._blame_model()
        if ended.stop_reason == "cancelled":
            raise self._fault("error", said="cancelled")
        return ended.stop_reason

    async def cancel(self) -> None:
        with suppress(ConnectionError):
            await self._connection.cancel(session_id=self.id)

    async def close(self) -> None:
        """End its input, and give it a moment to save the conversation."""
        await self._connection.close()
        await self._process.wait()

    async def _watched(self, call: Awaitable[T], silence_s: Callable[[], float]) -> T:
        task = asyncio.ensure_future(call)
        self._process.messages.excuse()
        try:
            while not (await asyncio.wait([task], timeout=TICK_S))[0]:
                self._check(silence_s())
            return task.result()
        except ConnectionError:
            raise await self._why_gone() from None
        except ValidationError as error:
            first = error.errors()[0]
            raise self._fault(
                "protocol", said=f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            ) from None
        except acp.RequestError as error:
            self._blame_model()
            raise self._fault("error", said=f"{error} {error.data or ''}") from None
        finally:
            task.cancel()

    def _check(self, silence_s: float) -> None:
        messages, failures = self._process.messages, self._proxy.failures
        if self.crash:
            raise self.crash
        if failures and (len(failures) >= MODEL_TRIES or failures[-1].kind in ("credentials", "timeout")):
            self._blame_model()
        if messages.flooded:
            raise self._fault("flood")
        if excess := self._process.excess(self._settings):
            raise self._fault("cut_off", said=excess)
        if self._proxy.in_call or self.tools_running:
            messages.heard_at = time.monotonic()
        elif time.monotonic() - messages.heard_at > silence_s:
            self._blame_model()
            raise self._fault("hung", time=self._proxy.endpoint.words.duration(silence_s))

    async def _why_gone(self) -> CoderError:
        process = self._process
        if process.messages.flooded:
            return self._fault("flood")
        if process.messages.garbage is not None:
            return self._fault("protocol", said=process.messages.garbage)
        await process.wait()
        self._blame_model()
        if process.exit_code is None:
            return self._fault("protocol", said="EOF")
        await asyncio.sleep(TICK_S)  # For the last of what it printed.
        return self._fault("exited", code=str(process.exit_code), said=process.errors.text(4000))

    def _blame_model(self) -> None:
        proxy = self._proxy
        if proxy.wanted_format and not proxy.answered:
            raise wrong_format(self._coder, proxy.wanted_format, proxy.endpoint, self._agent)
        if failure := proxy.last_failure:
            raise ModelFailed(failure)

    def _fault(self, cause: str, said: str = "", **values: str) -> CoderError:
        words, coder = self._proxy.endpoint.words, self._coder
        said = cut(" ".join(said.split()), SAID_CHARS, " … ")
        line = words.line(f"coder.{cause}", coder=coder.label, name=coder.name, agent=self._agent, **values)
        return CoderError(f"{line}\n{said}".strip())


@asynccontextmanager
async def connected(
    settings: Settings, agent: AgentId, placement: Placement, proxy: Proxy, tools: Handler | None = None
) -> AsyncIterator[Session]:
    """Start the agent in its sandbox. `tools` answers its MCP messages, and the proxy all else."""

    async def answer(request: web.Request) -> web.StreamResponse:
        for_tools = tools if request.path == TOOLS_PATH else None
        session.tools_running += bool(for_tools)
        try:
            return await (for_tools or proxy.handle)(request)
        except web.HTTPException:
            raise
        except (ConnectionError, web.RequestPayloadError):
            return web.Response(status=400)
        except Exception as error:
            # The step is lost, or the store is away. That must end the attempt, not just this request.
            session.crash = error
            return web.Response(status=500)
        finally:
            session.tools_running -= bool(for_tools)

    async with started(settings, placement, proxy.endpoint, answer) as process:
        session = Session(settings, agent, placement, proxy, process)
        try:
            yield session
        finally:
            await session.close()
    if session.crash:
        raise session.crash
