"""Keeps one channel connected, and implements the `Port` through which it hands over what it receives."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from functools import partial

from bot import pairing
from bot.channels.protocol import Activity, BadCredentials, ChannelError, Unavailable
from bot.commands.dispatch import parse
from bot.commands.registry import menu
from bot.gateway.context import GatewayContext, PerChatTasks, pauses
from bot.gateway.delivery import Delivery
from bot.gateway.intake import Intake
from bot.gateway.progress import ProgressUpdater
from bot.gateway.routing import emperors_chat
from config.text import shorten
from config.words import Text, Words, words_for
from storage import dockets, inbox, outbox, people, sent
from storage.records.chat import Chat, Say
from storage.records.messages import Inbound
from storage.records.tasks import ChatTask
from storage.store import Store, Tx

log = logging.getLogger(__name__)

LONGEST_PAUSE_S = 10
STEADY_S = 1
FLUSH_S = 1
ROUTING_S = 0.01
TYPING_AFTER_S = 0.1
RECEIVED_KEPT = 10_000
CLOSED_WATCHED = 10


class Gateway:
    def __init__(self, context: GatewayContext) -> None:
        self._context = context
        self._intake = Intake(context, self._routed)
        self._delivery = Delivery(context, self.deliver).tasks
        self._progress = ProgressUpdater(context, self._delivery).tasks
        self._typing = PerChatTasks(context, self._type)
        self._causes: dict[Chat, str] = {}
        self._health: str | None = "starting"
        self.words = words_for(context.settings.language)
        self._language_changed = asyncio.Event()

    async def run(self) -> None:
        """Until cancelled or the channel's input ends. Raises `BadCredentials`."""
        context = self._context
        try:
            self._follow_language(await context.read(context.words))
            for inbound in await context.read(lambda store: inbox.waiting(store, context.name)):
                self._intake.enqueue(inbound)
            self.deliver(None)
            await self._stay_connected()
        finally:
            # A send that is cut off would be repeated after the restart.
            if sending := list(self._delivery.running.values()):
                await asyncio.wait(sending, timeout=FLUSH_S)
            await context.stop()

    def deliver(self, chat: Chat | None) -> None:
        """Deliver what waits for the chat, or for every chat."""
        if chat is None:
            self._context.spawn(self._deliver_all())
        else:
            self._delivery.wake(chat)
            self._progress.wake(chat)

    async def new_words(self, old: Words | None) -> Words:
        while self.words is old:
            self._language_changed.clear()
            await self._language_changed.wait()
        return self.words

    def menu(self) -> list[tuple[str, str]]:
        return menu(self.words, "emperor")

    async def accept(self, inbound: Inbound) -> bool:
        context = self._context

        def store(tx: Tx) -> tuple[Inbound | None, bool]:
            person = people.identify(tx, context.settings, context.name, inbound.sender, "", inbound.aliases)
            return inbox.add(tx, inbound), person is not None

        async def keep() -> bool:
            waiting, known = await context.transact(store)
            if waiting:
                self._intake.enqueue(waiting)
                # The channel's next call would otherwise compete with the routing for the interpreter.
                await asyncio.wait([self._intake.tasks.running[waiting.chat]], timeout=ROUTING_S)
            return known

        # A channel that stops waiting must not leave the inbound message stored and forgotten.
        return await asyncio.shield(context.spawn(keep()))

    async def add_dead_letter(self, received: str, reason: str) -> None:
        context = self._context
        reason, received = context.describe(reason), shorten(context.describe(received), RECEIVED_KEPT)
        log.warning("An update was set aside: %s", reason)
        await context.transact(lambda tx: context.add_dead_letter(tx, reason, received=received))

    async def moved(self, old: str, new: str) -> None:
        await self._context.transact(lambda tx: sent.move(tx, self._context.name, old, new))

    async def connected(self) -> None:
        await self._note_health(None)

    async def activity(self, chat: Chat) -> Activity:
        def look(store: Store) -> Activity:
            # In the order in which work travels, so that none slips between two reads.
            received = bool(inbox.waiting(store, chat.channel))
            read = [dockets.desk(store, chat), *dockets.open_edicts(store)]
            # A closed edict may still be merging, or gathering its files.
            read += store.many(dockets.EDICTS, dockets.closed_ids(store, CLOSED_WATCHED))
            ours = [docket for docket in read if docket.chat == chat]
            working = any(docket.runs(step) for docket in ours for step in docket.steps.values())
            decisions = [each.id for each in dockets.open_decisions(store) if each.chat == chat]
            return Activity(received or working or not outbox.is_empty(store, chat), decisions)

        return await self._context.read(look)

    async def tell_emperor(self, text: Text) -> None:
        def tell(tx: Tx) -> None:
            if chat := emperors_chat(tx, self._context.name):
                outbox.post(tx, chat, Say(text=text))

        await self._context.transact(tell)

    async def _stay_connected(self) -> None:
        waits = pauses(LONGEST_PAUSE_S)
        while True:
            began = time.monotonic()
            try:
                return await self._context.channel.listen(self)
            except BadCredentials:
                raise
            except Exception as error:
                if not isinstance(error, ChannelError):
                    log.exception("The %s channel failed", self._context.name)
                steady = self._health is None and time.monotonic() - began > STEADY_S
                if steady:
                    waits = pauses(LONGEST_PAUSE_S)
                await self._note_health(self._context.describe(error))
                pause = 0 if steady else next(waits)
                await asyncio.sleep(max(pause, (isinstance(error, Unavailable) and error.retry_after) or 0))

    async def _note_health(self, fault: str | None) -> None:
        if fault != self._health:
            self._health, self._context.online = fault, fault is None
            log.log(
                logging.WARNING if fault else logging.INFO, "%s: %s", self._context.name, fault or "connected"
            )
            await self._context.transact(lambda tx: outbox.note_health(tx, self._context.name, fault))

    async def _deliver_all(self) -> None:
        for chat in await self._context.read(lambda store: outbox.chats(store, self._context.name)):
            self.deliver(chat)

    def _routed(self, inbound: Inbound, chat: Chat, words: Words) -> None:
        self._follow_language(words)
        invocation = parse(inbound.text)
        if invocation and invocation.name == "pair":
            self._context.spawn(self._context.read(partial(pairing.renew, settings=self._context.settings)))
        elif self._context.channel.traits.typing_s:
            self._causes[chat] = inbound.id
            self._typing.wake(chat)

    def _follow_language(self, words: Words) -> None:
        if words is not self.words:
            self.words = words
            self._language_changed.set()

    async def _type(self, chat: Chat) -> None:
        def thinking(store: Store) -> Chat | None:
            desk = dockets.desk(store, chat)
            due = (d for d in desk.steps.values() if desk.runs(d) and d.not_before <= time.time())
            return sent.address(store, chat) if any(isinstance(d.task, ChatTask) for d in due) else None

        channel = self._context.channel
        # An answer that comes at once needs no sign, and should not queue behind one.
        await asyncio.sleep(TYPING_AFTER_S)
        cause = self._causes.pop(chat, "")
        while cause and (address := await self._context.read(thinking)):
            with suppress(ChannelError):
                await channel.typing(address, cause)
            if channel.traits.typing_s in (None, math.inf):
                return
            await asyncio.sleep(channel.traits.typing_s or 0)
