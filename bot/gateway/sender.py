"""Sends one outbound message through the channel, and records each page or file as it lands."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from bot.channels.protocol import (
    ChannelError,
    ContentRefused,
    Document,
    Moved,
    Page,
    Refused,
    Traits,
    Unanswered,
    Unavailable,
)
from bot.gateway import layout, undelivered
from bot.gateway.context import GatewayContext, pauses
from bot.gateway.fallbacks import with_fallbacks
from config.text import cut, safe_name
from config.words import Text, Words, flatten
from storage import blobs, outbox, sent
from storage.errors import FileGone, FilesUnavailable
from storage.records.chat import Chat, File, Progress, Say, Send, Settle
from storage.records.messages import DecisionMessage, DecisionMessages, Outbound, ProgressMessage, SentMessage
from storage.store import Tx

LONGEST_PAUSE_S = 3
PROSE_CHARS = 1_500
SHORT_CHARS = 500

T = TypeVar("T")


@dataclass(frozen=True)
class Destination:
    """A chat as it now stands: where the platform has it, what it can show, and its language."""

    address: Chat
    traits: Traits
    words: Words


class OutboundSender:
    """One attempt at a message. Each call to the platform is retried for `patience_s`."""

    def __init__(
        self, context: GatewayContext, outbound: Outbound, to: Destination, patience_s: float
    ) -> None:
        self._context, self.outbound, self._patience_s = context, outbound, patience_s
        self._channel, self._address, self._traits, self._words = (
            context.channel,
            to.address,
            to.traits,
            to.words,
        )
        self._calling_since: float | None = None
        self._filtered: ContentRefused | None = None

    @property
    def waited_s(self) -> float:
        """How long the present page, file or edit has waited for the platform or the file store."""
        return 0 if self._calling_since is None else time.monotonic() - self._calling_since

    async def deliver(self, companion: Outbound | None = None) -> None:
        """Send what is left of the message. It leaves the outbox unless this raises.

        `companion` is a queued file that may go in the same message. If it does not, it stays queued.
        """
        match self.outbound.body:
            case Say() as say:
                await self._say(say, companion)
            case Send(file=file, original=original):
                await self._send(file, original)
            case Settle() as settle:
                await self._settle(settle)

    async def _say(self, say: Say, companion: Outbound | None = None) -> None:
        lay_out = partial(layout.parts, say, self._traits, self._words)
        # Long Markdown can take seconds, in which other chats' updates must still be acknowledged.
        parts = await asyncio.to_thread(lay_out) if len(flatten(say.text)) > SHORT_CHARS else lay_out()
        caption = layout.caption(parts, self._traits)
        if not (companion and caption and await self._post_together(caption, say, companion)):
            await self._post(parts, say)

    async def _post_together(self, page: Page, say: Say, companion: Outbound) -> bool:
        """One try only. After a failure each goes alone, so that a file cannot hold its text back."""
        assert isinstance(companion.body, Send)
        file, self._calling_since = companion.body.file, time.monotonic()
        try:
            page = replace(page, file=Document(safe_name(file.name), await self._content(file)))
            message = await self._channel.send(self._address, page, f"{self.outbound.id}c")
        except ChannelError as error:
            if isinstance(error, Unanswered) or error.retry_after:
                raise
            return False
        finally:
            self._calling_since = None

        def record(tx: Tx) -> None:
            self._record_sent(message, 1, True, say, tx)
            outbox.remove(tx, companion)

        await self._context.transact(record)
        return True

    async def _tell(self, text: Text) -> None:
        await self._say(Say(text=text))

    async def _send(self, file: File, original: bool) -> None:
        limit = self._traits.file_limit
        if file.size == 0:
            await self._tell(self._words("gateway.sending_empty", name=file.name))
        elif file.size > limit:
            sizes = {"size": file.size / 10**6, "limit": limit / 10**6}
            await self._tell(self._words("gateway.sending_too_large", name=file.name, **sizes))
        else:
            data = await self._with_retries(partial(self._content, file))
            await self._post([Document(safe_name(file.name), data, original)])

    async def _content(self, file: File) -> bytes:
        try:
            return await self._context.read(lambda store: blobs.get(store, file.blob))
        except FilesUnavailable as error:
            raise Unavailable(str(error)) from error
        except FileGone as error:
            raise Refused(str(error)) from error

    async def _settle(self, settle: Settle) -> None:
        place = sent.place(self.outbound.chat, settle.decision)
        messages = (
            await self._context.read(lambda store: store.get(sent.ASKED, place)) or DecisionMessages()
        ).messages
        try:
            shown = [await self._show_outcome(shown_in, settle.outcome) for shown_in in messages]
        except Unavailable:
            # The buttons can go later, but whoever pressed one is waiting for the outcome.
            if self.outbound.delay:
                await self._tell(settle.outcome)
            raise
        if settle.typed_in == self.outbound.chat or (messages and not shown[-1]):
            await self._tell(settle.outcome)

        def done(tx: Tx) -> None:
            tx.delete(sent.ASKED, place)
            outbox.remove(tx, self.outbound)

        await self._context.transact(done)

    async def _show_outcome(self, shown_in: DecisionMessage, outcome: Text) -> bool:
        """Take the buttons off a decision's message. True if it now shows the whole outcome."""
        if not self._traits.edits or shown_in.address != self._address:
            return False
        pages = layout.settled(shown_in.say, outcome, self._traits, self._words)
        edit = partial(self._channel.edit, shown_in.address, shown_in.message)
        try:
            await self._with_retries(lambda: with_fallbacks(edit, pages[0]), follow=False)
        except (Refused, Moved):
            return False
        return len(pages) == 1

    async def _post(self, parts: list[Page | Document], say: Say | None = None) -> None:
        start = self.outbound.parts_sent
        if start >= len(parts):
            await self._context.transact(self._finish)
        for number, part in enumerate(parts[start:], start + 1):
            message = await self._with_retries(partial(self._transmit, part, number))
            await self._context.transact(
                partial(self._record_sent, message, number, number == len(parts), say)
            )

    async def _transmit(self, part: Page | Document, number: int) -> str:
        def key(form: str) -> str:
            return f"{self.outbound.id}{form}{number}"

        async def send(page: Page) -> str:
            try:
                form = ("p" if page.plain else "s") + "m" * page.masked
                return await self._channel.send(self._address, page, key(form))
            except ContentRefused as refusal:
                self._filtered = refusal
                raise

        if isinstance(part, Document):
            return await self._channel.send_file(self._address, part.name, part.data, key("f"), part.original)
        return await with_fallbacks(send, part)

    def _record_sent(self, message: str, number: int, last: bool, say: Say | None, tx: Tx) -> None:
        outbound = self.outbound
        record = SentMessage(chat=outbound.chat, edict=outbound.edict, buttons=say.buttons if say else [])
        if say and outbound.edict is None:
            record.prose = cut("\n".join(s.text for s in say.text if s.kind == "markdown"), PROSE_CHARS)
        sent.remember(tx, self._address, message, record)
        if not last or isinstance(outbound.body, Settle):
            outbox.advance(tx, outbound, number)
        elif self._finish(tx) and say:
            self._keep_for_edits(tx, say, message)

    def _keep_for_edits(self, tx: Tx, say: Say, message: str) -> None:
        chat = self.outbound.chat
        if say.receipt is not None and self._traits.edits:
            shown = ProgressMessage(address=self._address, message=message, text=flatten(say.text))
            sent.remember_progress(tx, chat, say.receipt, shown)
            outbox.post(tx, chat, Progress(), say.receipt)
        if say.decision is not None:
            place = sent.place(chat, say.decision)
            earlier = (tx.get(sent.ASKED, place) or DecisionMessages()).messages
            shown_in = DecisionMessage(address=self._address, message=message, say=say)
            tx.put(sent.ASKED, place, DecisionMessages(messages=[*earlier, shown_in]))

    def _finish(self, tx: Tx) -> bool:
        """Remove a text or a file from the outbox. False if that has been done."""
        if isinstance(self.outbound.body, Settle) or not outbox.remove(tx, self.outbound):
            return False
        if self._filtered:
            undelivered.keep(self._context, self.outbound, self._filtered, "gateway.sending_masked", tx)
        return True

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]], follow: bool = True) -> T:
        waits, self._calling_since = pauses(LONGEST_PAUSE_S), time.monotonic()
        try:
            while True:
                try:
                    return await attempt()
                except Moved as moved:
                    await self._follow(moved.to)
                    if not follow:
                        raise
                except Unavailable as error:
                    left = self._patience_s - self.waited_s
                    if isinstance(error, Unanswered) or left <= (error.retry_after or 0):
                        raise
                    await asyncio.sleep(error.retry_after or min(next(waits), left))
        finally:
            self._calling_since = None

    async def _follow(self, new: str) -> None:
        await self._context.transact(lambda tx: sent.move(tx, self._context.name, self._address.id, new))
        self._address = self._address.model_copy(update={"id": new})
