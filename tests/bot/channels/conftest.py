import gc
import socket

import pytest


@pytest.fixture(autouse=True)
def sdks_stay_out_of_collections():
    """lark-oapi and aiogram load so many objects that each later collection would take a second."""
    yield
    gc.freeze()


@pytest.fixture
def closed_port():
    """HOST:PORT of a socket of the test's own, which refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
