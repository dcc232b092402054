"""Loopback servers for OpenAI's two formats, scripted like `FakeAnthropic` and with its helpers.

    with FakeChat(script, dialect="gemini") as model:  # or FakeResponses(script)
        ...  # [model] = model.settings; model.url ends in /v1

A script sees `request.text`, `.results`, `.turn`, `.tools` and `.system` as in any format. `request.messages`
is the conversation in Anthropic's blocks, and `request.body` is what was really sent.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from tests.fakes.anthropic import KEY, FakeAnthropic, Request, blocks, text_of

TOOL_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
GEMINI_REFUSES = {"$ref", "$defs", "$schema", "oneOf", "const", "additionalProperties"}
GEMINI_REFUSES |= {"exclusiveMinimum", "exclusiveMaximum"}
THOUGHT = "Let me think. {}"


def _blocks(content):
    """Either format's content, as Anthropic's blocks."""
    found = []
    for part in blocks(content or []):
        url = part.get("image_url")
        if url:
            head, _, data = (url["url"] if isinstance(url, dict) else url).partition(";base64,")
            found.append(
                {"type": "image", "source": {"media_type": head.removeprefix("data:"), "data": data}}
            )
        else:
            found.append({"type": "text", "text": part.get("text", "")})
    return found


def _use(id, function):
    return {
        "type": "tool_use",
        "id": id,
        "name": function["name"],
        "input": json.loads(function["arguments"]),
    }


def _result(id, content):
    return {"type": "tool_result", "tool_use_id": id, "content": _blocks(content)}


def _turns(said):
    """Messages from `(role, blocks)`, with a role's neighbouring ones joined."""
    messages = []
    for role, content in said:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += content
        elif role in ("user", "assistant"):
            messages.append({"role": role, "content": list(content)})
    return messages


