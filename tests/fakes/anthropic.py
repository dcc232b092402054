"""A loopback Messages API that streams like the real one and refuses what the real one refuses.

    def script(request):
        return call("submit_review", approve=True) if request.phase == "review" else say("Hello")

    with FakeAnthropic(script) as model:
        ...  # base_url = model.url, api_key = model.key

A script runs on the request's own thread. `model.refused` lists the requests that were malformed, and
`model.crashes` what a script raised; leaving the `with` block raises the first of those.
"""

import json
import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import unquote

KEY = "sk-ant-dummy-key-for-tests"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content):
    """The text of some content, that of tool results included."""
    parts = [
        text_of(block.get("content", [])) if block["type"] == "tool_result" else block.get("text")
        for block in blocks(content)
    ]
    return "\n".join(filter(None, parts))


@dataclass
class Request:
    headers: dict
    """With lower-case names."""
    body: dict
    size: int
    at: float = field(default_factory=time.monotonic)
    answered_at: float | None = None
    abandoned: threading.Event = field(default_factory=threading.Event)
    """Set when the client hangs up on a reply that is being held or delayed."""

    @property
    def agent(self):
        return self.headers.get("x-sansheng-agent")

    @property
    def phase(self):
        return self.headers.get("x-sansheng-phase")

    @property
    def edict(self):
        return int(self.headers.get("x-sansheng-edict", 0)) or None

    @property
    def subtask(self):
        return unquote(self.headers.get("x-sansheng-subtask", "")) or None

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def system(self):
        return text_of(self.body.get("system", []))

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def text(self):
        """All that the model has been told in messages."""
        return "\n".join(text_of(m["content"]) for m in self.messages if m["role"] == "user")

    @property
    def last_text(self):
        return text_of(self.messages[-1]["content"])

    @property
    def results(self):
        """The text of each tool result in the last message."""
        last = blocks(self.messages[-1]["content"])
        return [text_of([block]) for block in last if block["type"] == "tool_result"]

    @property
    def turn(self):
        """How often the model has replied since the last message with text of its own, such as an opening."""
        turn = 0
        for message in self.messages:
            if message["role"] == "assistant":
                turn += 1
            elif any(block["type"] == "text" for block in blocks(message["content"])):
                turn = 0
        return turn


@dataclass(frozen=True)
class Reply:
    content: tuple = ()
    stop: str = "end_turn"
    usage: dict = field(default_factory=lambda: {"input_tokens": 100, "output_tokens": 20})
    fault: str | None = None
    status: int = 200
    body: dict | list | str | None = None
    """Sent in place of a stream: as JSON, or a string as a web page."""
    headers: dict = field(default_factory=dict)
    delay: float = 0
    gate: threading.Event | None = None
    midway: bool = False
    pause: float = 0
    lingers: bool = False

    def using(self, input_tokens=100, output_tokens=20, **more):
        return replace(self, usage={"input_tokens": input_tokens, "output_tokens": output_tokens, **more})

    def stopping(self, reason):
        return replace(self, stop=reason)

    def after(self, seconds):
        return replace(self, delay=seconds)

    def held(self, gate, midway=False):
        """Send nothing, or with `midway` only the start of the stream, until the event is set."""
        return replace(self, gate=gate, midway=midway)

    def dripping(self, seconds):
        """Wait this long before each event of the stream."""
        return replace(self, pause=seconds)

    def lingering(self):
        """Keep the connection open after the last event, as some gateways do."""
        return replace(self, lingers=True)

    def breaking(self, how):
        """Fail mid-stream: "error" sends an error event, "cut" drops the connection, "early" just ends."""
        return replace(self, fault=how)


def say(text):
    return Reply(({"type": "text", "text": text},))


def calls(*named_arguments):
    """Parallel tool calls, each `(name, arguments)`. Arguments given as a string are sent as they are."""
    content = [{"type": "tool_use", "name": name, "input": arguments} for name, arguments in named_arguments]
    return Reply(tuple(content), "tool_use")


def call(name, /, **arguments):
    return calls((name, arguments))


def error(status, message="Something went wrong.", *, retry_after=None, code=None):
    detail = {"type": ERROR_TYPES.get(status, "api_error"), "message": message}
    detail |= {"details": {"error_code": code}} if code else {}
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return Reply(status=status, body={"type": "error", "error": detail}, headers=headers)


