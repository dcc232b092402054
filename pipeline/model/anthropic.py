"""Anthropic's Messages API, which many other providers and local servers also speak.

The SDK only carries the request. Its own accumulator mends cut-off tool arguments into valid ones, and raises
on garbled ones, losing the usage; so the reply is put together here, from the stream's events.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from uuid import uuid4

import anthropic
import httpx2

from pipeline.model import errors, transport
from pipeline.model.endpoint import ANTHROPIC_URL, Endpoint, is_claude
from pipeline.model.protocol import (
    CHARS_PER_TOKEN,
    InlineImage,
    Message,
    Model,
    ModelError,
    ModelRequest,
    Opaque,
    Part,
    Reply,
    Stop,
    TextPart,
    ToolCall,
    ToolOutput,
    Usage,
)
from pipeline.model.transport import Payload
from pipeline.research.search import SearchResult, read_results

CACHED = {"type": "ephemeral"}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 1}
THOUGHTS = ("thinking", "redacted_thinking")
STOPS: dict[str, Stop] = {
    "tool_use": "called",
    "max_tokens": "cut_off",
    "pause_turn": "paused",
    "schema_enforcement_failed": "discarded",
}
# The SDK obeys these whatever it is passed: one adds headers for any host, the other logs whole requests.
INHERITED = ("ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_LOG")
# By type of delta: its field, which is also the block's field that it adds to.
FRAGMENTS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicModel(Model):
    def warm(self) -> None:
        _sdk(ANTHROPIC_URL, None, None).messages  # noqa: B018

    async def send(
        self,
        endpoint: Endpoint,
        request: ModelRequest,
        bill: Callable[[Usage], None],
        progress: Callable[[], None],
    ) -> Reply | ModelError:
        body, streamed = _body(endpoint, request), StreamedMessage(request.tokens)
        try:
            async with await _sdk(endpoint.url, endpoint.key, asyncio.get_running_loop()).messages.create(
                **body, stream=True, extra_headers=transport.headers(endpoint, request, anthropic.omit)
            ) as stream:
                raw = stream.raw_events(stream.response)
                events = (event.json() async for event in raw if event.data.startswith("{"))
                return await transport.read(endpoint, stream.response, events, streamed, progress)
        except anthropic.APIStatusError as error:
            return errors.from_body(endpoint, error.status_code, error.body, error.response.headers)
        except (anthropic.APIConnectionError, httpx2.HTTPError, OSError, ValueError) as error:
            return transport.unreachable(endpoint, error)
        finally:
            bill(streamed.usage)


@cache
def _sdk(url: str, key: str | None, loop: asyncio.AbstractEventLoop | None) -> anthropic.AsyncAnthropic:
    """One for each event loop: its connections belong to that loop, and so are never shared across a fork."""
    return anthropic.AsyncAnthropic(**transport.sdk_options(url, key, INHERITED), open_telemetry=False)


def _body(endpoint: Endpoint, request: ModelRequest) -> Payload:
    body: Payload = {
        "model": endpoint.model,
        "max_tokens": request.max_tokens,
        "messages": _messages(request.messages),
    }
    if request.system:
        body["system"] = [{"type": "text", "text": request.system, "cache_control": CACHED}]
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        for tool in request.tools
    ]
    if tools or request.web_search:
        body["tools"] = [*tools, WEB_SEARCH] if request.web_search else tools
    if endpoint.effort:
        body["output_config"] = {"effort": endpoint.effort}
    if request.continues and is_claude(endpoint.model):
        body["cache_control"] = CACHED
    return body


def _messages(messages: Sequence[Message]) -> list[Payload]:
    sent: list[Payload] = []
    for message in messages:
        blocks = [_block(part) for part in message.parts]
        # The API refuses a message that ends in thinking. Leaving one out may join two of the user's.
        while blocks and blocks[-1]["type"] in THOUGHTS:
            blocks.pop()
        if sent and sent[-1]["role"] == message.role == "user":
            sent[-1]["content"] += blocks
        elif blocks:
            sent.append({"role": message.role, "content": blocks})
    return sent


def _block(part: Part) -> Payload:
    match part:
        case TextPart():
            return {"type": "text", "text": part.text, **part.extra}
        case InlineImage(media_type, data):
            return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
        case ToolCall():
            return {
                "type": "tool_use",
                "id": part.id,
                "name": part.name,
                "input": part.arguments,
                **part.extra,
            }
        case ToolOutput(call_id, content, error):
            block = {"type": "tool_result", "tool_use_id": call_id, "content": list(map(_block, content))}
            return {**block, "is_error": True} if error else block
        case Opaque():
            return part.data


def _part(block: Payload, garbled: list[str]) -> Part:
    match block:
        case {"type": "text", "text": text, **extra}:
            return TextPart(text, extra)
        case {"type": "tool_use", "id": id, "name": name, "input": arguments, **extra}:
            return ToolCall(id, name, arguments, id in garbled, extra)
    return Opaque(block)


def _search(blocks: list[Payload]) -> list[SearchResult] | str | None:
    match [block.get("content") for block in blocks if block["type"] == "web_search_tool_result"]:
        case [list(results), *_]:
            return read_results(results, "page_age")
        case [{"error_code": code}, *_]:
            return str(code)
    return None


@dataclass
class StreamedMessage:
    """A reply as far as it has arrived."""

    sent: int = 0
    """An estimate of the request's tokens, for a provider that reports none."""
    stop: str | None = None
    closed: bool = False
    refusal: str = ""
    _unseen_work: bool = False
    """Thinking, or a tool's arguments, may be held back, and then only pings show that they go on."""
    _blocks: dict[int, Payload] = field(default_factory=dict)
    _fragments: dict[tuple[int, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    _counts: dict[str, Any] = field(default_factory=dict)

    def add(self, event: Payload) -> bool:
        match event:
            case {"type": "message_start", "message": {"usage": dict(counts)}}:
                self._count(counts)
                return False
            case {"type": "content_block_start", "index": index, "content_block": {"type": str()} as block}:
                self._blocks[index] = dict(block)
                self._unseen_work = block["type"] != "text"
            case {"type": "content_block_delta", "index": index, "delta": {"type": str(kind)} as delta}:
                if name := FRAGMENTS.get(kind):
                    self._fragments[index, name].append(delta.get(name) or "")
            case {"type": "content_block_stop"}:
                self._unseen_work = False
            case {"type": "message_delta", "delta": dict(delta)}:
                self.stop = delta.get("stop_reason") or self.stop
                self.refusal = (delta.get("stop_details") or {}).get("category") or ""
                self._count(event.get("usage") or {})
            case {"type": "message_stop"}:
                self.closed = True
            case _:
                return self._unseen_work
        return True

    @property
    def usage(self) -> Usage:
        """So far. What a broken stream or a silent provider leaves uncounted is an estimate."""
        output = self._counts.get("output_tokens", 0)
        silent = self.stop is not None and not any(name.endswith("input_tokens") for name in self._counts)
        if self.stop is None or silent:
            written = [parts for (_, name), parts in self._fragments.items() if name != "signature"]
            chars = sum(len(part) for parts in written for part in parts)
            output = max(output, chars // CHARS_PER_TOKEN)
        return Usage(
            input=self.sent if silent else self._counts.get("input_tokens", 0),
            output=output,
            cache_read=self._counts.get("cache_read_input_tokens", 0),
            cache_write=self._counts.get("cache_creation_input_tokens", 0),
            searches=(self._counts.get("server_tool_use") or {}).get("web_search_requests") or 0,
            usd=transport.reported_cost(self._counts),
        )

    def finish(self, endpoint: Endpoint) -> Reply | ModelError:
        if self.stop == "refusal":
            return errors.declined(endpoint, self.refusal or "refusal")
        if self.stop == "model_context_window_exceeded":
            return errors.cure(endpoint, "small_window", self.stop)
        return self._reply(STOPS.get(self.stop or "", "finished"))

    def _reply(self, stop: Stop) -> Reply:
        content: list[Payload] = []
        garbled: list[str] = []
        for index, start in self._blocks.items():
            added = {name: "".join(parts) for (at, name), parts in self._fragments.items() if at == index}
            arguments = added.pop("partial_json", "")
            block = start | {name: (start.get(name) or "") + text for name, text in added.items()}
            if block["type"] in ("tool_use", "server_tool_use"):
                if not block.get("id") or any(block["id"] == other.get("id") for other in content):
                    block["id"] = f"toolu_{uuid4().hex}"
                parsed = transport.parse_object(arguments.strip() or json.dumps(block.get("input") or {}))
                block |= {"name": block.get("name") or "unnamed", "input": parsed or {}}
                garbled += [block["id"]] if parsed is None else []
            # The API sends empty text blocks, but refuses to have them back.
            if block["type"] != "text" or (block.get("text") or "").strip():
                content.append(block)
        content = list(map(transport.storable, content))
        return Reply([_part(block, garbled) for block in content], stop, self.usage, _search(content))

    def _count(self, counts: dict[str, Any]) -> None:
        # Some providers close a stream with zeros for the input that they reported at its start.
        self._counts |= {
            name: count or 0 for name, count in counts.items() if count or name == "output_tokens"
        }
