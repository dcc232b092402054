"""The metering proxy: it holds the real key, passes only model calls, and has each one admitted and charged.

Calls go one at a time, so that no number of them sent together can pass a budget by more than one.
"""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Protocol

import httpx2
from aiohttp import web

from pipeline.coders import screening
from pipeline.model import errors, transport
from pipeline.model.endpoint import Endpoint
from pipeline.model.protocol import CHARS_PER_TOKEN, LINGER_S, ModelError, ModelRequest, Usage
from pipeline.model.transport import Payload

ROUTES = {
    "/v1/messages": ("anthropic", "/v1/messages"),
    "/v1/chat/completions": ("openai-chat", "/chat/completions"),
    "/v1/responses": ("openai-responses", "/responses"),
}
"""By path here: the wire format, and the path below the provider's address."""
# By name, so that a format's SDK is imported only if it is used.
READERS = {
    "anthropic": "pipeline.model.anthropic:StreamedMessage",
    "openai-chat": "pipeline.model.openai_chat:StreamedCompletion",
    "openai-responses": "pipeline.model.openai_responses:StreamedResponse",
}
REQUEST_HEADERS = ("anthropic-version", "anthropic-beta", "user-agent")
REPLY_HEADERS = ("content-type", "retry-after")
ERROR_TYPES = {400: "invalid_request_error", 402: "billing_error", 404: "not_found_error"}


class Account(Protocol):
    def refusal(self) -> str | None:
        """Asked before each call: why no more may be made, if so."""

    def charge(self, model: str, usage: Usage, seconds: float) -> None: ...


@dataclass
class Call:
    api: str
    url: str
    body: Payload
    headers: dict[str, str]
    usage: Usage
    """What it has cost so far."""


