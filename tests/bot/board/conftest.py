import pytest

from tests.support.board import BoardSite


@pytest.fixture
def site(store, settings):
    with BoardSite(store, settings) as site:
        yield site


@pytest.fixture
def web(site):
    """An HTTP client that has logged in."""
    client = site.client()
    assert client.post(site.link()).status_code == 303
    return client
