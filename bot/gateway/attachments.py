"""Fetches what came with a message into the store, under names that are safe in a workspace."""

import asyncio
import logging
import re
import unicodedata
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from bot.channels.protocol import ChannelError, TooLarge, Unavailable
from bot.gateway.station import Station
from config.words import Text, Words
from pipeline.chores.attachments import free_name
from storage import blobs
from storage.inbox import Attachment
from storage.records.chat import File

log = logging.getLogger(__name__)

STEM_BYTES = 180
RETRY_PAUSES_S = (0.2, 1, 4)
DOWNLOAD_S = 300


@dataclass
class Fetched:
    files: list[File] = field(default_factory=list)
    problems: list[Text] = field(default_factory=list)


def safe_name(name: str) -> str:
    """The last part of a path, without what a file system, git or a shell command would trip on."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1]
    visible = "".join(
        "_" if unicodedata.category(each) in ("Cc", "Cf", "Zl", "Zp") else each for each in last
    )
    path = PurePosixPath(re.sub(r'^-|[<>:"|?*]', "_", visible.strip().rstrip(". ")) or "file")
    stem = "_git" if path.stem.lower() == ".git" else path.stem
    return stem.encode()[:STEM_BYTES].decode(errors="ignore") + path.suffix[:12]


async def fetch(station: Station, attachments: list[Attachment], words: Words) -> Fetched:
    fetched, limit_mb = Fetched(), station.settings.limits.attachment_mb
    limit = int(limit_mb * 2**20)
    for attachment in attachments:
        name = free_name(safe_name(attachment.name), [file.name for file in fetched.files])
        try:
            async with asyncio.timeout(DOWNLOAD_S):
                data = await _download(station, attachment, limit)
        except TooLarge:
            platforms_limit = attachment.size is not None and attachment.size <= limit
            key = "gateway.file_withheld" if platforms_limit else "gateway.file_too_large"
            fetched.problems.append(words(key, name=name, limit=limit_mb))
        except Exception as error:
            log.warning("A file could not be fetched", exc_info=not isinstance(error, ChannelError))
            fetched.problems.append(words("gateway.file_failed", name=name, reason=station.describe(error)))
        else:
            if data:
                fetched.files.append(await station.read(partial(blobs.put_file, name=name, data=data)))
            else:
                fetched.problems.append(words("gateway.file_empty", name=name))
    return fetched


async def _download(station: Station, attachment: Attachment, limit: int) -> bytes:
    if attachment.text is not None:
        return attachment.text.encode()
    if (attachment.size or 0) > limit:
        raise TooLarge(attachment.name)
    waits = list(RETRY_PAUSES_S)
    while True:
        try:
            data = await station.channel.download(attachment, limit)
        except Unavailable as error:
            if not waits:
                raise
            await asyncio.sleep(max(waits.pop(0), error.retry_after or 0))
            continue
        if len(data) > limit:
            raise TooLarge(attachment.name)
        return data
