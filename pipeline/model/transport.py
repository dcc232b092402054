"""What every wire format shares: the HTTP client, and reading a streamed reply."""

import asyncio
import json
import os
from collections.abc import AsyncIterable, Callable, Iterable
from functools import cache
from typing import Any, Protocol

import httpx2

from config.loading import may_use_proxy
from config.text import clean
from pipeline.model import errors
from pipeline.model.endpoint import Endpoint
from pipeline.model.protocol import LINGER_S, ModelError, ModelRequest, Reply, Usage

Payload = dict[str, Any]

# `client.send` limits the wait for a reply.
TIMEOUT = httpx2.Timeout(None, connect=10)
AFTER_SENDING = (httpx2.ReadError, httpx2.ReadTimeout, httpx2.RemoteProtocolError)
DRAIN_S = 0.1
"""The wait for a stream's end after its last event, so that the connection can be used again."""
# Reading them is slow, so workers inherit them.
_certificates = cache(httpx2.create_ssl_context)


class StreamedReply(Protocol):
    """A reply as far as it has arrived."""

    stop: str | None
    """Why it ended, in its format's words. None until it is whole."""
    closed: bool
    """The stream's last event has come."""

    @property
    def usage(self) -> Usage: ...

    def add(self, event: Payload) -> bool:
        """True if the event shows the model at work, and not just the connection alive."""

    def finish(self, endpoint: Endpoint) -> Reply | ModelError:
        """Called only once there is a `stop`."""


def http_client(url: str) -> httpx2.AsyncClient:
    """For a format to hand to its SDK. It follows no redirect, which could carry the key to another host."""
    return httpx2.AsyncClient(trust_env=may_use_proxy(url), verify=_certificates())


def sdk_options(url: str, key: str | None, inherited: Iterable[str]) -> dict[str, Any]:
    """The arguments that both SDKs' clients take. Unsets the `inherited` variables, which they would obey."""
    for name in inherited:
        os.environ.pop(name, None)
    return {
        # An explicit key keeps the SDK from looking for one elsewhere. A local server takes any.
        "api_key": key or "none",
        "base_url": url,
        "max_retries": 0,
        "timeout": TIMEOUT,
        "http_client": http_client(url),
    }


def headers(endpoint: Endpoint, request: ModelRequest, omit: object) -> dict[str, Any]:
    """To lay over an SDK's own, which put the key in `Authorization`. `omit` is its mark for no header."""
    keyed = {"X-Api-Key": endpoint.key or "none", "Authorization": omit}
    owners = {name.title(): value for name, value in endpoint.headers.items()}
    return (keyed if endpoint.key_header == "x-api-key" else {}) | owners | request.headers


async def read(
    endpoint: Endpoint,
    response: httpx2.Response,
    events: AsyncIterable[object],
    reply: StreamedReply,
    progress: Callable[[], None],
) -> Reply | ModelError:
    """Feed `reply` the events of a response with status 200. The stream may raise until it is whole."""
    kind = response.headers.get("content-type", "")
    if "html" in kind or "json" in kind:
        body = (await response.aread()).decode(errors="replace")
        if whole := parse_object(body):
            return error_in(endpoint, whole) or _take_whole(endpoint, reply, whole)
        if errors.PAGE.match(body):
            return errors.from_body(endpoint, 200, body, {})
    try:
        async with asyncio.timeout(None) as rest:
            async for event in events:
                if not isinstance(event, dict):
                    continue
                if error := error_in(endpoint, event):
                    return error
                if reply.add(event):
                    progress()
                if reply.closed or (reply.stop and rest.when() is None):
                    rest.reschedule(
                        asyncio.get_running_loop().time() + (DRAIN_S if reply.closed else LINGER_S)
                    )
    except Exception:
        # Some gateways hold the connection open after a whole reply, and some drop it.
        if reply.stop is None:
            raise
    return reply.finish(endpoint) if reply.stop else incomplete(endpoint)


def unreachable(endpoint: Endpoint, error: Exception) -> ModelError:
    cause = error.__cause__ or error
    said = errors.quote(endpoint, str(cause) or type(cause).__name__)
    detail = endpoint.words.line("model_call.unreachable", said=said, setting=endpoint.url_setting)
    billed = isinstance(error, AFTER_SENDING) or isinstance(cause, AFTER_SENDING)
    return ModelError("transient", detail, billed=billed, cause=None if billed else "unreachable")


def reported_cost(counts: Payload) -> float | None:
    """In dollars, as OpenRouter adds it to the usage. With an upstream key, `cost` is only its fee."""
    match counts:
        case {
            "cost": int(fee) | float(fee),
            "is_byok": True,
            "cost_details": {"upstream_inference_cost": int(upstream) | float(upstream)},
        }:
            return fee + upstream
        case {"cost": int(usd) | float(usd)}:
            return usd
    return None


def parse_object(text: str) -> Payload | None:
    """None unless the text is a JSON object, perhaps encoded twice, in which no key has two values."""
    try:
        parsed = json.loads(text, strict=False, object_pairs_hook=mapping)
        if isinstance(parsed, str):
            return parse_object(parsed)
        return storable(parsed) if isinstance(parsed, dict) else None
    except (ValueError, RecursionError):
        return None


def mapping(pairs: list[tuple[str, Any]]) -> Payload:
    """Raises ValueError if a key has two values, since the last is no more surely meant than the first."""
    whole = dict(pairs)
    if any(whole[key] is not value and whole[key] != value for key, value in pairs):
        raise ValueError("A key has two values")
    return whole


def storable(payload: Payload) -> Payload:
    """Without lone surrogates. The halves of a character that came in two fragments are joined."""
    cleaned: Payload = json.loads(clean(json.dumps(payload, ensure_ascii=False)))
    return cleaned


def error_in(endpoint: Endpoint, event: Payload) -> ModelError | None:
    match event:
        case {"type": "response.failed", "response": dict(failed)}:
            return errors.from_body(endpoint, 200, failed.get("error"), {})
        case {"base_resp": {"status_code": int(code)}} if code:
            return errors.from_body(endpoint, 200, event, {})
    failed_too = event.get("error") or event.get("type") == "error"
    return errors.from_body(endpoint, 200, event, {}) if failed_too else None


def _take_whole(endpoint: Endpoint, reply: StreamedReply, body: Payload) -> Reply | ModelError:
    """For a server that was asked for a stream, and sent one piece of JSON."""
    reply.add(body)
    return reply.finish(endpoint) if reply.stop else incomplete(endpoint)


def incomplete(endpoint: Endpoint) -> ModelError:
    line = endpoint.words.line(
        "model_call.incomplete", setting=endpoint.url_setting, section=endpoint.section
    )
    return ModelError("transient", line, cause="incomplete")
