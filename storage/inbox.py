"""What has come in from a channel and has not yet had its effect."""

import time
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from storage.records.base import Record, Stored
from storage.records.chat import ChannelName, Chat
from storage.store import Reader, Table, Tx, key

REMEMBERED_S = 30 * 86400
"""How long a repeat of a message is recognised."""
QUOTATION = "quoted-message.txt"

# JSON can carry half of a surrogate pair, which could not be stored.
Typed = Annotated[str, BeforeValidator(lambda text: str.encode(text, errors="replace").decode())]


class Attachment(Record):
    ref: str
    """Whatever the channel's `download` needs to fetch it."""
    name: Typed
    """As the sender gave it. The gateway makes it safe."""
    size: int | None = None
    text: Typed | None = None
    """Its content, where that came with the message and needs no download."""


def quotation(text: str | None) -> list[Attachment]:
    """The words of a message that was replied to. As a file they are material, and never an order."""
    return [Attachment(ref="", name=QUOTATION, text=text)] if text else []


class Arrival(Stored):
    """One thing that a person did, in terms that every channel shares."""

    id: str
    """Unique on the channel, and the same each time the platform delivers it."""
    chat: Chat
    sender: str
    kind: Literal["message", "press", "edit", "unsupported"] = "message"
    """A press has the button's command as its text or, with `reply_to`, the button's number."""
    name: Typed = ""
    aliases: list[str] = []
    """Other ids by which the settings may name the sender, such as a phone number."""
    text: Typed = ""
    """Without the mention of the bot."""
    attachments: list[Attachment] = []
    private: bool = False
    """Nobody but the sender reads this chat."""
    discreet: bool = False
    """A stranger must get no answer at all, unless they pair: the account is also a person's own."""
    forwarded: bool = False
    """Somebody else wrote it, so it is never a command."""
    addressed: bool = True
    """False in a group when the bot was not mentioned. The gateway itself recognises commands, replies to
    the bot's messages and awaited answers."""
    reply_to: str | None = None
    """The id, as `send` returned it, of the message that this answers."""
    quoted: list[Attachment] = []
    """The words and files of the message that this answers. The gateway drops them if that is the bot's."""
    album: str | None = None
    """Arrivals with the same album are one request."""
    runs_on: str | None = None
    """Set when the app may have cut a long text here: what joins it to the sender's next piece."""
    at: float = Field(default_factory=time.time)
    place: int = 0
    """Set by the inbox."""


def add(tx: Tx, arrival: Arrival) -> Arrival | None:
    """Returns the arrival as it waits in the inbox, or None if it has already been handled."""
    channel = arrival.chat.channel
    seen = key("seen", channel, arrival.id)
    if tx.read(seen):
        return tx.get(_table(channel), arrival.id)
    placed = arrival.model_copy(update={"place": tx.next_id(f"inbox-{channel}")})
    tx.set(seen, b"1", REMEMBERED_S)
    tx.put(_table(channel), placed.id, placed)
    return placed


def take(tx: Tx, arrival: Arrival) -> bool:
    """Use the arrival up. False if that has been done, in which case its effect must not be repeated."""
    table = _table(arrival.chat.channel)
    if tx.read(table.key(arrival.id)) is None:
        return False
    tx.delete(table, arrival.id)
    return True


def waiting(reader: Reader, channel: ChannelName) -> list[Arrival]:
    """Oldest first."""
    return sorted(reader.all(_table(channel)), key=lambda arrival: arrival.place)


def _table(channel: ChannelName) -> Table[Arrival]:
    return Table(f"inbox-{channel}", Arrival)
