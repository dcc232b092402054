"""An HTTP proxy on loopback that leads to one loopback port, whatever address it is asked for."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


def _pour(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def proxy_to(port):
    """Yields the proxy's address, and a list of the request lines that opened its connections."""
    requests = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            head = self.request.recv(65536)
            requests.append(head.split(b"\r\n")[0].decode())
            with socket.create_connection(("127.0.0.1", port)) as server:
                if head.startswith(b"CONNECT"):
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    server.sendall(head)
                threading.Thread(target=_pour, args=(server, self.request), daemon=True).start()
                _pour(self.request, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", requests
        finally:
            server.shutdown()
