"""Works through the inbox: in order within a chat, and each chat on its own."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from bot.commands import parse
from bot.gateway import access, attachments
from bot.gateway.attachments import Fetched
from bot.gateway.routing import Route
from bot.gateway.station import Lanes, Station
from pipeline.rules.triage import means_stop
from storage import inbox, outbox, people, sent
from storage.inbox import Arrival
from storage.records.chat import Chat, Say
from storage.store import Tx

log = logging.getLogger(__name__)

NEXT_PIECE_S = 1.0
RECORD_LAG_S = 0.2
ORDERS = ("edict", "direct")
"""The commands that may refer to a file sent just before them, and so wait for it."""


@dataclass
class Line:
    """A copy of one chat's part of the inbox."""

    waiting: list[Arrival] = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def change(self, timeout_s: float | None = None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.changed.wait(), timeout_s)
        self.changed.clear()


class Intake:
    def __init__(self, station: Station, on_routed: Callable[[Arrival, Chat], None]) -> None:
        self._station, self._on_routed = station, on_routed
        self._lines: defaultdict[Chat, Line] = defaultdict(Line)
        self.lanes = Lanes(station, self._work)

    def enqueue(self, arrival: Arrival) -> None:
        line = self._lines[arrival.chat]
        if all(arrival.id != other.id for other in line.waiting):
            line.waiting.append(arrival)
            line.changed.set()
            self.lanes.wake(arrival.chat)

    async def _work(self, chat: Chat) -> None:
        line = self._lines[chat]
        while line.waiting:
            await self._handle(line, await _pieces(line))
        del self._lines[chat]

    async def _handle(self, line: Line, pieces: list[Arrival]) -> None:
        arrival = _joined(pieces)
        try:
            if not await self._answers_the_bot(arrival) and _takes_material(arrival):
                arrival = arrival.model_copy(update={"attachments": arrival.attachments + arrival.quoted})
            fetched = await self._fetch(line, pieces, arrival) if arrival.attachments else Fetched()
            await self._route(pieces, arrival, fetched)
        except Exception as error:
            log.exception("A message could not be handled, and was set aside")
            reason = self._station.describe(error)
            await self._station.transact(lambda tx: self._give_up(tx, pieces, arrival, reason))
        for piece in pieces:
            line.waiting.remove(piece)

    async def _answers_the_bot(self, arrival: Arrival) -> bool:
        if arrival.reply_to is None:
            return False
        recall = partial(sent.recall, address=arrival.chat, message=arrival.reply_to)
        if await self._station.read(recall):
            return True
        # A quick reply can outrun the record of the message that it answers.
        await asyncio.sleep(RECORD_LAG_S)
        return await self._station.read(recall) is not None

    async def _fetch(self, line: Line, pieces: list[Arrival], arrival: Arrival) -> Fetched:
        """Commands overtake the download; other messages keep their place behind it."""
        station = self._station
        words = await station.read(station.words)
        if not await station.read(lambda store: access.may_fetch(store, station.settings, arrival, words)):
            return Fetched()
        download = station.spawn(attachments.fetch(station, arrival.attachments, words))
        download.add_done_callback(lambda _: line.changed.set())
        while not download.done():
            urgent = next((each for each in line.waiting if each not in pieces and _overtakes(each)), None)
            await (self._handle(line, [urgent]) if urgent else line.change())
        return download.result()

    async def _route(self, pieces: list[Arrival], arrival: Arrival, fetched: Fetched) -> None:
        station = self._station

        def route(tx: Tx) -> Chat | None:
            if not _take(tx, pieces):
                return None
            reading = access.read(tx, station.settings, arrival)
            Route(tx, station.settings, station.channel.traits, station.words(tx), arrival, reading).follow(
                fetched
            )
            return reading.chat if reading.for_us else None

        if chat := await station.transact(route):
            self._on_routed(arrival, chat)

    def _give_up(self, tx: Tx, pieces: list[Arrival], arrival: Arrival, reason: str) -> None:
        if _take(tx, pieces):
            self._station.set_aside(tx, reason, received=arrival.model_dump_json())
            settings, channel = self._station.settings, self._station.name
            known = people.identify(tx, settings, channel, arrival.sender, aliases=arrival.aliases)
            if arrival.addressed and (known or not arrival.discreet):
                apology = self._station.words(tx)("gateway.failed")
                outbox.post(tx, sent.origin(tx, arrival.chat), Say(text=apology))


async def _pieces(line: Line) -> list[Arrival]:
    """The first arrival, with the rest of its album or long text. Nothing else is kept waiting."""
    pieces = line.waiting[:1]
    while (last := pieces[-1]).album or last.runs_on is not None:
        following = next((a for a in line.waiting if a.sender == last.sender and a not in pieces), None)
        if following and _continues(last, following):
            pieces.append(following)
        elif following or not 0 < (left := last.at + NEXT_PIECE_S - time.time()) <= NEXT_PIECE_S:
            break
        else:
            await line.change(left)
    return pieces


def _continues(last: Arrival, following: Arrival) -> bool:
    if last.album:
        return following.album == last.album
    is_text = following.kind == "message" and not following.attachments and not parse(following.text)
    return is_text and following.at - last.at <= NEXT_PIECE_S


def _joined(pieces: list[Arrival]) -> Arrival:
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


def _overtakes(arrival: Arrival) -> bool:
    invocation = parse(arrival.text)
    is_whole = not arrival.attachments and arrival.runs_on is None
    return arrival.kind == "press" or (is_whole and invocation is not None and invocation.name not in ORDERS)


def _takes_material(arrival: Arrival) -> bool:
    return arrival.kind == "message" and not _overtakes(arrival) and not means_stop(arrival.text)


def _take(tx: Tx, pieces: list[Arrival]) -> bool:
    taken = [inbox.take(tx, piece) for piece in pieces]
    return any(taken)
