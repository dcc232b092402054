"""The `Channel` for a terminal: reads lines from stdin or a script, and prints the replies."""

import asyncio
import re
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from bot.channels.protocol import Channel, Page, Port, Refused, TooLarge, Traits
from bot.channels.styling import styled
from bot.channels.terminal.screen import Screen
from config.settings import Settings
from config.words import words_for
from storage.records.chat import Chat
from storage.records.messages import Attachment, Inbound

CHAT = Chat(channel="terminal", id="local")
POLL_S = 0.05
ANSWER = re.compile(r"\s*(\d+\s*$|/decide\b)")
ATTACH = re.compile(
    r"""\s*[/／]attach(?:\s+(?:"([^"]+)"|'([^']+)'|((?:\\ |\S)+))|\s*$)\s*(.*)""", re.IGNORECASE
)


class TerminalChannel:
    traits = Traits(text_limit=10**7, file_limit=2**40, buttons=False, edits=False, milestones=True)

    def __init__(
        self,
        settings: Settings,
        script: Sequence[str] = (),
        source: TextIO | None = None,
        out: TextIO | None = None,
    ) -> None:
        """With a `script`, each line is said once the last has been dealt with, and then the chat ends.

        Its decisions go to the user if `source` is a terminal; otherwise each gets its first option.
        """
        self._folder = settings.home / "files"
        self._words = words_for(settings.language)
        self._script = script
        # Not sys.stdin: a thread left waiting on that would crash the interpreter's exit.
        self._source = source or open(0, encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        self._interactive = self._source.isatty()
        self._screen = Screen(out or sys.stdout)

    async def check(self) -> str:
        return "terminal"

    async def listen(self, port: Port) -> None:
        await port.connected()
        self._words = port.words
        await (self._play(port) if self._script else self._converse(port))

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        try:
            if Path(attachment.ref).stat().st_size > limit:
                raise TooLarge(attachment.name)
            return await asyncio.to_thread(Path(attachment.ref).read_bytes)
        except OSError as error:
            raise Refused(str(error)) from error

    async def send(self, chat: Chat, page: Page, key: str) -> str:
        self._screen.show(page.segments)
        return key

    async def send_file(self, chat: Chat, name: str, data: bytes, key: str, original: bool = False) -> str:
        try:
            path = await asyncio.to_thread(self._save, name, data)
        except OSError as error:
            raise Refused(str(error)) from error
        self._screen.show(styled(self._words("terminal.saved", path=str(path))))
        return key

    async def edit(self, chat: Chat, message: str, page: Page) -> None:
        raise Refused("A terminal cannot edit.")

    async def typing(self, chat: Chat, cause: str) -> None:
        raise Refused("A terminal has no typing sign.")

    def pace(self, chat: Chat) -> float:
        return 0

    async def close(self) -> None:
        self._screen.prompt(False)

    async def _converse(self, port: Port) -> None:
        if self._interactive:
            self._screen.show(styled(port.words("terminal.welcome")))
        while line := await self._read():
            # Piped lines come all at once, so an answer waits for its question.
            while ANSWER.match(line) and (now := await port.activity(CHAT)).busy and not now.decisions:
                await asyncio.sleep(POLL_S)
            await self._submit(port, line)
        if not self._interactive:
            await self._until_idle(port)

    async def _play(self, port: Port) -> None:
        for line in self._script:
            self._screen.echo(line)
            await self._submit(port, line)
            answered: set[int] = set()
            while decisions := sorted(set(await self._until_idle(port)) - answered):
                if self._interactive:
                    if not (answer := await self._read()):
                        return
                else:
                    answered.add(decisions[0])
                    answer = f"/decide {decisions[0]} 1"
                    self._screen.echo(answer)
                await self._submit(port, answer)

    async def _until_idle(self, port: Port) -> Sequence[int]:
        """Wait until the court has nothing running for this chat. Returns the open decisions."""
        while (now := await port.activity(CHAT)).busy:
            await asyncio.sleep(POLL_S)
        return now.decisions

    async def _read(self) -> str:
        """The next line, or an empty string at the end of input."""
        loop = asyncio.get_running_loop()
        lines: asyncio.Queue[str] = asyncio.Queue()

        def read() -> None:
            line = ""
            with suppress(OSError):  # The terminal was hung up.
                line = self._source.readline()
            with suppress(RuntimeError):  # The chat has ended.
                loop.call_soon_threadsafe(lines.put_nowait, line)

        self._screen.prompt(self._interactive)
        # A daemon thread, unlike the loop's own, does not keep the process from stopping.
        threading.Thread(target=read, daemon=True).start()
        line = await lines.get()
        self._screen.prompt(False)
        return line

    async def _submit(self, port: Port, line: str) -> None:
        self._words = port.words
        text, attachments = line.rstrip("\r\n"), []
        if attach := ATTACH.fullmatch(text):
            typed = attach[1] or attach[2] or (attach[3] or "").replace("\\ ", " ")
            try:
                path = Path(typed).expanduser().resolve()
                found = path.is_file()
            except (OSError, RuntimeError, ValueError):
                found = False
            if not found:
                key = "terminal.no_file" if typed else "terminal.attach_usage"
                self._screen.show(styled(port.words(key, path=typed)))
                return
            text, attachments = attach[4], [Attachment(ref=str(path), name=Path(typed).name)]
        if text.strip() or attachments:
            await port.accept(
                Inbound(
                    id=uuid4().hex,
                    chat=CHAT,
                    sender=CHAT.id,
                    text=text,
                    attachments=attachments,
                    private=True,
                )
            )

    def _save(self, name: str, data: bytes) -> Path:
        """An earlier file of the same name is kept."""
        self._folder.mkdir(parents=True, exist_ok=True)
        path, copy = self._folder / name, 1
        while path.exists() and path.read_bytes() != data:
            copy += 1
            path = self._folder / f"{Path(name).stem}-{copy}{Path(name).suffix}"
        path.write_bytes(data)
        return path


def create(settings: Settings) -> Channel:
    return TerminalChannel(settings)
