"""Parses the Signal bridge's JSON frames into `Inbound` messages. Only fields in use are required."""

import base64
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, JsonValue
from pydantic.alias_generators import to_camel

from bot.channels.segments import utf16_length
from bot.channels.wire import Malformed, loads, strictly
from storage.inbox import quotation
from storage.records.chat import Chat
from storage.records.messages import Attachment, Inbound, VoiceNote

KEYCAP = re.compile("([1-9])\ufe0f?\u20e3")
PLACEHOLDER = "\ufffc"


class _Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Group(_Wire):
    group_id: str


class _MentionRange(_Wire):
    start: int
    name: str | None = None
    number: str | None = None
    uuid: str | None = None


class _Quote(_Wire):
    id: int
    text: str | None = None
    mentions: list[_MentionRange] | None = None


class _Reaction(_Wire):
    emoji: str
    target_sent_timestamp: int
    target_author_number: str | None = None
    is_remove: bool = False


class _File(_Wire):
    id: str
    content_type: str | None = None
    filename: str | None = None
    size: int | None = None
    is_voice_note: bool | None = None

    @property
    def voice(self) -> bool:
        # Older versions of signal-cli do not say. A recording has no name, and a chosen file has one.
        return self.is_voice_note or (not self.filename and (self.content_type or "").startswith("audio/"))


class _Data(_Wire):
    message: str | None = None
    group_info: _Group | None = None
    mentions: list[_MentionRange] | None = None
    quote: _Quote | None = None
    reaction: _Reaction | None = None
    attachments: list[_File] | None = None
    sticker: JsonValue = None
    contacts: JsonValue = None
    poll_create: JsonValue = None
    payment: JsonValue = None


class _Edit(_Wire):
    data_message: _Data


class _Sent(_Data):
    destination_uuid: str | None = None
    destination_number: str | None = None
    edit_message: _Edit | None = None


class _Sync(_Wire):
    sent_message: _Sent | None = None


class _Envelope(_Wire):
    timestamp: int
    source_uuid: str | None = None
    source_number: str | None = None
    source_name: str | None = None
    data_message: _Data | None = None
    edit_message: _Edit | None = None
    sync_message: _Sync | None = None


class _Frame(_Wire):
    envelope: _Envelope
    account: str | None = None


@dataclass(frozen=True)
class ParsedFrame:
    inbound: Inbound
    timestamp: int
    note_to_self: bool
    """The account wrote it: either its owner, on another device, or the bot."""


def canonical(id: str) -> str:
    """A UUID in lower case, or a number as `+` and digits, however it was typed."""
    if re.fullmatch(r"\+?[\d ().-]{5,24}", id):
        return "+" + re.sub(r"\D", "", id)
    return id.lower()


@strictly()
def parse(raw: str | bytes, account: str, listed: Sequence[str] = ()) -> ParsedFrame | None:
    """None for a frame that is not a message to the bot. Raises `Malformed`.

    `listed` are the people in the settings, as they are spelt there.
    """
    frame = _Frame.model_validate(loads(raw))
    envelope = frame.envelope
    content = _content(envelope, account)
    if content is None or frame.account not in (None, account):
        return None
    data, edited = content
    sender = envelope.source_uuid or envelope.source_number
    if not sender:
        raise Malformed("malformed update (no sender)")
    aliases = [envelope.source_number] if envelope.source_number else []
    inbound = Inbound(
        id=f"{sender}:{envelope.timestamp}",
        chat=Chat(channel="signal", id=_address(data.group_info) if data.group_info else sender),
        sender=sender,
        name=envelope.source_name or "",
        aliases=aliases + [id for id in listed if canonical(id) in (sender, *aliases)],
        private=not data.group_info,
        # The account may be the owner's own, and the strangers their friends. Note to Self is nobody else's.
        discreet=envelope.sync_message is None,
        addressed=not data.group_info or any(_is_us(mention, account) for mention in data.mentions or ()),
    )
    if not (_press(inbound, data.reaction, account) if data.reaction else _say(inbound, data, account)):
        return None
    if edited:
        inbound.kind = "edit"
    return ParsedFrame(inbound, envelope.timestamp, note_to_self=envelope.sync_message is not None)


def _content(envelope: _Envelope, account: str) -> tuple[_Data, bool] | None:
    """What was said, and whether it is an edit."""
    if envelope.sync_message is None:
        if envelope.source_number == account:
            return None
        if envelope.edit_message:
            return envelope.edit_message.data_message, True
        return (envelope.data_message, False) if envelope.data_message else None
    # On a linked device, everything that the owner writes to anyone comes this way.
    sent = envelope.sync_message.sent_message
    if sent is None or sent.group_info:
        return None
    to_own_uuid = sent.destination_uuid is not None and sent.destination_uuid == envelope.source_uuid
    if not to_own_uuid and sent.destination_number != account:
        return None
    return (sent.edit_message.data_message, True) if sent.edit_message else (sent, False)


def _address(group: _Group) -> str:
    return "group." + base64.b64encode(group.group_id.encode()).decode()


def _is_us(mention: _MentionRange, account: str) -> bool:
    return mention.number == account


def _press(inbound: Inbound, reaction: _Reaction, account: str) -> bool:
    # Only a numeral counts: a thumb is given too lightly to approve anything.
    number = KEYCAP.fullmatch(reaction.emoji)
    if not number or reaction.is_remove or reaction.target_author_number not in (None, account):
        return False
    inbound.kind, inbound.text, inbound.reply_to = "press", number[1], str(reaction.target_sent_timestamp)
    return True


def _say(inbound: Inbound, data: _Data, account: str) -> bool:
    files = data.attachments or []
    inbound.text = _named(data.message or "", data.mentions or [], account)
    inbound.attachments = [_attachment(file, number) for number, file in enumerate(files, 1)]
    if quote := data.quote:
        inbound.reply_to = str(quote.id)
        inbound.replied_text = _named(quote.text or "", quote.mentions or [], account)
        inbound.quoted = quotation(inbound.replied_text)
    if inbound.text or inbound.attachments or data.mentions:
        return True
    inbound.kind = "unsupported"
    # What is left is housekeeping, such as a new group name or a change of the disappearing timer.
    return bool(data.sticker or data.contacts or data.poll_create or data.payment)


def _named(text: str, mentions: list[_MentionRange], account: str) -> str:
    """Put names in the place of the placeholders, and leave the bot's own out."""
    by_offset = {mention.start: mention for mention in mentions}

    def name(found: re.Match[str]) -> str:
        mention = by_offset.get(utf16_length(text[: found.start()]))
        if mention is None:
            return found[0]
        shown = mention.name or mention.number or mention.uuid
        return "" if _is_us(mention, account) else f"@{shown}{found[1]}"

    return re.sub(f"{PLACEHOLDER}( ?)", name, text) if mentions else text


def _attachment(file: _File, number: int) -> Attachment:
    kind = file.content_type or ""
    suffix = ".txt" if kind == "text/x-signal-plain" else mimetypes.guess_extension(kind) or ""
    name = file.filename or f"attachment-{number}{suffix}"
    return Attachment(ref=file.id, name=name, size=file.size, voice=VoiceNote() if file.voice else None)
