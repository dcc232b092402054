import socket

import pytest


@pytest.fixture
def closed_port():
    """HOST:PORT of a socket of the test's own, which refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
