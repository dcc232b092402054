"""Creates a channel by name, importing it late so that only its own process loads its SDK."""

import asyncio
from importlib import import_module

from bot.channels.protocol import Channel
from config.settings import Settings
from storage.records.chat import ChannelName


def create(settings: Settings, name: ChannelName) -> Channel:
    """Call it outside a running event loop: an SDK may capture the loop when it is imported."""
    channel: Channel = import_module(f"bot.channels.{name}.channel").create(settings)
    return channel


def check(settings: Settings, name: ChannelName) -> str:
    """Try a channel's credentials. Returns a line such as the bot's name, or raises `ChannelError`."""
    channel = create(settings, name)

    async def ask() -> str:
        try:
            return await channel.check()
        finally:
            await channel.close()

    return asyncio.run(ask())
