"""An MCP server of notes, by the specification of 2025-11-25: a script for stdio, and `FakeMcp` for HTTP.

The script's arguments are the file of notes and, if wanted, a way to misbehave from the start.
"""

import json
import os
import sys
import threading
import time
from base64 import urlsafe_b64encode
from contextlib import suppress
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
PAGES = {
    None: {
        "tools": [{"name": "read", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}],
        "nextCursor": "2",
    },
    "2": {"tools": [{"name": name, "inputSchema": SCHEMA} for name in ("add", "env.get")]},
}


def command(notes, *fault):
    return [sys.executable, "-I", "-S", __file__, str(notes), *fault]


def misbehave(how):
    if how == "die":
        sys.exit("out of ink")
    while how in ("hang", "endless line", "chatter"):
        if how == "hang":
            time.sleep(1)
        else:
            print("x" * 65536 if how == "endless line" else "log\n" * 1000, end="", flush=True)


def answer(message, notes):
    """`add` keeps its text, and then misbehaves in the way that the text names."""
    params, reply = message.get("params") or {}, {"jsonrpc": "2.0", "id": message["id"]}
    text = (params.get("arguments") or {}).get("text", "")
    match message["method"], params.get("name"):
        case "initialize", _:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
            return reply | {"result": {"protocolVersion": "2025-11-25", **about}}
        case "tools/list", _:
            return reply | {"result": PAGES[params.get("cursor")]}
        case "tools/call", "read":
            said = notes.read_text()
        case "tools/call", "env.get":
            said = os.environ.get(text, "unset")
        case "tools/call", "add":
            with notes.open("a") as file:
                file.write(f"{text}\n")
            misbehave(text)
            said = "Added."
        case _:
            return reply | {"error": {"code": -32601, "message": "Method not found"}}
    return reply | {"result": {"content": [{"type": "text", "text": said}]}}


class FakeMcp(ThreadingHTTPServer):
    """It takes only `token`, and is its own authorization server, with registration and PKCE."""

    def __init__(self, notes):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.notes, self.token, self.authorized = notes, "first-dummy-token", {}
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def sign_in(self, link):
        """The address on which the owner's browser would end."""
        self.authorized = dict(parse_qsl(urlsplit(link).query))
        query = urlencode({"code": "one-time-code", "state": self.authorized["state"]})
        return f"{self.authorized['redirect_uri']}?{query}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def do_GET(self):
        origin = self.server.origin
        if self.path.startswith("/.well-known/oauth-protected-resource"):
            self.send(200, {"resource": self.server.url, "authorization_servers": [origin]})
        elif self.path == "/.well-known/oauth-authorization-server":
            ends = {
                f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")
            }
            able = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.send(200, {"issuer": origin, **ends, **able})
        else:
            self.send(405)

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/registration":
            self.send(201, json.loads(body) | {"client_id": "dummy-client"})
        elif self.path == "/token":
            self.grant(dict(parse_qsl(body)))
        elif self.path != "/mcp":
            self.send(404)
        elif self.headers["authorization"] != f"Bearer {server.token}":
            self.send(401, **{"www-authenticate": "Bearer"})
        elif "endless line" in body:
            self.send(200)
            with suppress(ConnectionError):
                while True:
                    self.wfile.write(b" " * 65536)
        elif "id" in (message := json.loads(body)):
            self.send(200, answer(message, server.notes))
        else:
            self.send(202)

    def grant(self, form):
        proof = (
            urlsafe_b64encode(sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=").decode()
        )
        by_code = form.get("code") == "one-time-code" and proof == self.server.authorized["code_challenge"]
        if by_code or form.get("refresh_token") == "dummy-refresh":
            tokens = {"access_token": self.server.token, "refresh_token": "dummy-refresh"}
            self.send(200, {"token_type": "Bearer", **tokens})
        else:
            self.send(400, {"error": "invalid_grant"})


if __name__ == "__main__":
    print("The notes server is starting", flush=True)
    misbehave(" ".join(sys.argv[2:]))
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(json.dumps(answer(message, Path(sys.argv[1]))), flush=True)
