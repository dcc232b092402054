"""Parses Telegram's updates into `Inbound` messages. No I/O."""

import re
from dataclasses import dataclass

from bot.channels.segments import utf16_length
from bot.channels.telegram import rich
from bot.channels.wire import Json, Malformed, strictly
from config.text import clean
from storage.inbox import quotation
from storage.records.chat import Chat
from storage.records.messages import Attachment, Inbound, VoiceNote

UPDATE_KINDS = ["message", "edited_message", "callback_query"]
TEXT_UNITS = 4096
# The apps cut a long paste at a line or a word somewhere short of the limit.
PROBABLY_CUT_UNITS = 3500
SERVICE_FIELD = re.compile(
    r"pinned_|new_chat_|left_chat_|delete_chat_|chat_background|write_access|message_auto_delete"
    r"|(general_)?forum_topic_|video_chat_|\w+_chat_created"
)


@dataclass(frozen=True)
class Identity:
    id: int
    username: str


@dataclass(frozen=True)
class ChatMigration:
    old: str
    new: str


def parse(update: Json, me: Identity) -> Inbound | ChatMigration | None:
    """None for what needs no action, such as a service message or another bot's command."""
    with strictly():
        match update:
            case {"callback_query": query}:
                return _press(query, me)
            case {"message": {"migrate_to_chat_id": new, "chat": {"id": old}}}:
                return ChatMigration(str(old), str(new))
            case {"message": {"migrate_from_chat_id": old, "chat": {"id": new}}}:
                return ChatMigration(str(old), str(new))
            case {"message": message}:
                return _message(message, me)
            case {"edited_message": message}:
                edited = _message(message, me)
                if edited is None or not edited.text:
                    return None
                changes = {"id": f"{edited.id}:edit", "kind": "edit", "attachments": []}
                return edited.model_copy(update=changes | {"album": None, "runs_on": None})
    raise Malformed("unknown kind of update")


def _press(query: Json, me: Identity) -> Inbound:
    return Inbound(
        id=f"{me.id}:press:{query['id']}",
        kind="press",
        chat=_chat(query["message"]),
        sender=str(int(query["from"]["id"])),
        name=_name(query["from"]),
        text=query["data"],
        private=query["message"]["chat"].get("type") == "private",
    )


def _message(message: Json, me: Identity) -> Inbound | None:
    if any(SERVICE_FIELD.match(field) for field in message):
        return None
    typed, text = _typed(message), _with_links(message)
    mention = rf"@{re.escape(me.username)}(?![A-Za-z0-9_])"
    mentioned = re.search(rf"(?<![A-Za-z0-9_.]){mention}", text, re.IGNORECASE) is not None
    if command := re.match(r"(\s*[/／]\w+)@([A-Za-z0-9_]+)", text):
        if command[2].lower() != me.username.lower():
            return None
        text, mentioned = command[1] + text[command.end() :], True
    text = re.sub(rf"^\s*{mention}[\s,:，：]*|\s{mention}\s*$", "", text, flags=re.IGNORECASE) or text
    replied = message.get("reply_to_message") or {}
    # In a topic, every message that answers no other is marked as a reply to the topic's creation.
    if "forum_topic_created" in replied:
        replied = {}
    to_us = replied.get("from", {}).get("id") == me.id
    private, attachments = message["chat"].get("type") == "private", _attachments(message) + _voice(message)
    # Whoever posts anonymously, or as a channel, in any group, is `from` one and the same stand-in user.
    sender = message.get("sender_chat") or message["from"]
    units = 0 if _blocks(message) else utf16_length(clean(typed))
    return Inbound(
        id=f"{me.id}:{message['chat']['id']}:{message['message_id']}",
        kind="message" if attachments or "text" in message or _blocks(message) else "unsupported",
        chat=_chat(message),
        sender=str(int(sender["id"])),
        name=_name(sender),
        text=text,
        attachments=attachments,
        private=private,
        forwarded="forward_origin" in message,
        addressed=private or mentioned or to_us,
        reply_to=str(replied["message_id"]) if to_us else None,
        quoted=[] if to_us else quotation(_with_links(replied)) + _attachments(replied),
        replied_text=_with_links(replied) if to_us else "",
        selection=(message.get("quote") or {}).get("text", ""),
        album=message.get("media_group_id"),
        runs_on=None if units < PROBABLY_CUT_UNITS else "" if units >= TEXT_UNITS - 1 else "\n",
    )


def _chat(message: Json) -> Chat:
    # A chain of replies has a thread id too, but sending to it fails.
    thread = str(int(message["message_thread_id"])) if message.get("is_topic_message") else None
    return Chat(channel="telegram", id=str(int(message["chat"]["id"])), thread=thread)


def _name(user: Json) -> str:
    return " ".join(filter(None, map(user.get, ("title", "first_name", "last_name"))))


def _typed(message: Json) -> str:
    return message.get("text") or message.get("caption") or rich.text_of(_blocks(message))


def _blocks(message: Json) -> list[Json]:
    return list((message.get("rich_message") or {}).get("blocks") or [])


def _with_links(message: Json) -> str:
    """Its text, with the addresses written out that are hidden behind words."""
    units = _typed(message).encode("utf-16-le", errors="replace")
    entities = message.get("entities") or message.get("caption_entities") or []
    links = [(each["offset"] + each["length"], each["url"]) for each in entities if "url" in each]
    for end, address in sorted(links, reverse=True):
        units = units[: 2 * end] + f" ({address})".encode("utf-16-le") + units[2 * end :]
    return units.decode("utf-16-le", errors="replace")


def _attachments(message: Json) -> list[Attachment]:
    holders = [message, *rich.walk(_blocks(message))]
    return [file for holder in holders for file in _file_in(holder, message.get("message_id"))]


def _voice(message: Json) -> list[Attachment]:
    if not (file := message.get("voice")):
        return []
    note = VoiceNote(seconds=file.get("duration"))
    return [Attachment(ref=file["file_id"], name="voice.ogg", size=file.get("file_size"), voice=note)]


def _file_in(holder: Json, message: int | None) -> list[Attachment]:
    match holder:
        case {"animation": _}:
            return []
        case {"document": file}:
            name = file.get("file_name") or f"file-{message}"
        case {"photo": sizes}:
            file = max(sizes, key=lambda size: size.get("width", 0))
            name = f"photo-{message}.jpg"
        case _:
            return []
    return [Attachment(ref=file["file_id"], name=name, size=file.get("file_size"))]
