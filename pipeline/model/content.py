"""Turns openings and tool output into content blocks that a provider accepts."""

from base64 import b64encode
from dataclasses import dataclass

from config.text import clean, cut
from pipeline.agents import notices
from pipeline.agents.tools.protocol import Content
from pipeline.research.documents import Image
from storage.records.conversation import Block

CHARS_PER_TOKEN = 3
IMAGE_TOKENS = 2_000
# Every request carries the whole conversation, so the limits on a request are limits on that.
IMAGES = 20
IMAGE_BYTES = 15_000_000


def text_block(text: str) -> Block:
    return {"type": "text", "text": clean(text) if text.strip() else notices.EMPTY}


def estimate_tokens(content: list[Block]) -> int:
    """Counting bytes, since a Chinese character is about one token."""
    return sum(
        IMAGE_TOKENS if block["type"] == "image" else len(block["text"].encode()) // CHARS_PER_TOKEN
        for block in content
    )


@dataclass(frozen=True)
class ImageRoom:
    """How many more images a conversation can take."""

    allowed: bool
    count: int = IMAGES
    size: int = IMAGE_BYTES

    def after(self, content: list[Block]) -> "ImageRoom":
        sizes = [len(block["source"]["data"]) for block in content if block["type"] == "image"]
        return ImageRoom(self.allowed, self.count - len(sizes), self.size - sum(sizes))


def to_blocks(content: Content, room: ImageRoom, limit: int | None = None) -> list[Block]:
    """Never empty. An image that cannot be sent is named, and each text is cut to `limit`."""
    blocks: list[Block] = []
    for part in [content] if isinstance(content, str) else content:
        if isinstance(part, Image):
            blocks.append(_image_block(part, room.after(blocks)))
        elif part.strip():
            blocks.append(text_block(cut(part, limit) if limit else part))
    return blocks or [text_block("")]


def _image_block(image: Image, room: ImageRoom) -> Block:
    data = b64encode(image.data).decode()
    if not room.allowed:
        return text_block(notices.IMAGE_UNSEEN.format(name=image.name))
    if room.count < 1 or room.size < len(data):
        return text_block(notices.IMAGE_NO_ROOM.format(name=image.name))
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": data}}
