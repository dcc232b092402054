"""The Bot API's HTTP: forms and multipart in, JSON and files out. `FakeTelegram.handle` does the rest."""

import json
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

JSON_FIELDS = {
    "entities",
    "caption_entities",
    "disable_notification",
    "reply_markup",
    "commands",
    "allowed_updates",
    "link_preview_options",
}
NUMBER_FIELDS = {"chat_id", "message_id", "message_thread_id", "offset", "timeout"}


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, fake):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fake = fake


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # The bot was killed.
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) == length:
            token, _, method = unquote(urlsplit(self.path).path).removeprefix("/bot").partition("/")
            params = _form(self.headers.get("Content-Type", ""), body)
            self._answer(*self.server.fake.handle(token, method, params))

    def do_GET(self):
        token, _, path = unquote(self.path).removeprefix("/file/bot").partition("/")
        self._answer(*self.server.fake.handle(token, "download", {"file_id": path.removeprefix("f/")}))

    def _answer(self, status, reply):
        body = reply["result"] if isinstance(reply.get("result"), bytes) else json.dumps(reply).encode()
        head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)


def _form(content_type, body):
    if content_type.startswith("multipart/"):
        fields = {}
        for part in body.split(b"--" + content_type.partition("boundary=")[2].encode())[1:-1]:
            head, _, data = part[:-2].partition(b"\r\n\r\n")
            names = dict(re.findall(r'(name|filename)="([^"]*)"', head.decode()))
            fields[names["name"]] = (names["filename"], data) if "filename" in names else data.decode()
    else:
        fields = dict(parse_qsl(body.decode(), keep_blank_values=True))
    return {name: json.loads(v) if name in JSON_FIELDS | NUMBER_FIELDS else v for name, v in fields.items()}
