"""Stored types for chats: people, their messages and files, the bot's replies, and decisions."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from config.words import Text
from storage.records.base import Record, Stored

ChannelName = Literal["terminal", "telegram", "feishu", "signal"]


class Chat(Record):
    model_config = ConfigDict(frozen=True)

    channel: ChannelName
    id: str
    thread: str | None = None

    @property
    def key(self) -> str:
        return f"{self.channel}:{self.id}:{self.thread or ''}"


class Person(Record):
    """Someone who has been let in, with the role they had when they spoke."""

    channel: ChannelName
    id: str
    name: str = ""
    role: Literal["emperor", "guest"] = "emperor"
    aliases: list[str] = []
    """Other ids by which the settings may name them, such as a phone number."""

    @property
    def key(self) -> str:
        return f"{self.channel}:{self.id}"

    def may_govern(self, owner: "Person | None") -> bool:
        """Emperors see and rule on everything; a guest only on what is their own."""
        return self.role == "emperor" or (owner is not None and owner.key == self.key)


class File(Record):
    name: str
    """A relative path with no `..` in it."""
    blob: str
    size: int


class Recording(Record):
    """A voice note."""

    file: File
    seconds: float | None = None
    transcript: str = ""
    """These two as the platform gave them, if it did."""


class UserMessage(Record):
    """A message from a person who has access, with its text untouched."""

    chat: Chat
    sender: Person
    text: str
    files: list[File] = []
    about: int | None = None
    """The edict whose message this replies to."""
    private: bool = False
    """Whether the sender is alone in the chat with the bot, so that a reply may hold a secret."""
    pressed: bool = False
    """Whether it came from a button, whose message is then in front of the sender."""
    replied_text: str = ""
    """The bot's message that this replies to."""
    selection: str = ""
    """The part of the replied message that the sender quoted."""
    recording: Recording | None = None
    """Set until it has been transcribed."""
    spoken: bool = False
    """Some of the text is a transcript, and may have been misheard."""
    unread_time: bool = False
    """It is a command whose time code could not parse. taizi may read it, but never as an order."""
    parts: list["UserMessage"] = []
    """The messages that were joined to make this one, until taizi has taken them as one request."""
    is_answer: bool = False
    """As such a part, it only answers taizi's question."""


class Exchange(Stored):
    """A message and taizi's answer, kept for recall."""

    id: int = 0
    at: float
    chat: str
    person: str
    """These two are keys."""
    said: str
    answer: str


class Button(Record):
    """Pressing it is the same as typing its command, and is checked the same way."""

    label: str
    command: Annotated[str, Field(pattern=r"^/")]


class Say(Record):
    kind: Literal["say"] = "say"
    text: Text
    buttons: list[Button] = []
    decision: int | None = None
    """Set when this asks a decision: the buttons are its options, in order."""
    receipt: int | None = None
    """Set on the receipt of this edict, which then becomes its progress message."""
    heads_files: bool = False
    """The file that is queued right behind it may go in the same message."""
    details: int | None = None
    """Set by the outbox when the text has `detail` spans: the number by which /details finds them."""


class Send(Record):
    kind: Literal["send"] = "send"
    file: File
    original: bool = False
    """A picture goes as a file, which the platform does not compress."""


class Progress(Record):
    """Bring the edict's progress message up to date."""

    kind: Literal["progress"] = "progress"


class Settle(Record):
    """Show a decision's outcome on its message, and take its buttons away."""

    kind: Literal["settle"] = "settle"
    decision: int
    outcome: Text
    typed_in: Chat | None = None
    """Where the answer was typed. The question may be far up that chat, so the outcome is also said."""


Body = Annotated[Say | Send | Progress | Settle, Field(discriminator="kind")]


class Option(Record):
    action: str
    label: str
    wants_text: bool = False


class Decision(Stored):
    """A question to the emperor, as the chat sees it. Several edicts that met one obstacle share one."""

    id: int
    edict: int | None
    kind: str
    chat: Chat
    owner: Person | None
    """A guest may answer only a decision that they own."""
    text: Text
    options: list[Option]
    asked_at: float
    dockets: list[str]
    outcome: str | None = None
    """None while it is open."""

    @property
    def buttons(self) -> list[Button]:
        return [
            Button(label=option.label, command=f"/decide {self.id} {number}")
            for number, option in enumerate(self.options, 1)
        ]
