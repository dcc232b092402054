"""A real gateway and Telegram adapter in this process. No worker runs unless a test drains the queues."""

import asyncio
import threading
from contextlib import ExitStack

import pytest

from bot.channels import registry
from bot.gateway.serve import Service
from bot.gateway.station import Station
from config.settings import ModelSettings, Settings, TelegramSettings
from storage.connection import connect
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.support.drain import drain
from tests.support.scripts import ScriptedCourt

GUEST = 77


class Palace:
    def __init__(self, stack, store, settings):
        self._stack, self.store = stack, store
        self.telegram = stack.enter_context(FakeTelegram())
        self.script = ScriptedCourt()
        self.model = stack.enter_context(FakeAnthropic(self.script))
        self.settings = settings.model_copy(
            update={
                "timezone": "Asia/Shanghai",
                "model": ModelSettings(api_key=self.model.key, base_url=self.model.url),
                "telegram": TelegramSettings(
                    token=self.telegram.token, base_url=self.telegram.url, emperors=[OWNER], guests=[GUEST]
                ),
            }
        )

    def open(self, **more):
        """Start the gateway, with these further settings, and return the emperor's private chat."""
        self.settings = settings = Settings.model_validate(dict(self.settings) | more)
        station = Station(connect(settings), settings, "telegram", registry.create(settings, "telegram"))
        loop, stop = asyncio.new_event_loop(), asyncio.Event()
        thread = threading.Thread(target=loop.run_until_complete, args=[Service(station).run(stop)])
        thread.start()
        for last_first in (loop.close, thread.join, lambda: loop.call_soon_threadsafe(stop.set)):
            self._stack.callback(last_first)
        return self.telegram.user()

    def work(self, until=None):
        drain(self.store, self.settings, until=until, horizon_s=0)


@pytest.fixture
def palace(store, settings):
    with ExitStack() as stack:
        palace = Palace(stack, store, settings)
        yield palace
    assert not palace.telegram.refusals


@pytest.fixture
def owner(palace):
    return palace.open()


@pytest.fixture
def guest(palace, owner):
    return palace.telegram.user(GUEST, "Guest")
