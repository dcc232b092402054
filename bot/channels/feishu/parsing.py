"""Parses Feishu's event payloads into `Inbound` messages. No I/O."""

import re
from typing import Any

from pydantic import BaseModel

from bot.channels.protocol import Refused
from bot.channels.wire import loads, strictly
from storage.inbox import QUOTATION
from storage.records.chat import Chat
from storage.records.messages import Attachment, Inbound, VoiceNote

MESSAGE_EVENT = "im.message.receive_v1"
PRESS_EVENT = "card.action.trigger"
QUOTED_TEXT = "words"
"""The type of resource that stands for a message's own text."""


class _User(BaseModel):
    open_id: str = ""


class _Mention(BaseModel):
    key: str
    id: _User
    name: str = ""


class _Message(BaseModel):
    message_id: str
    chat_id: str
    chat_type: str = "p2p"
    message_type: str
    content: str
    mentions: list[_Mention] | None = None
    parent_id: str | None = None
    root_id: str | None = None
    thread_id: str | None = None


def parse(payload: bytes, bot: str) -> Inbound | None:
    """None for an event that is not a person's message or button press. Raises `Malformed`."""
    with strictly():
        envelope = loads(payload)
        kind = envelope["header"]["event_type"]
        if kind == MESSAGE_EVENT:
            return _message(envelope["event"], bot)
        return _press(envelope["header"]["event_id"], envelope["event"]) if kind == PRESS_EVENT else None


def resource(attachment: Attachment) -> tuple[str, str, str]:
    """The message's id, the resource's type and its key."""
    message, kind, key = attachment.ref.split(" ", 2)
    return message, kind, key


def quoted_text(answer: dict[str, Any]) -> str:
    """The text of a message that was asked for by its id."""
    message = answer["data"]["items"][0]
    if message["msg_type"] not in ("text", "post"):
        raise Refused("a reply brings along only text on Feishu.")
    content = loads(message["body"]["content"])
    text = content["text"] if message["msg_type"] == "text" else _post(content, message["message_id"])[0]
    return _named(text, {each["key"]: f"@{each['name']}" for each in message.get("mentions") or ()})


def _press(id: str, event: dict[str, Any]) -> Inbound:
    value, context = event["action"]["value"], event["context"]
    return Inbound(
        id=id,
        kind="press",
        chat=Chat(channel="feishu", id=context["open_chat_id"]),
        sender=event["operator"]["open_id"],
        text=value["command"],
        reply_to=context.get("open_message_id"),
    )


def _message(event: dict[str, Any], bot: str) -> Inbound | None:
    if event["sender"].get("sender_type", "user") != "user":
        return None
    message = _Message.model_validate(event["message"])
    mentions = message.mentions or []
    names = {mention.key: "" if mention.id.open_id == bot else f"@{mention.name}" for mention in mentions}
    # A thread is answered by replying to its first message, so that message's id stands for the thread.
    thread = (message.root_id or message.message_id) if message.thread_id else None
    inbound = Inbound(
        id=message.message_id,
        chat=Chat(channel="feishu", id=message.chat_id, thread=thread),
        sender=event["sender"]["sender_id"]["open_id"],
        private=message.chat_type == "p2p",
        addressed=message.chat_type == "p2p" or "" in names.values(),
        reply_to=message.parent_id or None,
    )
    # In a thread, every message has the first as its parent.
    if message.parent_id and not thread:
        inbound.quoted = [Attachment(ref=f"{message.parent_id} {QUOTED_TEXT} ", name=QUOTATION)]
    match message.message_type:
        case "text":
            inbound.text = _named(loads(message.content)["text"], names)
        case "post":
            text, inbound.attachments = _post(loads(message.content), inbound.id)
            inbound.text = _named(text, names)
        case "image" | "file":
            inbound.attachments = [_attachment(loads(message.content), inbound.id, 1)]
        case "audio":
            inbound.attachments = [_voice(loads(message.content), inbound.id)]
        case _:
            inbound.kind = "unsupported"
    return inbound


def _named(text: str, names: dict[str, str]) -> str:
    """Put names in the place of Feishu's placeholders, and leave the bot's own out."""

    def name(found: re.Match[str]) -> str:
        shown = names.get(found[1], found[1])
        return shown and shown + found[2]

    return re.sub(r"(@_user_\d+)( ?)", name, text)


def _post(content: dict[str, Any], message: str) -> tuple[str, list[Attachment]]:
    post = content
    if "content" not in content and "content_v2" not in content:
        post = next((value for value in content.values() if isinstance(value, dict)), {})
    paragraphs = post.get("content_v2") or post["content"]
    lines = [post["title"]] if post.get("title") else []
    lines += ["".join(map(_node_text, paragraph)) for paragraph in paragraphs]
    nodes = [node for paragraph in post.get("content") or paragraphs for node in paragraph]
    files = [node for node in nodes if node["tag"] in ("img", "media", "file")] + (content.get("files") or [])
    attachments = [_attachment(file, message, number) for number, file in enumerate(files, 1)]
    return "\n".join(lines).strip("\n"), attachments


def _node_text(node: dict[str, Any]) -> str:
    text: str = node.get("text") or ""
    match node["tag"]:
        case "a" if node.get("href") and node["href"] != text:
            return f"[{text}]({node['href']})"
        case "at" if node["user_id"].startswith("@_user_"):
            return str(node["user_id"])
        case "at":
            return f"@{node.get('user_name') or node['user_id']}"
        case "code_block":
            body = text.removesuffix("\n")
            return f"```{(node.get('language') or '').lower()}\n{body}\n```"
        case "emotion":
            return f":{node['emoji_type']}:"
        case "hr":
            return "---"
    return text


def _voice(content: dict[str, Any], message: str) -> Attachment:
    seconds = float(content.get("duration") or 0) / 1000
    note = VoiceNote(seconds=seconds or None, transcript=(content.get("speech_to_text") or "").strip())
    return Attachment(ref=f"{message} file {content['file_key']}", name="voice.ogg", voice=note)


def _attachment(node: dict[str, Any], message: str, number: int) -> Attachment:
    # A video has an image key too, for its cover.
    if key := node.get("file_key"):
        return Attachment(ref=f"{message} file {key}", name=node.get("file_name") or f"file-{number}")
    return Attachment(ref=f"{message} image {node['image_key']}", name=f"image-{number}.png")
