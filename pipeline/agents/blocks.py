"""The content blocks of a stored conversation: made from briefings, tool results and a model's replies,
and read back as the parts of a request.
"""

import time
from base64 import b64encode
from collections.abc import Collection
from dataclasses import dataclass

from config.text import clean, cut
from pipeline.agents.tools.protocol import Content
from pipeline.documents.pages import Image
from pipeline.model.protocol import (
    CHARS_PER_TOKEN,
    InlineImage,
    Opaque,
    Part,
    Reply,
    Stop,
    TextPart,
    ToolCall,
)
from storage.records.conversation import CALL, Block, Replied, Resulted

EMPTY = "(empty)"
IMAGE_UNSEEN = "[The image {name} is not shown: this model cannot be sent it. Say so if it matters.]"
IMAGE_OVER_QUOTA = "[The image {name} is not shown: this conversation holds as many images as it can.]"
STORED_STOPS: dict[Stop, str] = {
    "finished": "end_turn",
    "called": "tool_use",
    "cut_off": "max_tokens",
    "paused": "pause_turn",
    "discarded": "schema_enforcement_failed",
}
IMAGE_TOKENS = 2_000
# Every request carries the whole conversation, so the limits on a request are limits on that.
IMAGES = 20
IMAGE_BYTES = 15_000_000


def text_block(text: str) -> Block:
    return {"type": "text", "text": clean(text) if text.strip() else EMPTY}


def result_entry(call_id: str, text: str, error: bool = True) -> Resulted:
    return Resulted(call=call_id, content=[text_block(text)], error=error)


def estimate_tokens(content: list[Block]) -> int:
    """Counting bytes, since a Chinese character is about one token."""
    return sum(
        IMAGE_TOKENS if block["type"] == "image" else len(block["text"].encode()) // CHARS_PER_TOKEN
        for block in content
    )


@dataclass(frozen=True)
class ImageQuota:
    """How many more images a conversation can take."""

    allowed: bool
    count: int = IMAGES
    size: int = IMAGE_BYTES

    def after(self, content: list[Block]) -> "ImageQuota":
        sizes = [len(block["source"]["data"]) for block in content if block["type"] == "image"]
        return ImageQuota(self.allowed, self.count - len(sizes), self.size - sum(sizes))


def to_blocks(content: Content, quota: ImageQuota, limit: int | None = None) -> list[Block]:
    """Never empty. An image that cannot be sent is named, and each text is cut to `limit`."""
    blocks: list[Block] = []
    for part in [content] if isinstance(content, str) else content:
        if isinstance(part, Image):
            blocks.append(_image_block(part, quota.after(blocks)))
        elif part.strip():
            blocks.append(text_block(cut(part, limit) if limit else part))
    return blocks or [text_block("")]


def _image_block(image: Image, quota: ImageQuota) -> Block:
    data = b64encode(image.data).decode()
    if not quota.allowed:
        return text_block(IMAGE_UNSEEN.format(name=image.name))
    if quota.count < 1 or quota.size < len(data):
        return text_block(IMAGE_OVER_QUOTA.format(name=image.name))
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": data}}


def to_entry(reply: Reply) -> Replied:
    return Replied(
        at=time.time(),
        content=[] if reply.stop == "discarded" else list(map(_reply_block, reply.parts)),
        stop=STORED_STOPS[reply.stop],
        context_tokens=reply.usage.tokens,
        garbled=[part.id for part in reply.parts if isinstance(part, ToolCall) and part.garbled],
    )


def _reply_block(part: Part) -> Block:
    if isinstance(part, TextPart):
        return {"type": "text", "text": part.text, **part.extra}
    if isinstance(part, ToolCall):
        return {"type": CALL, "id": part.id, "name": part.name, "input": part.arguments, **part.extra}
    assert isinstance(part, Opaque)
    return part.data


def to_part(block: Block, garbled: Collection[str] = ()) -> Part:
    match block:
        case {"type": "text", "text": text, **extra}:
            return TextPart(text, extra)
        case {"type": "image", "source": {"media_type": media_type, "data": data}}:
            return InlineImage(media_type, data)
        case {"type": kind, "id": id, "name": name, "input": arguments, **extra} if kind == CALL:
            return ToolCall(id, name, arguments, id in garbled, extra)
    return Opaque(block)
