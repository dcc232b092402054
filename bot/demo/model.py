"""A loopback Messages API that answers from a script, so that the demo uses the real client too."""

import json
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

from bot.demo.script import Call, Script


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._script = script
        self._turns: Counter[str] = Counter()
        self._ids = count(1)

    def events(self, phase: str) -> Iterator[dict[str, Any]]:
        replies = self._script[phase]
        reply = replies[min(self._turns[phase], len(replies) - 1)]
        self._turns[phase] += 1
        id, usage = next(self._ids), {"input_tokens": 0, "output_tokens": 0}
        if isinstance(reply, Call):
            block = {"type": "tool_use", "id": f"toolu_{id}", "name": reply.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
        message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "content": [], "usage": usage}
        stop = "tool_use" if isinstance(reply, Call) else "end_turn"
        yield {"type": "message_start", "message": message}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
        yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in self.server.events(self.headers["X-Sansheng-Phase"]):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The chat has the terminal."""
