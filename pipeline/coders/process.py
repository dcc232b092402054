"""An agent's process in its sandbox, and the stream of JSON-RPC messages to and from it."""

import asyncio
import json
import os
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from aiohttp import web

from config.settings import Limits, Settings
from pipeline.coders.catalog import INSIDE
from pipeline.coders.program import Program
from pipeline.model.endpoint import Endpoint
from pipeline.model.transport import parse_object
from pipeline.sandbox import process
from pipeline.sandbox.disk import DiskWatch
from pipeline.sandbox.process import MB, Capture
from pipeline.sandbox.protocol import View
from pipeline.sandbox.registry import choose

OWN_MEMORY_MB = 1024
"""For the agent itself, on top of what its commands may use."""
REQUEST_BYTES = 32 * MB
LINE_BYTES = 16 * MB
# An agent that says this much with no word from its model is flooding.
FLOOD_BYTES = 64 * MB
FLOOD_MESSAGES = 20_000
WATCH_S = 0.5
EXIT_S = 1.5

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Placement:
    """Where an agent runs."""

    program: Program
    view: View
    """That of an offline command in the clone."""
    home: Path


class Messages:
    """The SDK's transport. Its own takes a line of any length, and passes over what is not JSON."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.WriteTransport) -> None:
        self._reader, self._writer = reader, writer
        self.garbage: str | None = None
        self.heard_at = time.monotonic()
        self._bytes = self._count = 0

    @property
    def flooded(self) -> bool:
        return self._bytes > FLOOD_BYTES or self._count > FLOOD_MESSAGES

    def note(self, size: int) -> None:
        self._bytes += size

    def excuse(self) -> None:
        """Real work has gone on, so neither the silence nor the talk so far counts against the agent."""
        self.heard_at = time.monotonic()
        if not self.flooded:
            self._bytes = self._count = 0

    async def send(self, message: dict[str, Any]) -> None:
        if self._writer.is_closing():
            raise ConnectionError
        self._writer.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        line = b"\n"
        while line.isspace() and not self.flooded:
            # Reading what is buffered never waits, and would keep the rest of the loop from running.
            await asyncio.sleep(0)
            try:
                line = await self._reader.readline()
            except ValueError:
                self.note(FLOOD_BYTES + 1)
            self._bytes, self._count = self._bytes + len(line), self._count + 1
        if self.flooded or not line:
            return None
        self.heard_at, text = time.monotonic(), line.decode(errors="replace")
        match parse_object(text):
            case {"method": str()} | {"id": _, "result": _} | {"id": int(), "error": dict()} as message:
                return message
        self.garbage = text
        return None

    async def close(self) -> None:
        self._writer.close()


class AgentProcess:
    def __init__(self, running: "subprocess.Popen[bytes]", messages: Messages, view: View) -> None:
        self.messages, self.errors = messages, Capture(2000)
        self._running, self._disk, self._watched_at = running, DiskWatch(view.cwd), time.monotonic()

    @property
    def exit_code(self) -> int | None:
        return self._running.poll()

    def excess(self, settings: Settings) -> str | None:
        """The limit that it and its commands have passed, if any."""
        if time.monotonic() - self._watched_at < WATCH_S:
            return None
        self._watched_at = time.monotonic()
        if self._disk.filling():
            return process.DISK_FULL
        return process.exceeded_limit(self._running.pid, _limits(settings))

    async def wait(self, seconds: float = EXIT_S) -> None:
        deadline = time.monotonic() + seconds
        while self.exit_code is None and time.monotonic() < deadline:
            await asyncio.sleep(process.TICK_S)

    async def read_errors(self, stream: asyncio.StreamReader) -> None:
        while not self.messages.flooded and (chunk := await stream.read(1 << 16)):
            self.errors.add(chunk)
            self.messages.note(len(chunk))


@asynccontextmanager
async def started(
    settings: Settings, placement: Placement, endpoint: Endpoint, handler: Handler
) -> AsyncIterator[AgentProcess]:
    """`handler` answers on the sandbox's one port. On exit, no process of the sandbox is left.

    The sandbox also dies with the calling thread.
    """
    setup = placement.program.coder.prepare(endpoint, str(placement.home))
    view = _view(placement, dict(setup.env))
    async with AsyncExitStack() as stack:
        ours, theirs = map(stack.enter_context, socket.socketpair())
        launcher = [*INSIDE, "start", str(theirs.fileno()), placement.view.env["HOME"]]
        argv = [*launcher, json.dumps(setup.files), *placement.program.argv]
        sandbox = choose(settings.sandbox.mode)
        launch = stack.enter_context(sandbox.launch(view, process.with_ulimits(argv, _limits(settings))))
        launch = replace(launch, descriptors=(*launch.descriptors, theirs.fileno()))
        server = await _server(handler, stack)
        running = stack.enter_context(process.spawn(launch, view, subprocess.PIPE, errors_apart=True))
        stack.callback(process.end, running, launch)
        theirs.close()
        writer, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, running.stdin)
        stack.callback(writer.close)
        agent = AgentProcess(running, Messages(await _reader(running.stdout, stack), writer), view)
        stack.callback(asyncio.create_task(agent.read_errors(await _reader(running.stderr, stack))).cancel)
        # No socket comes if the sandbox could not start. The agent is then seen to have exited.
        ours.settimeout(process.TRIAL_S)
        with suppress(OSError):
            for descriptor in socket.recv_fds(ours, 1, 1)[1]:
                await web.SockSite(server, socket.socket(fileno=descriptor)).start()
        yield agent


def _limits(settings: Settings) -> Limits:
    limits = settings.limits
    return limits.model_copy(update={"command_memory_mb": limits.command_memory_mb + OWN_MEMORY_MB})


def _view(placement: Placement, env: dict[str, str]) -> View:
    view, program = placement.view, placement.program
    path = os.pathsep.join([view.env["PATH"], *map(str, program.path)])
    return replace(
        view,
        env={**view.env, "PATH": path, **env, "HOME": str(placement.home)},
        writable=[*view.writable, placement.home],
        readable=[*view.readable, *program.readable, Path(INSIDE[-1])],
        network=False,
    )


async def _server(handler: Handler, stack: AsyncExitStack) -> web.AppRunner:
    app = web.Application(client_max_size=REQUEST_BYTES)
    app.router.add_route("*", "/{path:.*}", handler)
    # A call that is still in flight at the end is cancelled at once.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=process.TICK_S)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    return runner


async def _reader(pipe: IO[bytes] | None, stack: AsyncExitStack) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(limit=LINE_BYTES)
    loop = asyncio.get_running_loop()
    transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    stack.callback(transport.close)
    return reader
