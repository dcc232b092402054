"""Telegram, by long polling."""

from bot.channels.protocol import Channel
from config.settings import Settings


def create(settings: Settings) -> Channel:
    from bot.channels.telegram.channel import TelegramChannel

    return TelegramChannel(settings.telegram)
