"""Signal, through signal-cli-rest-api in json-rpc mode."""

from bot.channels.protocol import Channel
from config.settings import Settings


def create(settings: Settings) -> Channel:
    # The SDK takes a second to import, and parsing and rendering do not need it.
    from bot.channels.signal.channel import SignalChannel

    return SignalChannel(settings.signal, settings.home)
