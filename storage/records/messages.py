"""Stored types of the gateway: inbox and outbox entries, dead letters, and messages already sent."""

import time
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from config.text import clean
from storage.records.base import Record, Stored
from storage.records.chat import Button, ChannelName, Chat, Say, Send, Settle

# JSON can carry half of a surrogate pair, which could not be stored.
Typed = Annotated[str, BeforeValidator(clean)]


class VoiceNote(Record):
    seconds: float | None = None
    transcript: Typed = ""
    """The platform's own, where it makes one."""


class Attachment(Record):
    ref: str
    """Whatever the channel's `download` needs to fetch it."""
    name: Typed
    """As the sender gave it. The gateway makes it safe."""
    size: int | None = None
    text: Typed | None = None
    """Its content, where that came with the message and needs no download."""
    voice: VoiceNote | None = None
    """Set if it was recorded in the app, and so is the message itself."""


class Inbound(Stored):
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
    replied_text: Typed = ""
    """That message's words, where the platform gives them."""
    selection: Typed = ""
    """The part of them that the sender quoted."""
    album: str | None = None
    """Messages with the same album are one request."""
    runs_on: str | None = None
    """Set when the app may have cut a long text here: what joins it to the sender's next piece."""
    at: float = Field(default_factory=time.time)
    place: int = 0
    """Set by the inbox."""


class Delay(Record):
    """An outbound message has failed, in a way that may pass."""

    since: float
    told: bool = False
    """A notice of the delay has been posted."""
    unanswered: int = 0
    """How many tries at its next part got no answer, and so may have arrived."""


class Outbound(Record):
    id: str
    chat: Chat
    body: Say | Send | Settle
    edict: int | None = None
    parts_sent: int = 0
    delay: Delay | None = None
    notice: bool = False
    """It tells of another message's failure, so its own failure is not told."""
    about: list[str] = []
    """For a notice of delay, the ids of the late messages. It is not sent once they have all left."""


class Audience(Stored):
    """The chats in which an open decision has been asked."""

    chats: list[Chat] = []


class DeadLetter(Record):
    """A message that could not be delivered, or an update that could not be handled."""

    at: float
    channel: ChannelName
    reason: str
    outbound: Outbound | None = Field(default=None, alias="letter")
    """None for something that came in."""
    received: str = ""
    number: int | None = None
    """What /resend calls it."""


class ChannelHealth(Stored):
    channel: ChannelName
    ok: bool
    since: float
    fault: str = ""
    """The latest fault. It stays after the channel has recovered."""
    fault_at: float | None = None


class SentMessage(Stored):
    """What a reply to a message refers to."""

    chat: Chat
    edict: int | None = None
    buttons: list[Button] = []
    prose: str = ""
    """What a model wrote in it, outside any edict. Feishu does not give a card's words back."""


class DecisionMessage(Record):
    address: Chat
    message: str
    say: Say


class DecisionMessages(Stored):
    """The messages of one chat that show an open decision."""

    messages: list[DecisionMessage] = Field(default=[], alias="askings")


class ProgressMessage(Stored):
    """An edict's progress message."""

    address: Chat
    message: str
    text: str


class RateWindow(Stored):
    """One person's messages since `start`."""

    start: float
    count: int = 0
