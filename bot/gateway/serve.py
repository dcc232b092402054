"""The entry point of a channel's process: runs a gateway while the process holds the channel's lease."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from bot.channels import registry
from bot.channels.protocol import BadCredentials, Channel
from bot.gateway.context import GatewayContext
from bot.gateway.gateway import Gateway
from bot.gateway.lease import GatewayLease
from config.loading import MISCONFIGURED, terminal_words
from config.settings import Settings
from config.words import words_for
from storage.connection import connect
from storage.records.chat import ChannelName, Chat


def serve(settings: Settings, channel: ChannelName, adapter: Channel | None = None) -> int:
    """Until SIGTERM, or the end of the terminal's input. Returns the exit code.

    `adapter` stands in for the channel's usual one, as a terminal with a script does for the demo.
    """

    async def until_signalled(context: GatewayContext) -> int:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        return await GatewayService(context).run(stop)

    try:
        adapter = adapter or registry.create(settings, channel)
    except BadCredentials as error:
        print(terminal_words().translate(error), file=sys.stderr, flush=True)
        return MISCONFIGURED
    # The gateway waits out an outage itself, where SIGTERM can interrupt it.
    store = connect(settings, patience_s=0)
    return asyncio.run(until_signalled(GatewayContext(store, settings, channel, adapter)))


class GatewayService:
    """Runs a gateway for as long as this process holds the channel's lease."""

    def __init__(self, context: GatewayContext) -> None:
        self._context = context
        self._held: bool | None = None
        self._gateway: Gateway | None = None
        self._running: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()

    async def run(self, stop: asyncio.Event) -> int:
        context, loop = self._context, asyncio.get_running_loop()

        def hand_over(callback: Callable[..., None], value: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(callback, value)

        lease = GatewayLease(
            context.store,
            context.name,
            partial(hand_over, self._claimed),
            partial(hand_over, self._outbound_posted),
        )
        lease.start()
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(lambda _: self._changed.set())
        try:
            return await self._follow_lease(stop)
        except BadCredentials as error:
            print(context.describe(terminal_words().translate(error)), file=sys.stderr, flush=True)
            return MISCONFIGURED
        finally:
            stopping.cancel()
            await self._stop_gateway()
            await context.channel.close()
            await asyncio.to_thread(lease.end)

    async def _follow_lease(self, stop: asyncio.Event) -> int:
        name, words = self._context.name, words_for(self._context.settings.language)
        while True:
            await self._changed.wait()
            self._changed.clear()
            if self._running and self._running.done():
                self._running.result()
                return 0
            if stop.is_set():
                return 0
            if self._held and self._running is None:
                self._gateway = Gateway(self._context)
                self._running = asyncio.create_task(self._gateway.run())
                self._running.add_done_callback(lambda _: self._changed.set())
            elif not self._held:
                key = "gateway.terminal_taken" if name == "terminal" else "gateway.taken"
                print(words.line(key, channel=name), file=sys.stderr, flush=True)
                if name == "terminal":
                    return MISCONFIGURED
                await self._stop_gateway()

    async def _stop_gateway(self) -> None:
        running, self._running, self._gateway = self._running, None, None
        if running:
            running.cancel()
            await asyncio.wait([running])
            await self._context.stop()

    def _claimed(self, held: bool) -> None:
        if held != self._held:
            self._held = held
            self._changed.set()

    def _outbound_posted(self, chat: Chat | None) -> None:
        if self._gateway:
            self._gateway.deliver(chat)
