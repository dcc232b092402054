import pytest

from tests.support.board import Palace


@pytest.fixture
def palace(store, settings):
    with Palace(store, settings) as palace:
        yield palace


@pytest.fixture
def web(palace):
    """An HTTP client that has logged in."""
    client = palace.client()
    assert client.post(palace.link()).status_code == 303
    return client
