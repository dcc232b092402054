"""A real gateway, in a thread of the test's own process."""

import asyncio
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from threading import Thread

from bot.channels import registry
from bot.gateway.context import GatewayContext
from bot.gateway.serve import GatewayService
from config.settings import TelegramSettings
from storage import outbox
from storage.records.chat import Chat
from tests.fakes.telegram import OWNER


@contextmanager
def serving(settings, store, channel, adapter=None):
    """Yields the future of its exit code. Leaving the block stops it as SIGTERM would."""
    context = GatewayContext(store, settings, channel, adapter or registry.create(settings, channel))
    started, ended = Future(), Future()

    async def serve():
        stop = asyncio.Event()
        started.set_result((asyncio.get_running_loop(), stop))
        return await GatewayService(context).run(stop)

    def run():
        try:
            ended.set_result(asyncio.run(serve()))
        except BaseException as error:
            ended.set_exception(error)

    Thread(target=run, daemon=True).start()
    loop, stop = started.result(60)
    try:
        yield ended
    finally:
        with suppress(RuntimeError):  # It has ended by itself.
            loop.call_soon_threadsafe(stop.set)
        ended.result(60)


def on_telegram(settings, telegram, emperors=(OWNER,), guests=(), **limits):
    """The settings, pointed at a `FakeTelegram`."""
    section = TelegramSettings(token=telegram.token, base_url=telegram.url, emperors=emperors, guests=guests)
    return settings.model_copy(
        update={"telegram": section, "limits": settings.limits.model_copy(update=limits)}
    )


def chat_of(user):
    """The court's name for the chat of one of `FakeTelegram`'s users."""
    return Chat(channel="telegram", id=str(user.chat), thread=str(user.topic) if user.topic else None)


def unsent(store, channel):
    """How many messages wait on the channel."""
    return sum(len(outbox.waiting(store, chat)) for chat in outbox.chats(store, channel))
