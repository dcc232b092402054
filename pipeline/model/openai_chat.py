"""OpenAI's Chat Completions API, which nearly every provider and local server speaks, each in its own way.

Reasoning is kept as an `Opaque`, and goes back under the field that it came in.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.model import errors, openai_sdk
from pipeline.model.endpoint import Endpoint
from pipeline.model.gemini_schema import for_gemini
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

REASONING = "chat_reasoning"
THOUGHT_FIELDS = ("reasoning_content", "reasoning", "encrypted_content")
IMAGES_FOLLOW = "The images from the tool results above:"
DECLINED = ("content_filter", "sensitive", "refusal")
FAILED = ("error", "network_error", "insufficient_system_resource", "abort")

Quirk = Literal["max_completion_tokens", "always_reasoning", "no_reasoning", "no_stream_options"]
# An unknown server shows what it wants by rejecting a request, which is then mended and sent again.
COMPLAINTS: dict[Quirk, re.Pattern[str]] = {
    "max_completion_tokens": re.compile(r"max_tokens.*max_completion_tokens"),
    "no_reasoning": re.compile(r"(?=.*reasoning)(?=.*(unsupported|not permitted|not allowed|unknown))", re.I),
    "always_reasoning": re.compile(r"reasoning_content"),
    "no_stream_options": re.compile(r"stream_options"),
}


class ChatModel(Model):
    def __init__(self) -> None:
        self._learnt: dict[tuple[str, str], set[Quirk]] = defaultdict(set)

    def warm(self) -> None:
        openai_sdk.warm()

    async def send(
        self,
        endpoint: Endpoint,
        request: ModelRequest,
        bill: Callable[[Usage], None],
        progress: Callable[[], None],
    ) -> Reply | ModelError:
        quirks = self._learnt[endpoint.url, endpoint.model]
        if endpoint.preset and endpoint.preset.max_completion_tokens:
            quirks.add("max_completion_tokens")
        while True:
            body, streamed = _body(endpoint, request, quirks), StreamedCompletion(request.tokens)
            try:
                result = await openai_sdk.post(
                    endpoint, request, "/chat/completions", body, streamed, progress
                )
            finally:
                bill(streamed.usage)
            if isinstance(result, Reply) or result.kind != "broken" or result.cause:
                return result
            wanted = next((quirk for quirk, said in COMPLAINTS.items() if said.search(result.detail)), None)
            if wanted is None or _body(endpoint, request, quirks | {wanted}) == body:
                return result
            quirks.add(wanted)


def _body(endpoint: Endpoint, request: ModelRequest, quirks: set[Quirk]) -> Payload:
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += _messages(request.messages, quirks)
    limit = "max_completion_tokens" if "max_completion_tokens" in quirks else "max_tokens"
    body: Payload = {"model": endpoint.model, "messages": messages, limit: request.max_tokens, "stream": True}
    if "no_stream_options" not in quirks:
        body["stream_options"] = {"include_usage": True}
    for tool in request.tools:
        schema = for_gemini(tool.schema) if "gemini" in endpoint.model.lower() else tool.schema
        function = {"name": tool.name, "description": tool.description, "parameters": schema}
        body.setdefault("tools", []).append({"type": "function", "function": function})
    if endpoint.effort:
        body["reasoning_effort"] = endpoint.effort
    return body


def _messages(messages: Sequence[Message], quirks: set[Quirk]) -> list[Payload]:
    sent: list[Payload] = []
    told: list[Part] = []
    for message in messages:
        if message.role == "user":
            told += message.parts
        # A reply of reasoning alone is left out, which joins two of the user's: chat templates want turns.
        elif any(isinstance(part, TextPart | ToolCall) for part in message.parts):
            sent += [*_user_messages(told), _assistant_message(message.parts, "no_reasoning" not in quirks)]
            told = []
    sent += _user_messages(told)
    if "no_reasoning" not in quirks and (
        "always_reasoning" in quirks or any("reasoning_content" in each for each in sent)
    ):
        return [{"reasoning_content": ""} | each if "tool_calls" in each else each for each in sent]
    return sent


def _user_messages(parts: Sequence[Part]) -> Iterator[Payload]:
    """A tool's message holds only text, so its images follow in the user's."""
    images: list[Part] = []
    for part in parts:
        if isinstance(part, ToolOutput):
            text = (openai_sdk.FAILED if part.error else "") + (
                _text(part.content) or "(see the image below)"
            )
            yield {"role": "tool", "tool_call_id": part.call_id, "content": text}
            images += [each for each in part.content if isinstance(each, InlineImage)]
    rest = [TextPart(IMAGES_FOLLOW), *images, *parts] if images else parts
    if any(isinstance(part, InlineImage) for part in rest):
        content = [
            {"type": "text", "text": part.text}
            if isinstance(part, TextPart)
            else {"type": "image_url", "image_url": {"url": openai_sdk.data_url(part)}}
            for part in rest
            if isinstance(part, TextPart | InlineImage)
        ]
        yield {"role": "user", "content": content}
    elif text := _text(rest):
        yield {"role": "user", "content": text}


def _assistant_message(parts: Sequence[Part], with_reasoning: bool) -> Payload:
    message: Payload = {"role": "assistant", "content": _text(parts) or None}
    for part in parts:
        match part:
            case Opaque({"type": kind, "fields": fields}) if kind == REASONING and with_reasoning:
                message |= fields
            case ToolCall(id, name, arguments, _, extra):
                function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
                call = {"id": id, "type": "function", "function": function, **extra}
                message.setdefault("tool_calls", []).append(call)
    return message


def _text(parts: Sequence[Part]) -> str:
    return "\n\n".join(part.text for part in parts if isinstance(part, TextPart))


@dataclass
class _StreamedCall:
    index: object
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: Payload = field(default_factory=dict)

    def ends_before(self, id: str, name: str, arguments: str) -> bool:
        """Whether a fragment with this call's index begins another. Gemini gives every call the same one."""
        if id and self.id and id != self.id:
            return bool(name) or not arguments
        if not (name and self.name):
            return False
        # Some servers repeat the name in every fragment.
        return name != self.name or (arguments.startswith("{") and parse_object(self.arguments) is not None)

    def part(self) -> ToolCall:
        arguments = parse_object(self.arguments.strip() or "{}")
        named = storable({"id": self.id, "name": self.name or "unnamed"})
        return ToolCall(named["id"], named["name"], arguments or {}, arguments is None, storable(self.extra))