def _pairing_faults(messages):
    seen, called = set(), []
    for message in messages:
        answered = [block["tool_use_id"] for block in message["content"] if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id") for block in message["content"][: len(answered)]]
        if sorted(answered) != sorted(called) or leading != answered:
            yield f"Each tool call needs one output, straight after it: {called} got {answered}"
        called = [block["id"] for block in message["content"] if block["type"] == "tool_use"]
        if not all(called) or len(seen.union(called)) < len(seen) + len(called):
            yield f"Tool call ids must be unique and not empty: {called}"
        seen.update(called)
    if called:
        yield f"No tool output found for {called}"


def _sign(request, what):
    return sha256(f"{request.body['model']} {what}".encode()).hexdigest()[:24]


def _arguments(block):
    return block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _counts(reply):
    """The prompt's tokens with the cached ones, the details of those, and the output's."""
    usage = reply.usage
    read, written = (usage.get(f"cache_{name}_input_tokens", 0) for name in ("read", "creation"))
    details = {"cached_tokens": read, "cache_write_tokens": written}
    return usage["input_tokens"] + read + written, details, usage["output_tokens"]


class _FakeOpenAI(FakeAnthropic):
    def __init__(self, script=None, key=KEY, *, call_id=None):
        super().__init__(script, key, call_id=call_id)
        self.url += "/v1"

    def error_body(self, reply):
        match reply.body:
            case {"type": "error", "error": detail}:
                code = detail.get("details", {}).get("error_code")
                return {"error": {"message": detail["message"], "type": detail["type"], "code": code}}
        return reply.body

    def faults(self, request):
        try:
            if not (request.body.get("model") and request.body.get("stream") and request.messages):
                yield "A model, a conversation and `stream` are required"
            if not all(map(TOOL_NAME.fullmatch, request.tools)):
                yield f"Invalid tool name among {request.tools}"
            yield from _pairing_faults(request.messages)
            yield from self.format_faults(request)
        except (KeyError, TypeError, ValueError) as error:
            yield f"Malformed request: {error!r}"


# Responses.


class ResponsesRequest(Request):
    @property
    def items(self):
        given = self.body["input"]
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @cached_property
    def messages(self):
        def said(item):
            match item.get("type", "message"):
                case "message":
                    return item["role"], _blocks(item["content"])
                case "function_call":
                    return "assistant", [_use(item["call_id"], item)]
                case "function_call_output":
                    return "user", [_result(item["call_id"], item["output"])]
            return None, []

        return _turns(map(said, self.items))

    @property
    def system(self):
        own = [text_of(_blocks(i["content"])) for i in self.items if i.get("role") in ("system", "developer")]
        return "\n".join(filter(None, [self.body.get("instructions"), *own]))

    @property
    def tools(self):
        return [tool.get("name") or tool["type"] for tool in self.body.get("tools", [])]


class FakeResponses(_FakeOpenAI):
    """Stores nothing, so each reply's reasoning must come back whole, before the items that followed it."""

    api, path, request_type = "openai-responses", "/v1/responses", ResponsesRequest

    def format_faults(self, request):
        for name in {"messages", "max_tokens", "previous_response_id"} & request.body.keys():
            yield f"Unsupported parameter: '{name}'"
        if request.body.get("max_output_tokens", 16) < 16:
            yield "Invalid 'max_output_tokens': integer below minimum value"
        for tool in request.body.get("tools", []):
            if tool["type"] == "function" and ("name" not in tool or "strict" not in tool):
                yield "A function tool is flat, and without `strict` every field is required"
        items, reasoned = request.items, set()
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            kind, _, number = (item.get("id") or "").partition("_")
            if item.get("type") == "reasoning":
                reasoned.add(number)
                if item.get("encrypted_content") != _sign(request, "reasoning"):
                    yield "The encrypted content could not be verified"
                if following.get("role") == "user":
                    yield "Item of type 'reasoning' was provided without its required following item"
            elif kind in ("fc", "msg") and number.partition("_")[0] not in reasoned:
                yield f"Item '{item['id']}' was provided without its required 'reasoning' item"
            if isinstance(item.get("content"), list) and "role" in item:
                prefix = "output_" if item["role"] == "assistant" else "input_"
                if not all(part["type"].startswith(prefix) for part in item["content"]):
                    yield f"Invalid content type for the role {item['role']}"

    def frames(self, request, reply, number):
        events = enumerate(self._events(request, reply, number))
        return [f"event: {e['type']}\ndata: {json.dumps(e | {'sequence_number': n})}\n\n" for n, e in events]

    def _events(self, request, reply, number):
        response = {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 0,
            "model": request.body["model"],
        }
        yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
        items = list(self._items(request, reply, number))
        for index, item in enumerate(items):
            yield from _item_events(item, index)
        if reply.fault == "error":
            failure = {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
            yield {"type": "response.failed", "response": response | failure}
        elif not reply.fault:
            prompt, details, output = _counts(reply)
            usage = {"input_tokens": prompt, "input_tokens_details": details, "output_tokens": output}
            usage |= {"output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": prompt + output}
            reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
            status = "incomplete" if reason else "completed"
            ended = {"status": status, "incomplete_details": reason and {"reason": reason}, "error": None}
            yield {
                "type": f"response.{status}",
                "response": response | ended | {"output": items, "usage": usage},
            }

    def _items(self, request, reply, number):
        reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        if "reasoning.encrypted_content" in request.body.get("include", []):
            reasoning["encrypted_content"] = _sign(request, "reasoning")
        yield reasoning
        for index, block in enumerate(reply.content):
            tag = f"{number}_{index}"
            if block["type"] == "text":
                content = [{"type": "output_text", "text": block["text"], "annotations": []}]
                phase = "commentary" if reply.stop == "tool_use" else "final_answer"
                item = {"type": "message", "id": f"msg_{tag}", "role": "assistant", "phase": phase}
                yield item | {"content": content, "status": "completed"}
            elif block["type"] == "tool_use":
                call = {
                    "call_id": self.call_id or f"call_{tag}",
                    "name": block["name"],
                    "status": "completed",
                }
                call |= {"namespace": block["namespace"]} if "namespace" in block else {}
                yield {"type": "function_call", "id": f"fc_{tag}", "arguments": _arguments(block), **call}
            else:
                yield block


def _item_events(item, index):
    blank = {"encrypted_content": "partial", "arguments": "", "content": [], "status": "in_progress"}
    begun = {key: blank.get(key, value) for key, value in item.items()}
    yield {"type": "response.output_item.added", "output_index": index, "item": begun}
    place = {"item_id": item.get("id"), "output_index": index}
    if item["type"] == "message":
        [part], place = item["content"], place | {"content_index": 0}
        yield {"type": "response.content_part.added", **place, "part": part | {"text": ""}}
        yield from (
            {"type": "response.output_text.delta", **place, "delta": h} for h in _halves(part["text"])
        )
        yield {"type": "response.output_text.done", **place, "text": part["text"]}
        yield {"type": "response.content_part.done", **place, "part": part}
    elif item["type"] == "function_call":
        kind = "response.function_call_arguments"
        yield from ({"type": f"{kind}.delta", **place, "delta": half} for half in _halves(item["arguments"]))
        yield {"type": f"{kind}.done", **place, "arguments": item["arguments"]}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


# Chat Completions.


@dataclass(frozen=True)
class Dialect:
    limit: str = "max_tokens"
    """The one name that it takes for the output limit. None takes either."""
    thinks_in: tuple = ()
    """The fields that carry reasoning, and must come back with each turn that called a tool."""
    thinks_from: int = 0
    """Earlier turns come without those fields, though they are wanted back, empty."""
    index: str = "counted"
    """How parallel calls are numbered: `counted`, `zero` or `absent`."""
    call_id: str | None = None
    gemini: bool = False
    """Signs the first call, ends calls with `stop`, repeats totals, hides thinking tokens, limits schemas."""
    cost: float | None = None


DIALECTS = {
    "plain": Dialect(limit=None),
    "openai": Dialect(limit="max_completion_tokens"),
    "ollama": Dialect(thinks_in=("reasoning",)),
    "deepseek": Dialect(thinks_in=("reasoning_content",)),
    "deepseek-unthinking": Dialect(thinks_in=("reasoning_content",), thinks_from=1),
    "doubao": Dialect(thinks_in=("reasoning_content", "encrypted_content")),
    "openrouter": Dialect(thinks_in=("reasoning_details",), cost=0.0123),
    "gemini": Dialect(index="zero", gemini=True),
    "gemini-unindexed": Dialect(index="absent", gemini=True),
    "glm": Dialect(call_id="call_same"),
}


class ChatRequest(Request):
    @cached_property
    def messages(self):
        def said(message):
            if message["role"] == "tool":
                return "user", [_result(message["tool_call_id"], message["content"])]
            uses = [_use(call["id"], call["function"]) for call in message.get("tool_calls") or []]
            return message["role"], _blocks(message.get("content")) + uses

        return _turns(map(said, self.body["messages"]))

    @property
    def system(self):
        own = [each for each in self.body["messages"] if each["role"] in ("system", "developer")]
        return "\n".join(text_of(_blocks(each["content"])) for each in own)

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def turn(self):
        """As in any format, although here a tool's images come in a message of the user's."""
        turn = 0
        for message in self.messages:
            if message["role"] == "assistant":
                turn += 1
            elif message["content"][0]["type"] != "tool_result" or message["content"][-1]["type"] == "text":
                turn = 0
        return turn


class FakeChat(_FakeOpenAI):
    api, path, request_type = "openai-chat", "/v1/chat/completions", ChatRequest

    def __init__(self, script=None, key=KEY, *, call_id=None, dialect="plain"):
        self.dialect = DIALECTS[dialect]
        super().__init__(script, key, call_id=call_id or self.dialect.call_id)

    def error_body(self, reply):
        body = super().error_body(reply)
        return [body] if self.dialect.gemini and reply.status >= 400 else body

    def format_faults(self, request):
        body, dialect = request.body, self.dialect
        limits = {"max_tokens", "max_completion_tokens"} & body.keys()
        if len(limits) > 1:
            yield "The two output limits cannot be set at the same time"
        for name in limits - {dialect.limit} if dialect.limit else ():
            yield f"Unsupported parameter: '{name}' is not supported. Use '{dialect.limit}' instead."
        if dialect.limit == "max_completion_tokens" and request.tools and body["model"].startswith("gpt-6"):
            yield "Function tools with reasoning_effort are not supported. Please use /v1/responses."
        for tool in body.get("tools", []) if dialect.gemini else ():
            yield from _schema_faults(tool["function"]["parameters"])
        for message in body["messages"]:
            if message["role"] == "tool" and any(b["type"] == "image" for b in _blocks(message["content"])):
                yield "Image URLs are only allowed for messages with role 'user'"
        for turn, message in enumerate(each for each in body["messages"] if each["role"] == "assistant"):
            yield from self._turn_faults(request, turn, message)

    def _turn_faults(self, request, turn, message):
        calls, dialect = message.get("tool_calls"), self.dialect
        if not (calls or message.get("content")):
            yield "An assistant message needs content or tool calls"
        for name in (
            message.keys() - {"role", "content", "tool_calls", *dialect.thinks_in} if dialect.limit else ()
        ):
            yield f"Property '{name}' is unsupported"
        for name in dialect.thinks_in if calls else ():
            if message.get(name) != (_thought(name, turn) if turn >= dialect.thinks_from else ""):
                yield f"The `{name}` in the thinking mode must be passed back to the API."
        if (
            dialect.gemini
            and calls
            and calls[0].get("extra_content") != _signature(request, calls[0]["function"])
        ):
            yield "Function call is missing a valid thought_signature in functionCall parts."

    def frames(self, request, reply, number):
        head = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 0}
        head["model"] = request.body["model"]
        frames = [f"data: {json.dumps(head | chunk)}\n\n" for chunk in self._chunks(request, reply, number)]
        if self.dialect.cost:
            frames.insert(1, ": OPENROUTER PROCESSING\n\n")
        return frames if reply.fault else [*frames, "data: [DONE]\n\n"]

    def _chunks(self, request, reply, number):
        def chunk(delta, reason=None):
            running = {"usage": usage} if self.dialect.gemini else {}
            return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], **running}

        prompt, details, output = _counts(reply)
        usage = {"prompt_tokens": prompt, "prompt_tokens_details": details, "total_tokens": prompt + output}
        usage["completion_tokens"] = output // 2 if self.dialect.gemini else output
        usage |= {"cost": self.dialect.cost} if self.dialect.cost else {}
        yield from map(chunk, self._deltas(request, reply, number))
        if reply.fault == "error":
            yield chunk({}, "error") | {"error": {"code": 502, "message": "Overloaded"}}
        elif not reply.fault:
            called = "stop" if self.dialect.gemini else "tool_calls"
            reasons = {"tool_use": called, "max_tokens": "length", "refusal": "content_filter"}
            yield chunk({}, reasons.get(reply.stop, "stop"))
            if request.body.get("stream_options", {}).get("include_usage"):
                yield {"choices": [], "usage": usage}

    def _deltas(self, request, reply, number):
        dialect = self.dialect
        yield {"role": "assistant", "content": ""}
        turn = sum(each["role"] == "assistant" for each in request.body["messages"])
        for name in dialect.thinks_in if turn >= dialect.thinks_from else ():
            yield from ({name: piece} for piece in _thought_pieces(name, turn))
        for block in reply.content:
            yield from ({"content": half} for half in (_halves(block["text"]) if "text" in block else ()))
        for at, block in enumerate(each for each in reply.content if each["type"] == "tool_use"):
            place = {"counted": {"index": at}, "zero": {"index": 0}, "absent": {}}[dialect.index]
            start = {"id": self.call_id or f"call_{number}_{at}", "type": "function"}
            yield {"tool_calls": [place | start | {"function": {"name": block["name"], "arguments": ""}}]}
            for half in _halves(_arguments(block)):
                yield {"tool_calls": [place | {"function": {"arguments": half}}]}
            if dialect.gemini and at == 0:
                yield {"tool_calls": [place | {"extra_content": _signature(request, block)}]}


def _signature(request, call):
    return {"google": {"thought_signature": _sign(request, call["name"])}}


def _thought(name, turn):
    text = THOUGHT.format(turn)
    if name == "reasoning_details":
        return [{"type": "reasoning.text", "index": 0, "text": text, "signature": f"signed-{turn}"}]
    return text


def _thought_pieces(name, turn):
    halves = _halves(THOUGHT.format(turn))
    if name != "reasoning_details":
        return halves
    pieces = [{"text": halves[0]}, {"text": halves[1]}, {"signature": f"signed-{turn}"}]
    return [[{"type": "reasoning.text", "index": 0, **piece}] for piece in pieces]


def _schema_faults(schema):
    for keyword in GEMINI_REFUSES & schema.keys():
        yield f'Invalid JSON payload received. Unknown name "{keyword}" in the function declarations'
    if not all(isinstance(each, str) for each in schema.get("enum", [])):
        yield "Invalid value at 'enum' (TYPE_STRING)"
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", []), schema.get("items")]
    for each in filter(None, inner):
        yield from _schema_faults(each)


FAKES = {fake.api: fake for fake in (FakeAnthropic, FakeChat, FakeResponses)}
