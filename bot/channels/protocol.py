"""What a chat platform must do. The gateway does the rest: access, order, retries, splitting, progress.

`bot.channels.NAME.channel` has `create(settings) -> Channel`, which does no I/O. A channel's methods run on
one event loop, at the same time even for one chat, and must not block it. They fail with one of the
errors below, chosen by remedy; the gateway removes secrets from their text.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from bot.channels.segments import Segment
from config.words import Text, Words
from storage.records.chat import Button, Chat
from storage.records.messages import Attachment, Inbound


class ChannelError(Exception):
    """The message says what happened, in words fit for `/status` and `doctor`."""

    retry_after: float | None = None


class BadCredentials(ChannelError):
    """Only a change of settings can help. The message names the setting and the cure."""


class Unavailable(ChannelError):
    """Try again: after `retry_after` seconds if the platform said so, else with growing pauses."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unanswered(Unavailable):
    """A send went out and no answer came, on a platform that would show a repeat of it."""


class Refused(ChannelError):
    """This will never succeed."""


class MarkupRefused(Refused):
    """The styling was refused. The gateway tries once more with a page that is `plain`."""


class ContentRefused(Refused):
    """A content filter refused the words. The gateway tries once more with a page that is `masked`."""


class TooLarge(Refused):
    """The file is over the platform's limit, or over the one given to `download`."""


class Moved(ChannelError):
    """The chat has a new id."""

    def __init__(self, to: str) -> None:
        super().__init__(f"The chat has moved to {to}.")
        self.to = to


@dataclass(frozen=True)
class Traits:
    text_limit: int
    """The most that one page may hold, by `measure`. Leave room for what your markup adds."""
    file_limit: int
    """The largest file that can be sent, in bytes."""
    measure: Callable[[str], int] = len
    """The size of a text. It must be the sum of its characters' sizes."""
    styled_runs: int | None = None
    """The most styles that one page may hold, where the platform has such a limit."""
    caption_limit: int = 0
    """The most text that can share a message with a file, by `measure`."""
    buttons: bool = True
    """Without them the gateway writes the options into the text, and reads a number as a press."""
    buttons_need_setup: bool = False
    """They fail unless the owner has set them up, so the typed form is shown until one has worked."""
    edits: bool = True
    """Without them the receipt shows no progress, and a decision's outcome is a new message."""
    milestones: bool = False
    """In place of edits, the start of the work and of its checking are said. Not where each rings a phone."""
    typing_s: float | None = None
    """How often the typing indicator must be renewed: `math.inf` for once, None where there is none."""


@dataclass(frozen=True)
class Document:
    name: str
    data: bytes
    original: bool = False


@dataclass(frozen=True)
class Page:
    """One message, never blank, and within the channel's `Traits`."""

    segments: Sequence[Segment]
    buttons: Sequence[Button] = field(default_factory=tuple)
    editable: bool = False
    """It will be edited later: progress, or a decision."""
    plain: bool = False
    """Styling has been refused and taken off: use the platform's simplest form."""
    masked: bool = False
    """Its words have been refused, and the addresses and long numbers among them hidden."""
    file: Document | None = None
    """It goes in the same message. The text is then within `caption_limit`."""


@dataclass(frozen=True)
class Activity:
    busy: bool
    """Something is being received, worked on or delivered."""
    decisions: Sequence[int]
    """Those that are open, oldest first."""


class Port(Protocol):
    """The gateway, as a listening channel sees it. From another thread, use `run_coroutine_threadsafe`."""

    @property
    def words(self) -> Words:
        """The bot's words, in the language in force."""

    async def new_words(self, old: Words | None) -> Words:
        """Wait until the language in force is another than that of `old`."""

    def menu(self) -> Sequence[tuple[str, str]]:
        """Each command's name, without the slash, and its description in the language in force."""

    async def accept(self, inbound: Inbound) -> bool:
        """Return once the message is safely stored, waiting out a store that is away: acknowledge only then.

        Repeats are dropped. The result says whether the sender is let in, for a button's toast.
        """

    async def add_dead_letter(self, received: str, reason: str) -> None:
        """Record an update that cannot be understood, and go on."""

    async def moved(self, old: str, new: str) -> None:
        """A chat has a new id. Everything that was open there follows it."""

    async def connected(self) -> None:
        """Say that the connection works. Cheap to repeat."""

    async def activity(self, chat: Chat) -> Activity: ...

    async def tell_emperor(self, text: Text) -> None:
        """Queue a notice for the chat of this channel in which an emperor last spoke, if there is one."""


class Channel(Protocol):
    @property
    def traits(self) -> Traits: ...

    async def check(self) -> str:
        """Try the credentials, for `doctor` and `setup`. Returns a short line, such as the bot's name."""

    async def listen(self, port: Port) -> None:
        """Receive until cancelled. On a lost or silent connection raise `Unavailable`: the gateway shows it
        in health and calls again, at once if `connected` was reached. Returning ends the process."""

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        """Called only for a sender who is let in."""

    async def send(self, chat: Chat, page: Page, key: str) -> str:
        """Returns the message's id. `key` (40 characters at most) is the same when a send is repeated."""

    async def send_file(self, chat: Chat, name: str, data: bytes, key: str, original: bool = False) -> str:
        """`name` has no folder in it, and `data` is neither empty nor over the limit.

        An `original` picture goes in a way that the platform does not compress.
        """

    async def edit(self, chat: Chat, message: str, page: Page) -> None:
        """Replace a message's text and buttons. An edit that changes nothing is no error."""

    async def typing(self, chat: Chat, cause: str) -> None:
        """`cause` is the `Inbound.id` of the message that taizi is thinking about."""

    def pace(self, chat: Chat) -> float:
        """Seconds between two progress updates in this chat, leaving room for other messages."""

    async def close(self) -> None: ...
