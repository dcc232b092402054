"""Telegram, by long polling."""

import sys

from bot.channels.protocol import Channel
from config.settings import Settings


def create(settings: Settings) -> Channel:
    # httpx would load its optional command line, and with it 4 MB of rich, click and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from bot.channels.telegram.channel import TelegramChannel

    return TelegramChannel(settings.telegram)
