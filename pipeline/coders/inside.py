"""The two small programs that run in the sandbox beside an agent. They use only the standard library.

`start` opens the proxy's port on the sandbox's own loopback, hands the listening socket to the host, and
becomes the agent. So the host answers on that port, and nothing else can be reached.
`tools` is the agent's MCP server: it passes each message on to the host.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

HOST, PORT = "127.0.0.1", 28571
PROXY_URL = f"http://{HOST}:{PORT}"
TOOLS_PATH = "/sansheng/tools"
DUMMY_KEY = "sansheng-dummy-key"


def start(descriptor: str, setup_home: str, files: str, *command: str) -> None:
    with socket.socket(fileno=int(descriptor)) as host, socket.create_server((HOST, PORT)) as listener:
        socket.send_fds(host, [b"."], [listener.fileno()])
    # An earlier run may have left links in the home, so it is written from in here, never by the host.
    for name, text in json.loads(files).items():
        (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        (Path.home() / name).write_text(text, encoding="utf-8")
    for installed in Path(setup_home).iterdir():
        with suppress(FileExistsError):
            (Path.home() / installed.name).symlink_to(installed)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")


def tools() -> None:
    for line in filter(bytes.strip, sys.stdin.buffer):
        connection = HTTPConnection(HOST, PORT)
        connection.request("POST", TOOLS_PATH, line)
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"The court's tools cannot be reached: {response.reason}")
        if answer := response.read():
            sys.stdout.buffer.write(answer + b"\n")
            sys.stdout.flush()
        connection.close()


if __name__ == "__main__":
    start(*sys.argv[2:]) if sys.argv[1] == "start" else tools()
