"""A loopback transcription service, which refuses the formats that OpenAI's and Groq's refuse."""

import asyncio
import struct
from dataclasses import dataclass

from aiohttp import web

from tests.fakes.threaded import ThreadedServer

KEY = "dummy-key-for-transcripts"
PATH = "/v1/audio/transcriptions"
SIGNATURES = {"ogg": b"OggS", "m4a": b"ftyp", "wav": b"RIFF", "mp3": b"ID3"}


@dataclass
class Upload:
    name: str
    data: bytes
    model: str


class FakeTranscriber(ThreadedServer):
    """`answer` is a transcript, or a status and a JSON body. While it is None, requests wait."""

    def __init__(self, answer="Good morning"):
        super().__init__()
        self.answer, self.uploads = answer, []

    @property
    def settings(self):
        return {"url": self.url + PATH, "api_key": KEY}

    def routes(self):
        return [web.post(PATH, self._transcribe)]

    async def gate(self, request, handler):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return web.json_response({"error": {"message": "Incorrect API key provided"}}, status=401)
        return await handler(request)

    async def _transcribe(self, request):
        form = await request.post()
        with form["file"].file as file:
            upload = Upload(form["file"].filename, file.read(), form["model"])
        self.uploads.append(upload)
        signature = SIGNATURES.get(upload.name.rpartition(".")[2])
        if not signature or signature not in upload.data[:8]:
            return web.json_response({"error": {"message": "Invalid file format."}}, status=400)
        while self.answer is None:
            await asyncio.sleep(0.01)
        status, body = (200, {"text": self.answer}) if isinstance(self.answer, str) else self.answer
        return web.json_response(body, status=status)


def opus(seconds):
    """Ogg pages with the headers of a recording this long, and no sound."""

    def page(samples, body):
        return struct.pack("<4s2xq12xBB", b"OggS", samples, 1, len(body)) + body

    return page(0, b"OpusHead" + bytes(11)) + page(round(seconds * 48_000), b"sound")


def raw_aac(seconds):
    """The same as ADTS frames: AAC-LC, mono, at 16 kHz."""
    return (bytes.fromhex("fff16040019ffc") + b"sound") * round(seconds * 16_000 / 1024)
