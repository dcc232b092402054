"""Processes the inbox, in order within a chat: joins split messages, fetches their files, and routes them."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from bot.commands.dispatch import parse
from bot.gateway import access, attachments
from bot.gateway.attachments import Fetched
from bot.gateway.context import GatewayContext, PerChatTasks
from bot.gateway.routing import Router, read_ahead
from config.words import Words
from pipeline.rules.triage import means_stop
from storage import inbox, outbox, people, sent
from storage.records.chat import Chat, Say
from storage.records.messages import Inbound
from storage.store import Tx

log = logging.getLogger(__name__)

NEXT_PIECE_S = 1.0
RECORD_LAG_S = 0.2
ORDERS = ("edict", "direct")
"""The commands that may refer to a file sent just before them, and so wait for it."""


@dataclass
class ChatInbox:
    """A copy of one chat's part of the inbox."""

    waiting: list[Inbound] = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def change(self, timeout_s: float | None = None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.changed.wait(), timeout_s)
        self.changed.clear()


class Intake:
    def __init__(self, context: GatewayContext, on_routed: Callable[[Inbound, Chat, Words], None]) -> None:
        """`on_routed` is told the message's chat, and the language in force after it."""
        self._context, self._on_routed = context, on_routed
        self._inboxes: defaultdict[Chat, ChatInbox] = defaultdict(ChatInbox)
        self.tasks = PerChatTasks(context, self._work)

    def enqueue(self, inbound: Inbound) -> None:
        pending = self._inboxes[inbound.chat]
        if all(inbound.id != other.id for other in pending.waiting):
            pending.waiting.append(inbound)
            pending.changed.set()
            self.tasks.wake(inbound.chat)

    async def _work(self, chat: Chat) -> None:
        pending = self._inboxes[chat]
        while pending.waiting:
            await self._handle(pending, await _pieces(pending))
        del self._inboxes[chat]

    async def _handle(self, pending: ChatInbox, pieces: list[Inbound]) -> None:
        inbound = _joined(pieces)
        try:
            if not await self._replies_to_bot(inbound) and _includes_quoted(inbound):
                inbound = inbound.model_copy(update={"attachments": inbound.attachments + inbound.quoted})
            fetched = await self._fetch(pending, pieces, inbound) if inbound.attachments else Fetched()
            await self._route(pieces, inbound, fetched)
        except Exception as error:
            log.exception("A message could not be handled, and was set aside")
            reason = self._context.describe(error)
            await self._context.transact(lambda tx: self._give_up(tx, pieces, inbound, reason))
        for piece in pieces:
            pending.waiting.remove(piece)

    async def _replies_to_bot(self, inbound: Inbound) -> bool:
        if inbound.reply_to is None:
            return False
        recall = partial(sent.recall, address=inbound.chat, message=inbound.reply_to)
        if await self._context.read(recall):
            return True
        # A quick reply can outrun the record of the message that it answers.
        await asyncio.sleep(RECORD_LAG_S)
        return await self._context.read(recall) is not None

    async def _fetch(self, pending: ChatInbox, pieces: list[Inbound], inbound: Inbound) -> Fetched:
        """Commands overtake the download; other messages keep their place behind it."""
        context = self._context
        words = await context.read(context.words)
        if not await context.read(lambda store: access.may_fetch(store, context.settings, inbound, words)):
            return Fetched()
        download = context.spawn(attachments.fetch(context, inbound.attachments, words))
        download.add_done_callback(lambda _: pending.changed.set())
        while not download.done():
            urgent = next((each for each in pending.waiting if each not in pieces and _overtakes(each)), None)
            await (self._handle(pending, [urgent]) if urgent else pending.change())
        return download.result()

    async def _route(self, pieces: list[Inbound], inbound: Inbound, fetched: Fetched) -> None:
        context = self._context

        def route(tx: Tx) -> tuple[Chat, Words] | None:
            read_ahead(tx, inbound)
            if not _take(tx, pieces):
                return None
            meaning = access.read(tx, context.settings, inbound)
            router = Router(tx, context.settings, context.channel.traits, context.words(tx), inbound, meaning)
            router.route(fetched)
            return (meaning.chat, context.words(tx)) if meaning.for_us else None

        if routed := await context.transact(route):
            self._on_routed(inbound, *routed)

    def _give_up(self, tx: Tx, pieces: list[Inbound], inbound: Inbound, reason: str) -> None:
        if _take(tx, pieces):
            self._context.add_dead_letter(tx, reason, received=inbound.model_dump_json())
            settings, channel = self._context.settings, self._context.name
            known = people.identify(tx, settings, channel, inbound.sender, aliases=inbound.aliases)
            if inbound.addressed and (known or not inbound.discreet):
                apology = self._context.words(tx)("gateway.failed")
                outbox.post(tx, sent.origin(tx, inbound.chat), Say(text=apology))


async def _pieces(pending: ChatInbox) -> list[Inbound]:
    """The first message, with the rest of its album or long text. Nothing else is kept waiting."""
    pieces = pending.waiting[:1]
    while (last := pieces[-1]).album or last.runs_on is not None:
        following = next((a for a in pending.waiting if a.sender == last.sender and a not in pieces), None)
        if following and _continues(last, following):
            pieces.append(following)
        elif following or not 0 < (left := last.at + NEXT_PIECE_S - time.time()) <= NEXT_PIECE_S:
            break
        else:
            await pending.change(left)
    return pieces


def _continues(last: Inbound, following: Inbound) -> bool:
    if last.album:
        return following.album == last.album
    is_text = following.kind == "message" and not following.attachments and not parse(following.text)
    return is_text and following.at - last.at <= NEXT_PIECE_S


def _joined(pieces: list[Inbound]) -> Inbound:
    first, *rest = pieces
    if not rest:
        return first
    if first.album:
        text = "\n".join(piece.text for piece in pieces if piece.text)
    else:
        text = "".join(piece.text + (piece.runs_on or "") for piece in pieces[:-1]) + pieces[-1].text
    whole = {
        "text": text,
        "kind": "unsupported" if any(piece.kind == "unsupported" for piece in pieces) else "message",
        "attachments": [attachment for piece in pieces for attachment in piece.attachments],
        "addressed": any(piece.addressed for piece in pieces),
    }
    return first.model_copy(update=whole)


def _overtakes(inbound: Inbound) -> bool:
    invocation = parse(inbound.text)
    is_whole = not inbound.attachments and inbound.runs_on is None
    return inbound.kind == "press" or (is_whole and invocation is not None and invocation.name not in ORDERS)


def _includes_quoted(inbound: Inbound) -> bool:
    return inbound.kind == "message" and not _overtakes(inbound) and not means_stop(inbound.text)


def _take(tx: Tx, pieces: list[Inbound]) -> bool:
    taken = [inbox.take(tx, piece) for piece in pieces]
    return any(taken)
