"""Feishu has no typing sign. The nearest thing is a reaction on the message that is being answered."""

import asyncio
from contextlib import suppress

from bot.channels.feishu.api import FeishuApi
from bot.channels.feishu.errors import NoScope
from bot.channels.protocol import ChannelError
from storage.records.chat import Chat


class TypingSigns:
    """Calls are metered, so a message is marked once, and cleared once. Neither holds up an answer."""

    def __init__(self, api: FeishuApi) -> None:
        self._api = api
        self._allowed = True
        self._answered: dict[Chat, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def show(self, chat: Chat, message: str) -> None:
        if self._allowed and chat not in self._answered:
            self._answered[chat] = asyncio.Event()
            task = asyncio.create_task(self._mark(message, self._answered[chat]))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def clear(self, chat: Chat) -> None:
        if answered := self._answered.pop(chat, None):
            answered.set()

    async def close(self) -> None:
        for chat in list(self._answered):
            self.clear(chat)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)

    async def _mark(self, message: str, answered: asyncio.Event) -> None:
        reactions = f"im/v1/messages/{message}/reactions"
        with suppress(ChannelError):
            try:
                made = await self._api.call("POST", reactions, {"reaction_type": {"emoji_type": "Typing"}})
            except NoScope:
                self._allowed = False
                return
            await answered.wait()
            await self._api.call("DELETE", f"{reactions}/{made['data']['reaction_id']}")
