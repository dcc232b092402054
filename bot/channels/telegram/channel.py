"""The `Channel` for Telegram. An update is confirmed, by the next poll, only after it is stored."""

import asyncio
import json
import logging
import time
from collections.abc import Coroutine
from typing import Any

from telegram import InputFile

from bot.channels.protocol import Channel, ChannelError, Document, Page, Port, Refused, TooLarge, Traits
from bot.channels.telegram import rendering
from bot.channels.telegram.api import ANSWER_S, SEND_S, TRANSFER_S, TelegramApi
from bot.channels.telegram.parsing import TEXT_UNITS, UPDATE_KINDS, ChatMigration, Identity, parse
from bot.channels.wire import Json, Malformed
from config.settings import Settings, TelegramSettings
from config.words import Words
from storage.records.chat import Chat
from storage.records.messages import Attachment, Inbound

log = logging.getLogger(__name__)

POLL_S = 20
# The least time between polls that bring nothing, for a server that does not hold them open.
EMPTY_POLL_S = 0.2
# After a week with no update Telegram numbers the next at random, and an old offset could swallow it.
OFFSET_LIFE_S = 86400
# Telegram allows about one message a second in a private chat, and 20 a minute in a group.
PRIVATE_PACE_S, GROUP_PACE_S = 2, 6
PHOTO_BYTES = 10 * 2**20
PHOTO_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")


class TelegramChannel:
    traits = Traits(
        text_limit=TEXT_UNITS,
        file_limit=50 * 10**6,
        measure=rendering.measure,
        # The rest of the hundred are for defusing mentions and commands.
        styled_runs=90,
        caption_limit=1024,
        typing_s=4,
    )

    def __init__(self, settings: TelegramSettings, silence_s: float = POLL_S + ANSWER_S) -> None:
        """A poll that gets no answer for `silence_s` is on a dead connection."""
        self._api = TelegramApi(settings)
        self._silence_s = silence_s
        self._me: Identity | None = None
        self._offset: int | None = None
        self._offset_at = 0.0
        self._menu_words: Words | None = None
        self._background: set[asyncio.Task[None]] = set()

    async def check(self) -> str:
        return f"@{(await self._identity()).username}"

    async def listen(self, port: Port) -> None:
        me = await self._identity()
        menu_keeper = asyncio.create_task(self._keep_menu(port))
        try:
            # The first poll does not wait, so that a working connection is known at once.
            await self._poll(0, me, port)
            await port.connected()
            while True:
                offset, began = self._offset, time.monotonic()
                await self._poll(POLL_S, me, port)
                if self._offset == offset:
                    await asyncio.sleep(began + EMPTY_POLL_S - time.monotonic())
        finally:
            menu_keeper.cancel()

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        file = await self._api.call("getFile", file_id=attachment.ref)
        if file.get("file_size", 0) > limit:
            raise TooLarge(attachment.name)
        return await self._api.fetch(file["file_path"])

    async def send(self, chat: Chat, page: Page, key: str) -> str:
        content = rendering.render(page)
        if page.file is None:
            return await self._post("sendMessage", chat, SEND_S, **content)
        caption = {"caption": content["text"], "caption_entities": content["entities"]}
        return await self._upload(chat, page.file, SEND_S, **caption, reply_markup=content["reply_markup"])

    async def send_file(self, chat: Chat, name: str, data: bytes, key: str, original: bool = False) -> str:
        # A file follows a message that has just rung the phone, or answers a command.
        return await self._upload(chat, Document(name, data, original), TRANSFER_S, disable_notification=True)

    async def edit(self, chat: Chat, message: str, page: Page) -> None:
        content = rendering.render(page)
        try:
            await self._api.call("editMessageText", chat_id=int(chat.id), message_id=int(message), **content)
        except Refused as refusal:
            if "not modified" not in str(refusal).lower():
                raise

    async def typing(self, chat: Chat, cause: str) -> None:
        await self._api.call("sendChatAction", **_address(chat), action="typing")

    def pace(self, chat: Chat) -> float:
        return GROUP_PACE_S if chat.id.startswith("-") else PRIVATE_PACE_S

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self._api.close()

    async def _identity(self) -> Identity:
        if self._me is None:
            me = await self._api.call("getMe")
            self._me = Identity(me["id"], me["username"])
        return self._me

    async def _poll(self, wait_s: int, me: Identity, port: Port) -> None:
        offset = self._offset if time.time() - self._offset_at < OFFSET_LIFE_S else None
        updates = await self._api.call(
            "getUpdates", self._silence_s, offset=offset, timeout=wait_s, allowed_updates=UPDATE_KINDS
        )
        for update in updates:
            await self._take(update, me, port)

    async def _keep_menu(self, port: Port) -> None:
        while True:
            self._menu_words = await port.new_words(self._menu_words)
            items = [{"command": name, "description": about} for name, about in port.menu()]
            self._in_background(self._api.call("setMyCommands", commands=items))

    async def _take(self, update: Json, me: Identity, port: Port) -> None:
        try:
            parsed = parse(update, me)
        except Malformed as problem:
            await port.add_dead_letter(json.dumps(update), str(problem))
            parsed = None
        match parsed:
            case ChatMigration():
                await port.moved(parsed.old, parsed.new)
            case Inbound(kind="press"):
                toast = None if await port.accept(parsed) else port.words.line("gateway.not_allowed")
                query = update["callback_query"]["id"]
                self._in_background(
                    self._api.call("answerCallbackQuery", callback_query_id=query, text=toast)
                )
            case Inbound():
                await port.accept(parsed)
        if isinstance(update, dict) and isinstance(update.get("update_id"), int):
            self._offset, self._offset_at = update["update_id"] + 1, time.time()

    async def _upload(self, chat: Chat, file: Document, wait_s: float, **more: Any) -> str:
        upload = InputFile(file.data, file.name)
        if not file.original and file.data.startswith(PHOTO_SIGNATURES) and len(file.data) <= PHOTO_BYTES:
            try:
                return await self._post("sendPhoto", chat, wait_s, photo=upload, **more)
            except Refused as refusal:
                log.info("A picture goes as a document instead: %s", refusal)
        return await self._post("sendDocument", chat, wait_s, document=upload, **more)

    async def _post(self, method: str, chat: Chat, wait_s: float, **content: Any) -> str:
        try:
            sent = await self._api.call(method, wait_s, **_address(chat), **content)
        except Refused as refusal:
            if chat.thread is None or "thread not found" not in str(refusal).lower():
                raise
            # The topic was deleted. The same people read the group itself.
            sent = await self._api.call(method, wait_s, chat_id=int(chat.id), **content)
        if not isinstance(sent, dict):
            raise Refused(f"Telegram answered {method} with no message.")
        return str(sent["message_id"])

    def _in_background(self, call: Coroutine[Any, Any, object]) -> None:
        """Make a call that polling need not wait for, and whose failure costs nothing."""

        async def quietly() -> None:
            try:
                await call
            except ChannelError as failure:
                log.info("Telegram did not take a courtesy call: %s", failure)

        task = asyncio.create_task(quietly())
        self._background.add(task)
        task.add_done_callback(self._background.discard)


def _address(chat: Chat) -> dict[str, int | None]:
    return {"chat_id": int(chat.id), "message_thread_id": int(chat.thread) if chat.thread else None}


def create(settings: Settings) -> Channel:
    return TelegramChannel(settings.telegram)
