"""Telegram, by long polling."""

from bot.channels.protocol import Channel
from bot.channels.telegram.channel import TelegramChannel
from config.settings import Settings


def create(settings: Settings) -> Channel:
    return TelegramChannel(settings.telegram)
