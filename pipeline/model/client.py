"""One streamed call through the `anthropic` SDK."""

import asyncio
import os
import ssl
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from config.roles import AgentId
from config.settings import Settings
from config.words import words_for
from pipeline import abort
from pipeline.agents.tools.protocol import PhaseName
from pipeline.model import faults, prices, sdk
from pipeline.model.endpoint import ANTHROPIC_URL, Endpoint, endpoint_of, is_claude
from pipeline.model.faults import Rejected
from pipeline.model.stream import Assembly, Reply
from pipeline.rules.events import Failed

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

CONNECT_S = 10
SILENCE_S = 300
CLAUDE_MAX_TOKENS = 32_000
OTHER_MAX_TOKENS = 8_192
CACHED = {"type": "ephemeral"}
# The SDK obeys these whatever it is passed: one adds headers for any host, the other logs whole requests.
INHERITED = ("ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_LOG")

CallResult = Reply | Failed | Rejected


@dataclass(frozen=True)
class Request:
    agent: AgentId
    phase: PhaseName
    messages: Sequence[dict[str, Any]]
    system: str = ""
    tools: Sequence[dict[str, Any]] = ()
    edict: int | None = None
    subtask: str | None = None
    max_tokens: int | None = None
    continues: bool = False
    """Later requests will extend this one, so caching its messages pays."""
    tokens: int = 0
    """An estimate of its size."""


def warm() -> None:
    """Load what a first call needs. It starts no thread and opens no connection, so forking stays safe."""
    _new_client(Endpoint(ANTHROPIC_URL, None, "authorization", "", "")).messages  # noqa: B018
    import_module("anyio._backends._asyncio")


def send(
    settings: Settings, request: Request, deadline: float, stop: threading.Event
) -> tuple[CallResult, prices.Usage]:
    """Make one try, until `deadline` (by `time.monotonic`) or `stop`; either gives a timeout.

    The usage is what is known to have been billed, whatever the outcome.
    """
    words, endpoint = words_for(settings.language), endpoint_of(settings, request.agent)
    assembly = Assembly(request.tokens)
    if endpoint.key is None and endpoint.url.rstrip("/") == ANTHROPIC_URL:
        cure = words.line("model_call.no_key", setting=endpoint.key_setting)
        return Failed("credentials", cure), assembly.usage
    if endpoint.key and not (endpoint.key.isascii() and endpoint.key.isprintable()):
        cure = words.line("model_call.odd_key", setting=endpoint.key_setting)
        return Failed("credentials", cure), assembly.usage
    exchange = _exchange(_client(endpoint, abort.own_loop()), settings, request, assembly)
    outcome = abort.complete(exchange, deadline, stop)
    return outcome or Failed("timeout", words.line("model_call.timeout")), assembly.usage


@cache
def _client(endpoint: Endpoint, loop: asyncio.AbstractEventLoop) -> "AsyncAnthropic":
    """A client's connections belong to one loop, and so are never shared across a fork."""
    return _new_client(endpoint)


@cache
def _certificates() -> ssl.SSLContext:
    """Reading them is slow, so workers inherit them."""
    import httpx2

    return httpx2.create_ssl_context()


def _new_client(endpoint: Endpoint) -> "AsyncAnthropic":
    for name in INHERITED:
        os.environ.pop(name, None)
    sdk.load_on_demand()
    import anthropic
    import httpx2

    # An explicit key keeps the SDK from looking for one elsewhere. A local server needs none, and takes any.
    key = endpoint.key or "none"
    headers: dict[str, Any] = {"x-api-key": key, "Authorization": anthropic.omit}
    local = urlsplit(endpoint.url).hostname in ("localhost", "127.0.0.1", "::1")
    return anthropic.AsyncAnthropic(
        api_key=key,
        base_url=endpoint.url,
        default_headers=headers if endpoint.key_header == "x-api-key" else None,
        max_retries=0,
        timeout=httpx2.Timeout(SILENCE_S, connect=CONNECT_S),
        open_telemetry=False,
        # This client follows no redirect, which could carry the key to another host.
        http_client=httpx2.AsyncClient(trust_env=not local, verify=_certificates()),
    )


async def _exchange(
    client: "AsyncAnthropic", settings: Settings, request: Request, assembly: Assembly
) -> CallResult:
    import anthropic
    import httpx2

    words, endpoint = words_for(settings.language), endpoint_of(settings, request.agent)
    body, headers = _body(settings, request), _headers(request)
    try:
        async with await client.messages.create(**body, stream=True, extra_headers=headers) as stream:
            async for event in stream.raw_events(stream.response):
                if event.event == "error":
                    return faults.from_error(settings, request.agent, 200, event.json(), {})
                if event.data.startswith("{"):
                    assembly.add(event.json())
    except anthropic.APIStatusError as error:
        return faults.from_error(
            settings, request.agent, error.status_code, error.body, error.response.headers
        )
    except (anthropic.APIConnectionError, httpx2.HTTPError, OSError, ValueError) as error:
        cause = error.__cause__ or error
        said = faults.quote(endpoint, str(cause) or type(cause).__name__)
        return Failed(
            "transient", words.line("model_call.unreachable", said=said, setting=endpoint.url_setting)
        )
    match assembly.stop:
        case None:
            return Failed("transient", words.line("model_call.incomplete", setting=endpoint.url_setting))
        case "refusal":
            category = faults.quote(endpoint, assembly.refusal or "refusal")
            return Failed("invalid", words.line("model_call.refused", category=category))
        case "model_context_window_exceeded":
            return Rejected(Failed("broken", words.line("model_call.window")))
        case stop:
            return assembly.reply(stop)


def _body(settings: Settings, request: Request) -> dict[str, Any]:
    model, effort = settings.model_of(request.agent), settings.agent(request.agent).effort
    usual = min(
        CLAUDE_MAX_TOKENS if is_claude(model) else OTHER_MAX_TOKENS, prices.window(settings, model) // 4
    )
    body: dict[str, Any] = {
        "model": model,
        "max_tokens": request.max_tokens or settings.model.max_tokens or usual,
        "messages": request.messages,
    }
    if request.system:
        body["system"] = [{"type": "text", "text": request.system, "cache_control": CACHED}]
    if request.tools:
        body["tools"] = request.tools
    if effort:
        body["output_config"] = {"effort": effort}
    if request.continues and is_claude(model):
        body["cache_control"] = CACHED
    return body


def _headers(request: Request) -> dict[str, str]:
    values = {
        "Agent": request.agent,
        "Phase": request.phase,
        "Edict": request.edict,
        "Subtask": request.subtask,
    }
    return {f"X-Sansheng-{name}": quote(str(value)[:200]) for name, value in values.items() if value}
