"""The `Channel` for Feishu and Lark, with its typing indicator and its check of the app's permissions."""

import asyncio
import math
from contextlib import suppress
from functools import partial

from bot.channels.feishu import parsing, rendering
from bot.channels.feishu.api import FeishuApi, NoScope, Withdrawn
from bot.channels.feishu.connection import Connection
from bot.channels.feishu.parsing import PRESS_EVENT
from bot.channels.protocol import BadCredentials, Channel, ChannelError, Page, Port, Refused, TooLarge, Traits
from bot.channels.wire import Json, Malformed
from config.settings import FeishuSettings, Settings
from config.words import Translatable
from storage.records.chat import Chat
from storage.records.messages import Attachment

IMAGE_BYTES = 10 * 2**20
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
# Each scope that the bot needs, with the wider or older ones that also do.
SCOPES = {
    "im:message:send_as_bot": {"im:message"},
    "im:message.p2p_msg:readonly": {"im:message.p2p_msg"},
    "im:message:readonly": {"im:message", "im:message.history:readonly"},
    "im:resource": {"im:resource:upload"},
}


class FeishuChannel:
    traits = Traits(
        text_limit=rendering.TEXT_BYTES,
        measure=rendering.wire_bytes,
        styled_runs=rendering.STYLED_RUNS,
        file_limit=30 * 2**20,
        buttons_need_setup=True,
        typing_s=math.inf,
    )

    def __init__(self, settings: FeishuSettings) -> None:
        self._api = FeishuApi(settings)
        self._typing = TypingIndicator(self._api)
        self._bot: Json = {}

    async def check(self) -> str:
        await self._identify()
        await self._api.endpoint()
        unchecked = await diagnose(self._api)
        name: str = self._bot.get("app_name") or self._api.app_id
        return Translatable("channel_error.feishu.noted", name=name, note=unchecked) if unchecked else name

    async def listen(self, port: Port) -> None:
        await self._identify()
        await Connection(self._api, partial(self._receive, port)).run(port.connected)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        message, kind, key = parsing.resource(attachment)
        if kind == parsing.QUOTED_TEXT:
            return parsing.quoted_text(await self._api.call("GET", f"im/v1/messages/{message}")).encode()
        data = await self._api.download(message, kind, key)
        if len(data) > limit:
            raise TooLarge(f"The file has {len(data):,} bytes.")
        return data

    async def send(self, chat: Chat, page: Page, key: str) -> str:
        return await self._post(chat, *rendering.message(page), key)

    async def send_file(self, chat: Chat, name: str, data: bytes, key: str, original: bool = False) -> str:
        return await self._post(chat, *await self._upload(name, data, original), key)

    async def edit(self, chat: Chat, message: str, page: Page) -> None:
        await self._api.call("PATCH", f"im/v1/messages/{message}", {"content": rendering.card(page)})

    async def typing(self, chat: Chat, cause: str) -> None:
        self._typing.show(chat, cause)

    def pace(self, chat: Chat) -> float:
        """Far below the limit of five a second, because every call counts against a monthly quota."""
        return 2

    async def close(self) -> None:
        await self._typing.close()
        self._api.close()

    async def _identify(self) -> None:
        if not self._bot:
            self._bot = (await self._api.call("GET", "bot/v3/info"))["bot"]

    async def _receive(self, port: Port, payload: bytes) -> Json | None:
        try:
            inbound = parsing.parse(payload, self._bot["open_id"])
        except Malformed as error:
            await port.add_dead_letter(payload.decode(errors="replace"), str(error))
            return None
        if inbound is None:
            return None
        if await port.accept(inbound) or inbound.kind != "press":
            return None
        return {"toast": {"type": "error", "content": port.words.line("gateway.not_allowed")}}

    async def _upload(self, name: str, data: bytes, original: bool) -> tuple[str, str]:
        if not original and name.lower().endswith(IMAGE_SUFFIXES) and len(data) <= IMAGE_BYTES:
            # A picture that Feishu cannot read, or finds too tall, can still go as a file.
            with suppress(Refused):
                key = await self._api.upload("image", name, data, image_type="message")
                return "image", rendering.dumps({"image_key": key})
        key = await self._api.upload("file", name, data, file_type="stream", file_name=name)
        return "file", rendering.dumps({"file_key": key})

    async def _post(self, chat: Chat, kind: str, content: str, key: str) -> str:
        self._typing.clear(chat)
        body: Json = {"msg_type": kind, "content": content, "uuid": key}
        if chat.thread:
            # With the thread's first message withdrawn, the answer goes to the chat itself.
            with suppress(Withdrawn):
                reply = body | {"reply_in_thread": True}
                answer = await self._api.call("POST", f"im/v1/messages/{chat.thread}/reply", reply)
                return str(answer["data"]["message_id"])
        body["receive_id"] = chat.id
        answer = await self._api.call("POST", "im/v1/messages", body, receive_id_type="chat_id")
        return str(answer["data"]["message_id"])


async def diagnose(api: FeishuApi) -> str:
    """Raises if the app lacks a scope or the button callback. Returns what could not be checked."""
    try:
        answer = await api.call("GET", f"application/v6/applications/{api.app_id}", lang="en_us")
    except Refused:
        answer = {}
    app = answer.get("data", {}).get("app", {})
    faults: list[str] = []
    subscribe = Translatable("channel_error.feishu.subscribe", event=PRESS_EVENT)
    granted = {entry["scope"] for entry in app.get("scopes") or ()}
    missing = [scope for scope, wider in SCOPES.items() if not granted & {scope, *wider}]
    if granted and missing:
        faults.append(Translatable("channel_error.feishu.lacks", scopes=", ".join(missing)))
    callbacks = app.get("callback_info")
    if callbacks is not None and (
        PRESS_EVENT not in (callbacks.get("subscribed_callbacks") or ())
        or callbacks.get("callback_type") == "webhook"
    ):
        faults.append(Translatable("channel_error.feishu.no_buttons", cure=subscribe))
    if len(faults) > 1:
        raise BadCredentials(Translatable("channel_error.both", first=faults[0], second=faults[1]))
    if faults:
        raise BadCredentials(faults[0])
    return "" if callbacks else Translatable("channel_error.feishu.buttons_unchecked", cure=subscribe)


class TypingIndicator:
    """Feishu has no typing indicator, so a reaction marks the message that is being answered.

    Calls are metered, so it is set once and cleared once. Neither holds up an answer.
    """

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


def create(settings: Settings) -> Channel:
    return FeishuChannel(settings.feishu)
