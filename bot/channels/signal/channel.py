"""The `Channel` for Signal: receives on the bridge's WebSocket, and renders and sends through its API."""

import asyncio
import base64
import mimetypes
import re
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from websockets.asyncio.client import ClientConnection

from bot.channels.protocol import Channel, Page, Port, Refused, Traits, Unavailable
from bot.channels.segments import Segment, merged, text_of, utf8_length
from bot.channels.signal import parsing
from bot.channels.signal.bridge import Bridge
from bot.channels.wire import Malformed
from config.settings import Settings, SignalSettings
from config.words import Translatable
from storage.records.chat import Chat
from storage.records.messages import Attachment

QUIET_S = 15
NOTICEABLE_GAP_S = 1
ECHO_CHARS = 20
TEXT_BYTES = 6000
"""Past 2,000 bytes signal-cli sends a long message, which the apps fold behind "Read more"."""

MARKUP = re.compile(r"[*~`\\]|\|\|")


class SignalChannel:
    traits = Traits(
        text_limit=TEXT_BYTES,
        measure=utf8_length,
        file_limit=50 * 2**20,
        caption_limit=2000,
        buttons=False,
        edits=False,
        typing_s=10,
    )

    def __init__(self, settings: SignalSettings, home: Path, quiet_s: float = QUIET_S) -> None:
        """After `quiet_s` without a frame the bridge is pinged, and has as long again to answer."""
        self._bridge = Bridge(settings)
        self._listed = settings.emperors + settings.guests
        self._quiet_s = quiet_s
        # Its time of change is when the socket was last known to work.
        self._attached = home / "signal-attached"
        self._sending: dict[asyncio.Future[None], str] = {}
        self._sent: deque[int] = deque(maxlen=1000)

    async def check(self) -> str:
        version = await self._bridge.verify()
        return Translatable("channel_error.signal.connected", account=self._bridge.account, version=version)

    async def listen(self, port: Port) -> None:
        await self._bridge.verify()
        async with self._bridge.attached() as socket:
            await self._report_gap(port)
            await port.connected()
            try:
                while True:
                    self._attached.touch()
                    if frame := await self._next_frame(socket):
                        await self._receive(port, frame)
            except TimeoutError as error:
                raise Unavailable("The socket to the Signal bridge is open, but has gone silent.") from error
            except BaseException:
                self._attached.touch()
                raise

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._bridge.download(attachment.ref, limit)

    async def send(self, chat: Chat, page: Page, key: str) -> str:
        text, mode = render(page.segments)
        attached = {"base64_attachments": [data_uri(page.file.name, page.file.data)]} if page.file else {}
        return await self._send(chat, text_of(page.segments), text=text, text_mode=mode, **attached)

    async def send_file(self, chat: Chat, name: str, data: bytes, key: str, original: bool = False) -> str:
        return await self._send(chat, "", base64_attachments=[data_uri(name, data)])

    async def edit(self, chat: Chat, message: str, page: Page) -> None:
        raise Refused("Messages are not edited on Signal.")

    async def typing(self, chat: Chat, cause: str) -> None:
        await self._bridge.typing(chat.id)

    def pace(self, chat: Chat) -> float:
        return 1

    async def close(self) -> None:
        await self._bridge.close()

    async def _report_gap(self, port: Port) -> None:
        self._attached.parent.mkdir(parents=True, exist_ok=True)
        gap = time.time() - self._attached.stat().st_mtime if self._attached.exists() else 0
        if gap >= NOTICEABLE_GAP_S:
            await port.tell_emperor(port.words("signal.gap", time=port.words.duration(gap)))

    async def _next_frame(self, socket: ClientConnection) -> str | bytes | None:
        """None after a quiet spell that ended in a pong."""
        try:
            async with asyncio.timeout(self._quiet_s):
                return await socket.recv()
        except TimeoutError:
            async with asyncio.timeout(self._quiet_s):
                await (await socket.ping())
            return None

    async def _receive(self, port: Port, frame: str | bytes) -> None:
        try:
            parsed = parsing.parse(frame, self._bridge.account, self._listed)
        except Malformed as error:
            await port.add_dead_letter(frame if isinstance(frame, str) else repr(frame), str(error))
            return
        if parsed and not (parsed.note_to_self and await self._is_echo(parsed)):
            await port.accept(parsed.inbound)

    async def _is_echo(self, parsed: parsing.ParsedFrame) -> bool:
        # An echo can overtake the answer that tells us the timestamp of our message.
        opening = parsed.inbound.text.strip()[:ECHO_CHARS]
        if alike := [sending for sending, words in self._sending.items() if words.startswith(opening)]:
            await asyncio.wait(alike)
        return parsed.timestamp in self._sent

    async def _send(self, chat: Chat, words: str, **fields: object) -> str:
        sending = asyncio.get_running_loop().create_future()
        self._sending[sending] = words.strip()
        try:
            timestamp = await self._bridge.send(chat.id, **fields)
            self._sent.append(timestamp)
        finally:
            del self._sending[sending]
            sending.set_result(None)
        return str(timestamp)


def create(settings: Settings) -> Channel:
    return SignalChannel(settings.signal, settings.home)


def render(segments: Sequence[Segment]) -> tuple[str, Literal["normal", "styled"]]:
    """The text and its mode.

    In styled mode the bridge deletes stray markers, even inside code, and its versions differ on how to
    escape them. So a text that holds any goes unstyled, letter for letter.
    """
    text = text_of(segments)
    if MARKUP.search(text):
        return text, "normal"
    marked = ""
    for segment in merged(map(_one_style, segments)):
        mark = "`" if segment.code else "**" * segment.bold + "*" * segment.italic + "~" * segment.strike
        core = segment.text.strip()
        # Markers must touch their words, and must not touch other markers.
        touching = marked.endswith(tuple("*~`")) and segment.text.startswith(core)
        marked += segment.text.replace(core, mark + core + mark, 1) if core and not touching else segment.text
    return marked, "normal" if marked == text else "styled"


def _one_style(segment: Segment) -> Segment:
    if segment.code or segment.block:
        return Segment(segment.text, code=True)
    if segment.strike:
        return Segment(segment.text, strike=True)
    return Segment(segment.text, bold=segment.bold, italic=segment.italic and not segment.bold)


def data_uri(name: str, data: bytes) -> str:
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    # The bridge splits these fields at semicolons, and has no way to quote one.
    return f"data:{kind};filename={name.replace(';', '_')};base64,{base64.b64encode(data).decode()}"
