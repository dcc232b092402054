"""Sends the outbox through the channel, with retries: in order within a chat, chats in parallel."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from bot.channels.protocol import BadCredentials, Moved, Page, Refused, Unavailable
from bot.gateway import layout
from bot.gateway.context import GatewayContext, pauses, plain_if_refused
from bot.gateway.layout import Document
from config.text import safe_name
from config.words import Text, Words
from storage import blobs, outbox, sent
from storage.records.chat import Chat, File, Say, Send, Settle
from storage.records.messages import DecisionMessage, DecisionMessages, Outbound, SentMessage
from storage.store import Store, StoreError, Tx

log = logging.getLogger(__name__)

LONGEST_PAUSE_S = 10

T = TypeVar("T")


async def drain(context: GatewayContext, chat: Chat) -> None:
    def look(store: Store) -> "OutboundSender | None":
        outbound = outbox.first(store, chat)
        if outbound is None:
            return None
        return OutboundSender(context, outbound, sent.address(store, chat), context.words(store))

    while sender := await context.read(look):
        await sender.deliver()


class OutboundSender:
    """Sends one outbound message, which may take several pages or files."""

    def __init__(self, context: GatewayContext, outbound: Outbound, address: Chat, words: Words) -> None:
        self._context, self._outbound, self._address, self._words = context, outbound, address, words
        self._channel, self._traits = context.channel, context.channel.traits

    async def deliver(self) -> None:
        """Returns when the message has left the outbox: it was sent, or became a dead letter."""
        try:
            match self._outbound.body:
                case Say() as say:
                    await self._say(say)
                case Send(file=file):
                    await self._send(file)
                case Settle() as settle:
                    await self._settle(settle)
        except Exception as error:
            reason = self._context.describe(error)
            log.warning("A message was set aside: %s", reason, exc_info=not isinstance(error, Refused))

            def give_up(tx: Tx) -> None:
                outbox.remove(tx, self._outbound)
                self._context.add_dead_letter(tx, reason, self._outbound)

            await self._context.transact(give_up)

    async def _say(self, say: Say) -> None:
        # Long Markdown can take seconds, in which other chats' updates must still be acknowledged.
        await self._post(await asyncio.to_thread(layout.parts, say, self._traits, self._words), say)

    async def _tell(self, text: Text) -> None:
        await self._say(Say(text=text))

    async def _send(self, file: File) -> None:
        limit = self._traits.file_limit
        if file.size == 0:
            await self._tell(self._words("gateway.sending_empty", name=file.name))
        elif file.size > limit:
            sizes = {"size": file.size / 10**6, "limit": limit / 10**6}
            await self._tell(self._words("gateway.sending_too_large", name=file.name, **sizes))
        else:
            try:
                data = await self._context.read(lambda store: blobs.get(store, file.blob))
                await self._post([Document(safe_name(file.name), data)])
            except (Refused, StoreError) as error:
                reason = self._context.describe(error)
                await self._tell(self._words("gateway.sending_failed", name=file.name, reason=reason))

    async def _settle(self, settle: Settle) -> None:
        place = sent.place(self._outbound.chat, settle.decision)
        messages = (
            await self._context.read(lambda store: store.get(sent.ASKED, place)) or DecisionMessages()
        ).messages
        shown = [await self._show_outcome(shown_in, settle.outcome) for shown_in in messages]
        if settle.typed_in == self._outbound.chat or (messages and not shown[-1]):
            await self._tell(settle.outcome)

        def done(tx: Tx) -> None:
            tx.delete(sent.ASKED, place)
            outbox.remove(tx, self._outbound)

        await self._context.transact(done)

    async def _show_outcome(self, shown_in: DecisionMessage, outcome: Text) -> bool:
        """Take the buttons off a decision's message. True if it now shows the whole outcome."""
        if not self._traits.edits or shown_in.address != self._address:
            return False
        pages = layout.settled(shown_in.say, outcome, self._traits, self._words)
        edit = partial(self._channel.edit, shown_in.address, shown_in.message)
        try:
            await self._with_retries(lambda: plain_if_refused(edit, pages[0]), follow=False)
        except (Refused, Moved):
            return False
        return len(pages) == 1

    async def _post(self, parts: list[Page | Document], say: Say | None = None) -> None:
        start = self._outbound.parts_sent
        if start >= len(parts):
            await self._context.transact(lambda tx: outbox.remove(tx, self._outbound))
        for number, part in enumerate(parts[start:], start + 1):
            message = await self._with_retries(partial(self._transmit, part, number))
            await self._context.transact(
                partial(self._record_sent, message, number, number == len(parts), say)
            )

    async def _transmit(self, part: Page | Document, number: int) -> str:
        def key(form: str) -> str:
            return f"{self._outbound.id}{form}{number}"

        if isinstance(part, Document):
            return await self._channel.send_file(self._address, part.name, part.data, key("f"))
        return await plain_if_refused(
            lambda page: self._channel.send(self._address, page, key("p" if page.plain else "s")), part
        )

    def _record_sent(self, message: str, number: int, last: bool, say: Say | None, tx: Tx) -> None:
        outbound = self._outbound
        record = SentMessage(chat=outbound.chat, edict=outbound.edict, buttons=say.buttons if say else [])
        sent.remember(tx, self._address, message, record)
        if not last:
            outbox.advance(tx, outbound, number)
            return
        outbox.remove(tx, outbound)
        if say and say.decision is not None:
            place = sent.place(outbound.chat, say.decision)
            earlier = (tx.get(sent.ASKED, place) or DecisionMessages()).messages
            shown_in = DecisionMessage(address=self._address, message=message, say=say)
            tx.put(sent.ASKED, place, DecisionMessages(messages=[*earlier, shown_in]))

    async def _with_retries(self, attempt: Callable[[], Awaitable[T]], follow: bool = True) -> T:
        waits = pauses(LONGEST_PAUSE_S)
        while True:
            try:
                return await attempt()
            except Moved as moved:
                await self._follow(moved.to)
                if not follow:
                    raise
            # Bad credentials end the process by way of `listen`; the message waits for the next one.
            except (Unavailable, BadCredentials) as error:
                pause = error.retry_after or next(waits)
                log.info("Sending again in %.1f s: %s", pause, self._context.describe(error))
                await asyncio.sleep(pause)

    async def _follow(self, new: str) -> None:
        await self._context.transact(lambda tx: sent.move(tx, self._context.name, self._address.id, new))
        self._address = self._address.model_copy(update={"id": new})
