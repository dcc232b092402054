"""A real gateway and Telegram adapter in this process. No worker runs unless a test drains the queues."""

from contextlib import ExitStack

import pytest

from config.settings import ModelSettings, Settings
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.telegram import FakeTelegram
from tests.support.drain import drain
from tests.support.gateway import on_telegram, serving
from tests.support.scripts import ScriptedCourt

GUEST = 77


class TelegramBot:
    def __init__(self, stack, store, settings):
        self._stack, self.store = stack, store
        self.telegram = stack.enter_context(FakeTelegram())
        self.script = ScriptedCourt()
        self.model = stack.enter_context(FakeAnthropic(self.script))
        model = ModelSettings(api_key=self.model.key, base_url=self.model.url)
        self.settings = on_telegram(settings, self.telegram, guests=[GUEST]).model_copy(
            update={"timezone": "Asia/Shanghai", "model": model}
        )

    def open(self, **more):
        """Start the gateway, with these further settings, and return the emperor's private chat."""
        self.settings = Settings.model_validate(dict(self.settings) | more)
        self._stack.enter_context(serving(self.settings, self.store, "telegram"))
        return self.telegram.user()

    def work(self, until=None):
        drain(self.store, self.settings, until=until, horizon_s=0)


@pytest.fixture
def bot(store, settings, monkeypatch):
    monkeypatch.setattr("bot.channels.telegram.channel.PRIVATE_PACE_S", 0.1)
    with ExitStack() as stack:
        bot = TelegramBot(stack, store, settings)
        yield bot
    assert not bot.telegram.refusals


@pytest.fixture
def owner(bot):
    return bot.open()


@pytest.fixture
def guest(bot, owner):
    return bot.telegram.user(GUEST, "Guest")
