"""The two transcribers: a service that takes a multipart upload, and faster-whisper in a child process."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from subprocess import PIPE

from config.loading import may_use_proxy
from config.settings import VoiceSettings
from config.text import clean, one_line
from pipeline.speech import SpeechError, whisper
from pipeline.speech.audio import Audio

DEFAULT_MODEL = "gpt-transcribe"
DETAIL_CHARS = 200
SECRET_VARIABLES = ("SANSHENG_", "ANTHROPIC_", "OPENAI_")


def can_run_locally() -> bool:
    return find_spec("faster_whisper") is not None


async def transcribe(voice: VoiceSettings, audio: Audio) -> str:
    """What was said. Raises `SpeechError`. The caller limits the time, by cancelling."""
    return clean(await (_by_service(voice, audio) if voice.url else _locally(voice, audio))).strip()


async def _by_service(voice: VoiceSettings, audio: Audio) -> str:
    # Not at the top: most processes that import this module never send a recording.
    import httpx2

    assert voice.url
    key = voice.api_key.get_secret_value().strip() if voice.api_key else ""
    try:
        async with httpx2.AsyncClient(timeout=None, trust_env=may_use_proxy(voice.url)) as client:
            response = await client.post(
                voice.url,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                data={"model": voice.model or DEFAULT_MODEL, "response_format": "json"},
                files={"file": (f"voice.{audio.suffix}", audio.data, audio.media_type)},
            )
    except UnicodeEncodeError as error:
        raise SpeechError("key") from error
    except (httpx2.InvalidURL, ValueError) as error:
        raise SpeechError("refused", str(error)) from error
    except httpx2.HTTPError as error:
        # The text of other errors may quote a header, and so the key.
        cause = str(error) if isinstance(error, httpx2.ConnectError) else ""
        raise SpeechError("unreachable", cause or type(error).__name__, transient=True) from error
    status, said = response.status_code, response.text
    with suppress(ValueError):
        match response.json():
            case {"text": str(text)} if response.is_success:
                return text
            case {"error": {"message": str(said)}} | {"error": str(said)}:
                pass
    if status in (401, 403):
        raise SpeechError("key")
    detail = f"{status} {one_line(clean(said), DETAIL_CHARS)}".strip()
    if status in (408, 429) or status >= 500:
        raise SpeechError("unreachable", detail, transient=True)
    raise SpeechError("refused", detail)


async def _locally(voice: VoiceSettings, audio: Audio) -> str:
    """The child exits afterwards, so an idle bot holds no model."""
    if not can_run_locally():
        raise SpeechError("not_installed")
    command = [sys.executable, "-P", whisper.__file__, voice.model or "", str(voice.max_s)]
    env = {name: value for name, value in os.environ.items() if not name.startswith(SECRET_VARIABLES)}
    child = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env)
    try:
        output, errors = await child.communicate(audio.data)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if child.returncode:
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise SpeechError("whisper", one_line(last_line, DETAIL_CHARS) or f"exit {child.returncode}")
    answer = json.loads(output)
    if "fault" in answer:
        raise SpeechError(answer["fault"])
    return str(answer["text"])
