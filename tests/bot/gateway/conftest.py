import pytest

from storage import outbox
from tests.fakes.telegram import FakeTelegram
from tests.support.gateway import chat_of, on_telegram, serving


@pytest.fixture
def telegram():
    with FakeTelegram() as telegram:
        yield telegram


@pytest.fixture
def owner(telegram):
    return telegram.user()


@pytest.fixture
def serve(settings, store, telegram):
    """Takes the arguments of `on_telegram`."""
    return lambda adapter=None, **more: serving(
        on_telegram(settings, telegram, **more), store, "telegram", adapter
    )


@pytest.fixture
def gateway(serve):
    with serve():
        yield


@pytest.fixture
def post(store):
    return lambda user, body, edict=None: store.transact(
        lambda tx: outbox.post(tx, chat_of(user), body, edict)
    )