class Proxy:
    def __init__(self, endpoint: Endpoint, labels: ModelRequest, account: Account, silence_s: float) -> None:
        """`labels` gives the headers that say whose calls these are."""
        self.endpoint = endpoint
        self.answered = 0
        self.in_call = False
        self.on_progress: Callable[[], None] = lambda: None
        self.wanted_format: str | None = None
        """A format that the agent tried, and the provider lacks."""
        self._labels, self._account, self._silence_s = labels, account, silence_s
        self._failures: dict[str, list[ModelError]] = {}
        self._turn = asyncio.Lock()

    @property
    def failures(self) -> list[ModelError]:
        """The errors since the ministry's model last answered. A side call, as for a title, may fail."""
        return self._failures.get(self.endpoint.model, [])

    @property
    def last_failure(self) -> ModelError | None:
        """That of the ministry's model, or else of the last one called, if the agent never asked for it."""
        latest: list[ModelError] = next(reversed(self._failures.values()), [])
        return next(reversed(self._failures.get(self.endpoint.model, latest)), None)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.method != "POST" or request.path not in ROUTES:
            return _error(404, "Only model calls pass this proxy.")
        api, path = ROUTES[request.path]
        if (api == "anthropic") != (self.endpoint.api == "anthropic"):
            self.wanted_format = api
            return _error(404, f"The provider speaks {self.endpoint.api}, not {api}.")
        async with self._turn:
            body = transport.parse_object((await request.read()).decode(errors="replace"))
            if body is None:
                return _error(400, "The request is not a JSON object.")
            if objection := screening.objection(body, self.endpoint.model):
                return _error(400, objection)
            if refusal := self._account.refusal():
                return _error(402, refusal)
            return await self._metered(request, self._call(request, api, path, body))

    def _call(self, request: web.Request, api: str, path: str, body: Payload) -> Call:
        body = {name: value for name, value in body.items() if name not in screening.SURCHARGES}
        if api == "openai-chat" and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        endpoint = self.endpoint
        headers = {"Anthropic-Version": "2023-06-01"} if api == "anthropic" else {}
        headers |= {
            name.title(): request.headers[name] for name in REQUEST_HEADERS if name in request.headers
        }
        headers |= {"Authorization": f"Bearer {endpoint.key or 'none'}", "Content-Type": "application/json"}
        headers |= transport.headers(endpoint, self._labels, omit=None)
        query = "?beta=true" if request.query.get("beta") == "true" else ""
        sent = {name: value for name, value in headers.items() if value is not None}
        estimate = Usage(input=request.content.total_bytes // CHARS_PER_TOKEN)
        return Call(api, endpoint.url.rstrip("/") + path + query, body, sent, estimate)

    async def _metered(self, request: web.Request, call: Call) -> web.StreamResponse:
        """However the call ends, even by cancellation, it is charged."""
        model, began, response = call.body["model"], time.monotonic(), web.StreamResponse()
        endpoint, self.in_call = replace(self.endpoint, model=model), True
        try:
            failure = await self._forward(request, call, endpoint, response)
        except httpx2.TimeoutException as error:
            failure = self._silent(error)
        except (httpx2.HTTPError, OSError, ValueError) as error:
            failure = transport.unreachable(endpoint, error)
            call.usage = call.usage if failure.billed or response.prepared else Usage()
        finally:
            self.in_call = False
            self.on_progress()
            self._account.charge(model, call.usage, time.monotonic() - began)
        if failure and failure.cause == "wrong_address" and call.api != endpoint.api:
            self.wanted_format = call.api
        else:
            earlier = self._failures.pop(model, [])
            self._failures[model] = [*earlier, failure] if failure else []
        self.answered += failure is None
        return _error(502, failure.detail) if failure and not response.prepared else response

    def _silent(self, error: httpx2.TimeoutException) -> ModelError:
        if not isinstance(error, httpx2.ReadTimeout):
            return transport.unreachable(self.endpoint, error)
        words = self.endpoint.words
        said = words.line("model_call.silent", time=words.duration(self._silence_s), agent=self._labels.agent)
        return ModelError("timeout", said, billed=True, cause="silent")

    async def _forward(
        self, request: web.Request, call: Call, endpoint: Endpoint, response: web.StreamResponse
    ) -> ModelError | None:
        timeout = httpx2.Timeout(self._silence_s, connect=transport.TIMEOUT.connect)
        content = json.dumps(call.body, ensure_ascii=False).encode()
        async with (
            transport.http_client(call.url) as http,
            http.stream("POST", call.url, content=content, headers=call.headers, timeout=timeout) as reply,
        ):
            response.set_status(reply.status_code)
            response.headers.update({n: reply.headers[n] for n in REPLY_HEADERS if n in reply.headers})
            # A reply is read to its end even if the agent hangs up, since the count comes last.
            with suppress(ConnectionError):
                await response.prepare(request)
            if reply.status_code == 200:
                return await self._relay(reply, call, endpoint, response)
            call.usage, text = Usage(), (await reply.aread()).decode(errors="replace")
            await _pass_on(response, errors.without_secrets(endpoint, text))
            body = transport.parse_object(text) or text
            return errors.from_body(endpoint, reply.status_code, body, reply.headers)

    async def _relay(
        self, reply: httpx2.Response, call: Call, endpoint: Endpoint, response: web.StreamResponse
    ) -> ModelError | None:
        reader: transport.StreamedReply = resolve_name(READERS[call.api])(call.usage.input)
        failure: ModelError | None = None

        def count(text: str) -> None:
            nonlocal failure
            for event in _events(transport.parse_object(text)):
                failure = failure or transport.error_in(endpoint, event)
                reader.add(event)
            call.usage = reader.usage if reader.usage.tokens else call.usage
            self.on_progress()

        async def pass_on(text: str) -> None:
            # Only an error is redacted: a local server's key, such as "ollama", may be a word of the model's.
            await _pass_on(response, errors.without_secrets(endpoint, text) if failure else text)

        if "json" in reply.headers.get("content-type", ""):
            count(text := (await reply.aread()).decode(errors="replace"))
            await pass_on(text)
            return failure
        # Some gateways hold the connection open after a whole reply.
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as rest:
                unfinished = ""
                async for chunk in reply.aiter_text():
                    whole, newline, unfinished = (unfinished + chunk).rpartition("\n")
                    for line in whole.split("\n"):
                        if line.startswith("data:"):
                            count(line.removeprefix("data:"))
                    await pass_on(whole + newline)
                    if reader.stop and rest.when() is None:
                        rest.reschedule(asyncio.get_running_loop().time() + LINGER_S)
                await pass_on(unfinished)
        return failure or (None if reader.stop else transport.incomplete(endpoint))


async def _pass_on(response: web.StreamResponse, text: str) -> None:
    with suppress(ConnectionError):
        await response.write(text.encode())


def _events(payload: Payload | None) -> list[Payload]:
    """A whole Anthropic message is read as the events that would have carried its counts."""
    match payload:
        case {"type": "message", "usage": dict(usage)}:
            return [{"type": "message_delta", "delta": payload, "usage": usage}]
    return [payload] if payload else []


def _error(status: int, message: str) -> web.Response:
    """In a shape that both Anthropic's and OpenAI's clients read."""
    error = {"type": ERROR_TYPES.get(status, "api_error"), "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)
