"""An address for what must not answer."""

import atexit
import socket
from functools import cache


@cache
def closed_address():
    """HOST:PORT of a socket that this process holds and never listens on, so it refuses every connection."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    atexit.register(held.close)
    return f"127.0.0.1:{held.getsockname()[1]}"


def free_port():
    """For a server that cannot be told to pick one."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
