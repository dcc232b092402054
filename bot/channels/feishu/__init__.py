"""Feishu and Lark, over lark-oapi's long connection and API client."""

from bot.channels.protocol import Channel
from config.settings import Settings


def create(settings: Settings) -> Channel:
    # The SDK takes seconds to import, and parsing and rendering do not need it.
    from bot.channels.feishu.channel import FeishuChannel

    return FeishuChannel(settings.feishu)
