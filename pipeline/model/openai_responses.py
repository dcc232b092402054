"""OpenAI's Responses API. Nothing is stored there: each request holds the whole conversation.

A reply's items go back whole. Reasoning is kept as an `Opaque`; a message or a call keeps the rest of its
item, such as its id and phase, under `item`.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pipeline.model import errors, openai_sdk
from pipeline.model.endpoint import Endpoint
from pipeline.model.protocol import (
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
from pipeline.model.transport import Payload, parse_object, storable
from pipeline.research.search import SearchResult, read_results

LAST_EVENTS = ("response.completed", "response.incomplete")


class ResponsesModel(Model):
    def warm(self) -> None:
        openai_sdk.warm()

    async def send(
        self,
        endpoint: Endpoint,
        request: ModelRequest,
        bill: Callable[[Usage], None],
        progress: Callable[[], None],
    ) -> Reply | ModelError:
        body, streamed = _body(endpoint, request), StreamedResponse(request.tokens)
        try:
            return await openai_sdk.post(endpoint, request, "/responses", body, streamed, progress)
        finally:
            bill(streamed.usage)


def _body(endpoint: Endpoint, request: ModelRequest) -> Payload:
    body: Payload = {
        "model": endpoint.model,
        "input": [item for message in request.messages for item in _items(message)],
        "max_output_tokens": request.max_tokens,
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "stream": True,
    }
    if request.system:
        body["instructions"] = request.system
    # Left out, `strict` is tried, and makes every optional field required.
    tools: list[Payload] = [
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "parameters": t.schema,
            "strict": False,
        }
        for t in request.tools
    ]
    if request.web_search:
        tools.append({"type": "web_search"})
        body["include"].append("web_search_call.action.sources")
    if tools:
        body["tools"] = tools
    if endpoint.effort:
        body["reasoning"] = {"effort": endpoint.effort}
    return body


def _items(message: Message) -> Iterator[Payload]:
    if message.role == "assistant":
        items = [item for part in message.parts if (item := _replayed(part))]
        # The API refuses reasoning that nothing follows.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        yield from items
        return
    for part in message.parts:
        if isinstance(part, ToolOutput):
            content = _content([TextPart(openai_sdk.FAILED), *part.content] if part.error else part.content)
            # Text alone goes as a string, which is all that some servers take.
            texts = [each.get("text") for each in content]
            output = "\n".join(filter(None, texts)) if all(texts) else content
            yield {"type": "function_call_output", "call_id": part.call_id, "output": output}
    if content := _content(message.parts):
        yield {"type": "message", "role": "user", "content": content}


def _content(parts: Sequence[Part]) -> list[Payload]:
    return [
        {"type": "input_text", "text": part.text}
        if isinstance(part, TextPart)
        else {"type": "input_image", "image_url": openai_sdk.data_url(part), "detail": "auto"}
        for part in parts
        if isinstance(part, TextPart | InlineImage)
    ]


def _replayed(part: Part) -> Payload | None:
    match part:
        case TextPart(text, extra):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            return {**extra.get("item", {}), "type": "message", "role": "assistant", "content": content}
        case ToolCall(id, name, arguments, _, extra):
            call = {"call_id": id, "name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
            return {**extra.get("item", {}), "type": "function_call", **call}
        # With neither, it would stand for an item that the server has not stored.
        case Opaque({"type": "reasoning"} as item) if item.get("encrypted_content") or item.get("content"):
            return item
    return None


def _part(item: Payload) -> Part | None:
    match item:
        case {"type": "message", "content": list(content), **rest}:
            text = "".join(each.get("text") or "" for each in content)
            return TextPart(text, {"item": rest}) if text.strip() else None
        case {"type": "function_call", **rest}:
            id, name, written = (rest.pop(key, None) for key in ("call_id", "name", "arguments"))
            arguments = (
                written if isinstance(written, dict) else parse_object((written or "").strip() or "{}")
            )
            return ToolCall(id or "", name or "unnamed", arguments or {}, arguments is None, {"item": rest})
        case {"type": "reasoning"}:
            return Opaque(item)
    return None


def _search(items: list[Payload]) -> list[SearchResult] | str | None:
    searches = [item for item in items if item.get("type") == "web_search_call"]
    sources = [source for each in searches for source in (each.get("action") or {}).get("sources") or []]
    if not sources and any(each.get("status") == "failed" for each in searches):
        return "failed"
    return read_results(sources, "snippet") if searches else None


@dataclass
class StreamedResponse:
    sent: int
    """An estimate of the request's tokens, for a stream that ends with no count."""
    stop: str | None = None
    closed: bool = False
    _items: list[Payload] = field(default_factory=list)
    _open_items: int = 0
    _chars: int = 0
    _counts: Payload = field(default_factory=dict)

    def add(self, event: Payload) -> bool:
        match event:
            case {"type": "response.output_item.added"}:
                self._open_items += 1
            # The copy in `added` may lack its encrypted reasoning.
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._open_items -= 1
                self._items.append(item)
            case {"delta": str(delta)}:
                self._chars += len(delta)
            case {"type": kind, "response": dict(response)} if kind in LAST_EVENTS:
                self._end(response)
            case {"object": "response", "status": "completed" | "incomplete"}:
                self._end(event)
            case _:
                # Reasoning is not streamed, so a keep-alive is all that shows it going on.
                return self._open_items > 0
        return True

    def _end(self, response: Payload) -> None:
        reason = (response.get("incomplete_details") or {}).get("reason")
        self.stop, self.closed = reason or response.get("status") or "completed", True
        self._items = self._items or response.get("output") or []
        self._counts = response.get("usage") or {}
        self._chars = self._chars or len(json.dumps(self._items))

    @property
    def usage(self) -> Usage:
        searches = sum(item.get("type") == "web_search_call" for item in self._items)
        return replace(openai_sdk.usage_from(self._counts, self.sent, self._chars), searches=searches)

    def finish(self, endpoint: Endpoint) -> Reply | ModelError:
        items = list(map(storable, self._items))
        content = [
            each for item in items if item.get("type") == "message" for each in item.get("content") or []
        ]
        if self.stop == "content_filter" or any(each.get("type") == "refusal" for each in content):
            return errors.declined(endpoint, "content_filter" if self.stop == "content_filter" else "refusal")
        parts = [part for item in items if (part := _part(item))]
        stop: Stop = "called" if any(isinstance(part, ToolCall) for part in parts) else "finished"
        return Reply(parts, stop if self.stop == "completed" else "cut_off", self.usage, _search(items))
