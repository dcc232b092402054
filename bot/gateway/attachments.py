"""Downloads an inbound message's files into the store, under names that are safe in a workspace."""

import asyncio
import logging
from dataclasses import dataclass, field
from functools import partial

from bot.channels.protocol import ChannelError, TooLarge, Unavailable
from bot.gateway.context import GatewayContext
from config.text import safe_name
from config.words import Text, Words
from pipeline.rules import voice
from pipeline.workspace.attachments import free_name
from storage import blobs
from storage.records.chat import File, Recording
from storage.records.messages import Attachment

log = logging.getLogger(__name__)

RETRY_PAUSES_S = (0.2, 1, 4)
DOWNLOAD_S = 300


@dataclass
class Fetched:
    files: list[File] = field(default_factory=list)
    problems: list[Text] = field(default_factory=list)
    recording: Recording | None = None

    def add(self, attachment: Attachment, file: File) -> None:
        if (note := attachment.voice) and not self.recording:
            self.recording = Recording(file=file, seconds=note.seconds, transcript=note.transcript)
        else:
            self.files.append(file)


async def fetch(context: GatewayContext, attachments: list[Attachment], words: Words) -> Fetched:
    fetched, limit_mb = Fetched(), context.settings.limits.attachment_mb
    limit = int(limit_mb * 2**20)
    for attachment in attachments:
        note = attachment.voice
        if (
            note
            and not note.transcript
            and (refusal := voice.refusal(context.settings.voice, words, note.seconds))
        ):
            fetched.problems.append(refusal)
            continue
        name = free_name(safe_name(attachment.name), [file.name for file in fetched.files])
        try:
            async with asyncio.timeout(DOWNLOAD_S):
                data = await _download(context, attachment, limit)
            if data:
                fetched.add(attachment, await context.read(partial(blobs.put_file, name=name, data=data)))
            else:
                fetched.problems.append(words("gateway.file_empty", name=name))
        except TooLarge:
            platforms_limit = attachment.size is not None and attachment.size <= limit
            key = "gateway.file_withheld" if platforms_limit else "gateway.file_too_large"
            fetched.problems.append(words(key, name=name, limit=limit_mb))
        except Exception as error:
            log.warning("A file could not be fetched", exc_info=not isinstance(error, ChannelError))
            fetched.problems.append(words("gateway.file_failed", name=name, reason=context.describe(error)))
    return fetched


async def _download(context: GatewayContext, attachment: Attachment, limit: int) -> bytes:
    if attachment.text is not None:
        return attachment.text.encode()
    if (attachment.size or 0) > limit:
        raise TooLarge(attachment.name)
    waits = list(RETRY_PAUSES_S)
    while True:
        try:
            data = await context.channel.download(attachment, limit)
        except Unavailable as error:
            if not waits:
                raise
            await asyncio.sleep(max(waits.pop(0), error.retry_after or 0))
            continue
        if len(data) > limit:
            raise TooLarge(attachment.name)
        return data
