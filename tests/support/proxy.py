"""An HTTPS reverse proxy on loopback that serves a site under a path, as an owner's nginx or Caddy would."""

import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATH = "/apps/court"
SELF_SIGNED = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=127.0.0.1"


class Proxy(ThreadingHTTPServer):
    """It strips PATH, and rewrites nothing in a reply. Set `upstream` to the site's URL."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.url = f"https://127.0.0.1:{self.server_port}{PATH}"
        self.upstream = ""
        self.strays = []
        """Requests for anything outside PATH."""
        self.lose_a_post_reply = False
        self.reply_lost = threading.Event()


class _Forwarder(BaseHTTPRequestHandler):
    def handle(self):
        # A browser drops spare connections, and those of a page that it leaves.
        with suppress(OSError):
            super().handle()

    def forward(self):
        proxy = self.server
        if not self.path.startswith(PATH + "/"):
            proxy.strays.append(self.path)
            self.send_error(404)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site = HTTPConnection(proxy.upstream.removeprefix("http://"))
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        site.request(self.command, self.path.removeprefix(PATH), body, headers)
        reply = site.getresponse()
        content = reply.read()
        site.close()
        if self.command == "POST" and proxy.lose_a_post_reply:
            proxy.lose_a_post_reply = False
            proxy.reply_lost.set()
            # With this status the browser stays on its page, as it does while it waits for a reply.
            self.send_response(204)
            self.end_headers()
            return
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = forward

    def log_message(self, *_):
        pass


@contextmanager
def https_proxy(folder):
    key, certificate = folder / "proxy.key", folder / "proxy.crt"
    command = ["openssl", *SELF_SIGNED.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Proxy() as proxy:
        proxy.socket = tls.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