def page(status, title="Attention Required! | Cloudflare"):
    """What a firewall or a web server answers in the API's place."""
    return Reply(status=status, body=f"<!DOCTYPE html><html><head><title>{title}</title></head></html>")


def in_order(*replies):
    """A script that gives these replies one after another, and then repeats the last."""
    numbers = count()
    return lambda request: replies[min(next(numbers), len(replies) - 1)]


class FakeAnthropic:
    """Another format overrides the attributes, `faults`, `frames` and `error_body`."""

    api, path, request_type = "anthropic", "/v1/messages", Request

    def __init__(self, script=None, key=KEY, *, call_id=None):
        """With `key=None` any key is taken. `script` may be replaced at any time.

        With `call_id`, every tool call gets that id, and a conversation that repeats an id is still refused.
        """
        self.call_id = call_id
        self.script = script or in_order(say("Hello."))
        self.key = key
        self.requests = []
        self.refused = []
        self.crashes = []
        self.closing = threading.Event()
        self.numbers = count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
        if self.crashes:
            raise self.crashes[0]

    @property
    def settings(self):
        """The `[model]` section that leads here."""
        return {"api": self.api, "base_url": self.url, "api_key": self.key}

    def faults(self, request):
        return _faults(request.body)

    def frames(self, request, reply, number):
        events = _events(request, reply, number, self.call_id)
        return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]

    def error_body(self, reply):
        return reply.body

    def seen(self, **wanted):
        """The requests with these attributes, as in `seen(agent="menxia", phase="audit")`."""
        return [r for r in self.requests if all(getattr(r, name) == value for name, value in wanted.items())]

    def reply_to(self, request):
        # A test that sees this request may replace the script at once, and means that for the next one.
        script = self.script
        self.requests.append(request)
        given = request.headers.get("x-api-key") or request.headers.get("authorization", "")
        if self.key is not None and given.removeprefix("Bearer ") != self.key:
            return error(401, "invalid x-api-key")
        if fault := next(self.faults(request), None):
            self.refused.append(fault)
            return error(400, fault)
        try:
            reply = script(request)
            assert isinstance(reply, Reply), f"No reply for {request.agent} in {request.phase}: {reply!r}"
        except Exception as crash:
            self.crashes.append(crash)
            return error(500, f"The script raised {crash!r}")
        return reply


def _signatures(body):
    """The signature of a thinking block at each place in the messages, and last at their end."""

    def absorb(value):
        digest.update(json.dumps(value, sort_keys=True).encode())

    def bare(content):
        return [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks(content)]

    digest = sha256()
    absorb([body.get("model"), bare(body.get("system", [])), bare(body.get("tools", []))])
    signatures = []
    for message in body["messages"]:
        signatures.append(digest.hexdigest())
        absorb([message["role"], bare(message["content"])])
    return [*signatures, digest.hexdigest()]


def _faults(body):
    for name in ("model", "max_tokens", "messages"):
        if not body.get(name):
            yield f"{name}: Field required"
    for name in {"temperature", "top_p", "top_k"} & body.keys():
        yield f"{name}: Extra inputs are not permitted"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: forced tool use is not supported for this model"
    names = [tool["name"] for tool in body.get("tools", [])]
    if len(set(names)) < len(names):
        yield "tools: Tool names must be unique"
    messages = body["messages"]
    if messages[0]["role"] != "user":
        yield "messages.0: the first message must use the user role"
    if messages[-1]["role"] != "user" and blocks(messages[-1]["content"])[-1]["type"] != "server_tool_use":
        yield "This model does not support assistant message prefill"
    ids = [
        block["id"] for each in messages for block in blocks(each["content"]) if block["type"] == "tool_use"
    ]
    if len(set(ids)) < len(ids):
        yield "`tool_use` ids must be unique"
    called = set()
    for at, (message, signature) in enumerate(zip(messages, _signatures(body), strict=False)):
        content = blocks(message["content"])
        for fault in _message_faults(content, called, signature):
            yield f"messages.{at}: {fault}"
        called = {block["id"] for block in content if block["type"] == "tool_use"}


