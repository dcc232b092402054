"""What a gateway's parts share: the channel, store access that waits out outages, and asyncio tasks."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from redis import RedisError

from bot.channels.protocol import Channel
from config.loading import secrets
from config.logs import conceal, redact
from config.settings import Settings
from config.text import clean
from config.words import Words
from storage import outbox, preferences
from storage.connection import is_outage
from storage.records.chat import ChannelName, Chat
from storage.records.messages import DeadLetter, Outbound
from storage.store import Reader, Store, Tx

log = logging.getLogger(__name__)

T = TypeVar("T")


def pauses(longest_s: float) -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause
        pause = min(2 * pause, longest_s)


@dataclass
class GatewayContext:
    store: Store
    settings: Settings
    name: ChannelName
    channel: Channel
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    online: bool = True
    """False from a fault in the channel's connection until it is made again."""

    def __post_init__(self) -> None:
        conceal(secrets(self.settings))

    async def read(self, look: Callable[[Store], T]) -> T:
        """Run a read in a thread, retrying for as long as the store is unreachable."""
        waits, warned = pauses(1), False
        while True:
            try:
                return await asyncio.to_thread(look, self.store)
            except RedisError as error:
                if not is_outage(error):
                    raise
                if not warned:
                    log.warning("Waiting for the store: %s", self.describe(error))
                warned = True
                await asyncio.sleep(next(waits))

    async def transact(self, change: Callable[[Tx], T]) -> T:
        return await self.read(lambda store: store.transact(change))

    def words(self, reader: Reader) -> Words:
        return preferences.words(reader, self.settings)

    def describe(self, error: BaseException | str) -> str:
        """The error's text without secrets, fit to be stored and shown."""
        return clean(redact(str(error) or type(error).__name__))

    def add_dead_letter(
        self, tx: Tx, reason: str, outbound: Outbound | None = None, received: str = ""
    ) -> int:
        """Returns its number."""
        entry = DeadLetter(
            at=time.time(), channel=self.name, reason=reason, outbound=outbound, received=received
        )
        return outbox.add_dead_letter(tx, entry)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def stop(self) -> None:
        while self.tasks:
            for task in self.tasks:
                task.cancel()
            await asyncio.wait(self.tasks)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A task of the %s gateway failed", self.name, exc_info=error)


class PerChatTasks:
    """At most one task for each chat. A chat woken while its task runs is run again."""

    def __init__(self, context: GatewayContext, work: Callable[[Chat], Awaitable[None]]) -> None:
        self._context, self._work = context, work
        self._woken: set[Chat] = set()
        self.running: dict[Chat, asyncio.Task[None]] = {}

    def wake(self, chat: Chat) -> None:
        self._woken.add(chat)
        if chat not in self.running:
            self.running[chat] = self._context.spawn(self._turns(chat))

    async def finished(self, chat: Chat) -> None:
        while chat in self.running:
            await asyncio.wait([self.running[chat]])

    async def _turns(self, chat: Chat) -> None:
        try:
            while chat in self._woken:
                self._woken.remove(chat)
                await self._work(chat)
        finally:
            del self.running[chat]
