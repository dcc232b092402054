"""The private names of lark-oapi and signalbot that the channels use. A failure means that an SDK changed."""

import asyncio
import inspect

import aiohttp
import pytest

pytestmark = pytest.mark.xdist_group("chat-sdks")


@pytest.mark.parametrize(
    ("name", "parameters", "is_async"),
    [
        ("_ping_loop", [], True),
        ("_handle_message", ["msg"], True),
        ("_handle_data_frame", ["frame"], True),
        ("_write_message", ["data"], True),
        ("_combine", ["msg_id", "sum_", "seq", "bs"], False),
        ("_configure", ["conf"], False),
    ],
)
def test_lark_has_the_methods_that_the_connection_calls_or_overrides(name, parameters, is_async):
    from lark_oapi import ws

    method = getattr(ws.Client, name)
    assert list(inspect.signature(method).parameters) == ["self", *parameters]
    assert inspect.iscoroutinefunction(method) == is_async


def test_lark_has_the_attributes_that_the_connection_uses():
    from lark_oapi import ws

    async def check():
        client = ws.Client("app", "secret")
        assert {"_conn", "_service_id", "_ping_interval"} <= vars(client).keys()
        assert client._cache._cron.cancel()

    asyncio.run(check())


def test_signalbot_uses_the_session_that_the_bridge_gives_it():
    from signalbot._client import SignalAPI
    from signalbot._generated import TypingIndicatorRequest

    async def check():
        sdk = SignalAPI("bridge.invalid", "+15550100")
        async with aiohttp.ClientSession() as session:
            sdk._sessions._session = session
            assert await sdk._sessions.get() is session
        assert callable(sdk.messages.send) and callable(sdk.messages.start_typing)

    asyncio.run(check())
    assert TypingIndicatorRequest(recipient="+15550101").recipient == "+15550101"