def _message_faults(content, called, signature):
    if not content:
        yield "all messages must have non-empty content"
    results = [block for block in content if block["type"] == "tool_result"]
    answered = [block["tool_use_id"] for block in results]
    if set(answered) - called or len(set(answered)) < len(answered):
        yield "unexpected `tool_use_id` found in `tool_result` blocks"
    if called - set(answered) or content[: len(results)] != results:
        yield "`tool_use` ids were found without `tool_result` blocks immediately after"
    for block in content + [inner for result in results for inner in blocks(result.get("content", []))]:
        if block["type"] == "text" and not block["text"].strip():
            yield "text content blocks must be non-empty"
        if block["type"] == "tool_use" and not isinstance(block["input"], dict):
            yield "tool_use.input: Input should be a valid dictionary"
        if block["type"] == "image" and len(block["source"]["data"]) > 10_000_000:
            yield "image exceeds 10 MB maximum"
    if content[0]["type"] == "thinking" and content[0].get("signature") != signature:
        yield "Invalid `signature` in `thinking` block: the conversation before it has changed"
    if content[-1]["type"] == "thinking":
        yield "The final block in an assistant message cannot be `thinking`"


def _events(request, reply, number, call_id):
    usage = {"input_tokens": 0, "output_tokens": 1} | {
        name: value for name, value in reply.usage.items() if name.endswith("input_tokens")
    }
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "ping"}
    thinking = {"type": "thinking", "thinking": "", "signature": _signatures(request.body)[-1]}
    for index, block in enumerate([thinking, *reply.content]):
        start, deltas = _pieces(block, call_id or f"toolu_{number}_{index}")
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if reply.fault == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    elif not reply.fault:
        yield {"type": "message_delta", "delta": {"stop_reason": reply.stop}, "usage": reply.usage}
        yield {"type": "message_stop"}


def _pieces(block, id):
    def halves(kind, name, text):
        return [{"type": kind, name: half} for half in (text[: len(text) // 2], text[len(text) // 2 :])]

    match block["type"]:
        case "thinking":
            return block | {"signature": ""}, [{"type": "signature_delta", "signature": block["signature"]}]
        case "text":
            return block | {"text": ""}, halves("text_delta", "text", block["text"])
        case "tool_use" | "server_tool_use":
            raw = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            return {"id": id} | block | {"input": {}}, halves("input_json_delta", "partial_json", raw)
    return block, []


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        fake = self.server.fake
        size = int(self.headers["content-length"])
        raw = self.rfile.read(size)
        if len(raw) < size or fake.closing.is_set():
            raise ConnectionError
        request = fake.request_type(
            {name.lower(): value for name, value in self.headers.items()}, json.loads(raw), size
        )
        found = self.path.partition("?")[0] == fake.path
        reply = fake.reply_to(request) if found else error(404, "Not found")
        if not reply.midway:
            self._wait(request, reply)
        request.answered_at = time.monotonic()
        if reply.body is None:
            self._stream(request, reply, next(fake.numbers))
        else:
            is_page = isinstance(reply.body, str)
            data = (reply.body if is_page else json.dumps(fake.error_body(reply))).encode()
            kind = "text/html" if is_page else "application/json"
            self._start(reply, {"content-type": kind, "content-length": str(len(data))})
            self.wfile.write(data)

    def _start(self, reply, headers):
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, request, reply, number):
        events = self.server.fake.frames(request, reply, number)
        chunks = [b"%x\r\n%s\r\n" % (len(event), event.encode()) for event in events]
        self._start(reply, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        if reply.midway:
            self.wfile.write(chunks.pop(0))
            self._wait(request, reply)
        while chunks and (reply.pause or reply.lingers):
            self._wait(request, Reply(delay=reply.pause))
            self.wfile.write(chunks.pop(0))
        if reply.lingers:
            self._wait(request, Reply(gate=threading.Event()))
        self.wfile.write(b"".join(chunks) + (b"" if reply.fault == "cut" else b"0\r\n\r\n"))
        if reply.fault == "cut":
            raise ConnectionError

    def _wait(self, request, reply):
        until = time.monotonic() + reply.delay
        while (left := until - time.monotonic()) > 0 or (reply.gate and not reply.gate.is_set()):
            if left > 0:
                time.sleep(min(left, 0.02))
            else:
                reply.gate.wait(0.02)
            if self.server.fake.closing.is_set() or self._hung_up():
                request.abandoned.set()
                raise ConnectionError

    def _hung_up(self):
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        try:
            return bool(poll.poll(0)) and not self.connection.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            return True
