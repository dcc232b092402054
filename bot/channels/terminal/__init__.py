"""A chat on standard input and output. Its user is the emperor."""

from bot.channels.protocol import Channel
from bot.channels.terminal.channel import TerminalChannel
from config.settings import Settings


def create(settings: Settings) -> Channel:
    return TerminalChannel(settings)
