"""The SDK's two transports, with a bound on what a server may send.

The SDK's own stdio transport buffers a line of any length, and leaves the server running if the worker is
killed. This one starts the server through the launcher, which ends it with the worker.
"""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from config.loading import may_use_proxy
from config.settings import McpServer
from pipeline.mcp import ServerError
from pipeline.sandbox.directory import NETWORK_VARIABLES
from pipeline.sandbox.unconfined import through_launcher

MESSAGE_BYTES = 8_000_000
LINES_PER_REQUEST = 10_000
STDERR_BYTES = 250
STDERR_PAUSE_S = 0.01
EXIT_S = 1
CLOSED = (anyio.ClosedResourceError, anyio.BrokenResourceError, anyio.IncompleteRead, OSError)


class StdioTransport:
    def __init__(self, server: McpServer, folder: Path) -> None:
        self._server, self._folder = server, folder
        self._lines = 0
        self._stderr = b""
        self.flooded = self.ended = False

    @property
    def last_words(self) -> str:
        """The end of the server's standard error."""
        return self._stderr.decode(errors="replace")

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Any, Any]]:
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        async with self._process() as process, incoming, outgoing, anyio.create_task_group() as tasks:
            assert process.stdin and process.stdout and process.stderr
            tasks.start_soon(self._read, process.stdout, to_client)
            tasks.start_soon(self._write, from_client, process.stdin)
            tasks.start_soon(self._keep_stderr, process.stderr)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _process(self) -> AsyncIterator[Process]:
        network = {name: value for name, value in os.environ.items() if NETWORK_VARIABLES.fullmatch(name)}
        own = {
            name: value if isinstance(value, str) else value.get_secret_value()
            for name, value in self._server.env.items()
        }
        env = get_default_environment() | network | own
        name, *arguments = map(os.path.expanduser, self._server.command)
        program = shutil.which(self._folder / name if "/" in name else name, path=env.get("PATH"))
        if program is None:
            raise ServerError("missing", name)
        with through_launcher([str(program), *arguments]) as launch:
            process = await anyio.open_process(
                launch.argv, cwd=self._folder, env=env, pass_fds=launch.descriptors, start_new_session=True
            )
            try:
                yield process
            finally:
                assert process.stdin and launch.lifeline is not None
                with _grace():
                    await process.stdin.aclose()
                    await process.wait()
                os.write(launch.lifeline, b"\n")
                with _grace():
                    await process.aclose()

    async def _read(self, stdout: ByteReceiveStream, client: MemoryObjectSendStream[SessionMessage]) -> None:
        lines = BufferedByteReceiveStream(stdout)
        with client, suppress(*CLOSED):
            with suppress(anyio.DelimiterNotFound):
                while self._lines < LINES_PER_REQUEST:
                    line = await lines.receive_until(b"\n", MESSAGE_BYTES)
                    self._lines += 1
                    # Many servers print a banner or a log line among their messages.
                    with suppress(ValueError):
                        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await client.send(SessionMessage(message))
            self.flooded = True
        self.ended = True

    async def _write(self, client: MemoryObjectReceiveStream[SessionMessage], stdin: ByteSendStream) -> None:
        with client:
            async for each in client:
                self._lines = 0
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
                # A server that has died is noticed by the reader.
                with suppress(*CLOSED):
                    await stdin.send(line.encode())

    async def _keep_stderr(self, stderr: ByteReceiveStream) -> None:
        async for chunk in stderr:
            self._stderr = (self._stderr + chunk)[-STDERR_BYTES:]
            await anyio.sleep(STDERR_PAUSE_S)


@contextmanager
def _grace() -> Iterator[None]:
    with anyio.move_on_after(EXIT_S, shield=True), suppress(*CLOSED):
        yield


class HttpTransport:
    def __init__(self, url: str, auth: httpx2.Auth) -> None:
        self._url, self._auth = url, auth
        self.flooded = False
        self.last_words = ""
        """The status of the last reply, if it was an error. The SDK does not pass that on."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Any, Any]]:
        http = httpx2.AsyncClient(
            auth=self._auth,
            timeout=None,
            trust_env=may_use_proxy(self._url),
            # The bound is on the bytes that arrive, so they must not expand.
            headers={"accept-encoding": "identity"},
            event_hooks={"response": [self._watch]},
        )
        async with (
            http,
            streamable_http_client(self._url, http_client=http, max_sse_event_size=None) as streams,
        ):
            yield streams

    async def _watch(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, self)
        if response.request.method == "POST":
            self.last_words = f"HTTP {response.status_code}" if response.is_error else ""


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, transport: HttpTransport) -> None:
        self._stream, self._transport = stream, transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MESSAGE_BYTES:
                self._transport.flooded = True
                raise httpx2.ReadError("The reply is too long")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