@dataclass
class StreamedCompletion:
    sent: int
    """An estimate of the request's tokens, for a stream that ends with no count."""
    stop: str | None = None
    closed: bool = False
    _texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    _fields: Payload = field(default_factory=dict)
    _calls: list[_StreamedCall] = field(default_factory=list)
    _counts: Payload = field(default_factory=dict)

    def add(self, event: Payload) -> bool:
        choice: Payload = next(iter(event.get("choices") or []), {})
        # Gemini repeats running totals, so the last count stands.
        self._counts = event.get("usage") or choice.get("usage") or self._counts
        self.stop = choice.get("finish_reason") or self.stop
        delta = choice.get("delta") or choice.get("message") or {}
        for name in ("content", "refusal", *THOUGHT_FIELDS):
            match delta.get(name):
                case str(text):
                    self._texts[name].append(text)
                case list(pieces):
                    self._texts[name] += [each.get("text") or "" for each in pieces if isinstance(each, dict)]
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        if delta.get("extra_content"):
            self._fields["extra_content"] = delta["extra_content"]
        for fragment in delta.get("tool_calls") or []:
            self._add_to_call(fragment)
        return bool(choice.get("finish_reason")) or any(delta[name] for name in delta if name != "role")

    def _add_detail(self, detail: Payload) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants it back as one."""
        details: list[Payload] = self._fields.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if name and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            joined = (last.get(name) or "") + (detail.get(name) or "")
            last |= {key: value for key, value in detail.items() if value} | {name: joined}
        else:
            details.append(dict(detail))

    def _add_to_call(self, fragment: Payload) -> None:
        function: dict[str, Any] = fragment.get("function") or {}
        index, id, name = fragment.get("index"), str(fragment.get("id") or ""), function.get("name") or ""
        written = function.get("arguments") or ""
        arguments = written if isinstance(written, str) else json.dumps(written)
        calls = [call for call in self._calls if index is None or call.index == index]
        calls = [call for call in calls if id and call.id == id] or calls
        if not calls or calls[-1].ends_before(id, name, arguments):
            calls = [_StreamedCall(index)]
            self._calls += calls
        # A signature that comes alone belongs to the first of parallel calls.
        call = calls[-1] if name or arguments else calls[0]
        call.id, call.name = call.id or id, call.name or name
        call.arguments += arguments
        known = ("index", "id", "type", "function")
        call.extra |= {key: value for key, value in fragment.items() if value and key not in known}

    @property
    def usage(self) -> Usage:
        chars = sum(len(each) for texts in self._texts.values() for each in texts)
        chars += sum(len(call.name) + len(call.arguments) for call in self._calls)
        return openai_sdk.usage_from(self._counts, self.sent, chars or bool(self.stop))

    def finish(self, endpoint: Endpoint) -> Reply | ModelError:
        texts = storable({name: "".join(pieces) for name, pieces in self._texts.items()})
        reason = (self.stop or "").lower()
        if reason in FAILED:
            return errors.from_body(endpoint, 200, f"finish_reason: {reason}", {})
        if reason.startswith(DECLINED) or texts.get("refusal"):
            return errors.declined(endpoint, texts.get("refusal") or reason)
        if reason == "model_context_window_exceeded":
            return errors.cure(endpoint, "small_window", reason)
        fields = {name: texts[name] for name in THOUGHT_FIELDS if name in texts} | storable(self._fields)
        parts: list[Part] = [Opaque({"type": REASONING, "fields": fields})] if fields else []
        parts += [TextPart(texts["content"])] if texts.get("content", "").strip() else []
        parts += [call.part() for call in self._calls]
        return Reply(parts, _stop(reason, bool(self._calls)), self.usage)


def _stop(reason: str, has_calls: bool) -> Stop:
    if reason in ("length", "max_tokens"):
        return "cut_off"
    if "malformed_function_call" in reason:
        return "discarded"
    # Gemini ends a reply with calls in `stop`.
    return "called" if has_calls else "finished"
