"""A loopback Messages API that answers from a script, so that the demo uses the real client too."""

import json
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

from bot.demo.script import Script, ScriptedCall

TOKEN_BYTES = 4


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._script = script
        self._turns: Counter[str] = Counter()
        self._ids = count(1)

    def events(self, part: str, request: bytes) -> Iterator[dict[str, Any]]:
        replies = self._script[part]
        reply = replies[min(self._turns[part], len(replies) - 1)]
        self._turns[part] += 1
        id = next(self._ids)
        usage = {"input_tokens": len(request) // TOKEN_BYTES, "output_tokens": len(str(reply)) // TOKEN_BYTES}
        block: dict[str, Any]
        if isinstance(reply, ScriptedCall):
            block = {"type": "tool_use", "id": f"toolu_{id}", "name": reply.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
        message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "content": [], "usage": usage}
        stop = "tool_use" if isinstance(reply, ScriptedCall) else "end_turn"
        yield {"type": "message_start", "message": message}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
        yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        phase = self.headers["X-Sansheng-Phase"]
        part = self.headers["X-Sansheng-Subtask"] if phase == "work" else phase
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in self.server.events(part, request):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The chat has the terminal."""
