"""A program that transcribes its standard input with faster-whisper, and prints `text` or `fault` as JSON.

Its arguments are the model, as a name or a folder, and the longest recording in seconds.
"""

import json
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

SAMPLE_RATE = 16_000
DECODING_BYTES = 2 << 30


@contextmanager
def _limited_memory() -> Iterator[None]:
    """A small file can decode to hours of sound. The model is not limited, as a large one needs more."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    # macOS refuses a limit on memory.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (DECODING_BYTES, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def main(model: str, max_s: str) -> dict[str, str]:
    from faster_whisper import WhisperModel, decode_audio

    try:
        with _limited_memory():
            samples = decode_audio(BytesIO(sys.stdin.buffer.read()), SAMPLE_RATE)
    except MemoryError:
        return {"fault": "too_long"}
    except (ValueError, EOFError, IndexError):
        return {"fault": "damaged"}
    if len(samples) > float(max_s) * SAMPLE_RATE:
        return {"fault": "too_long"}
    engine = WhisperModel(str(Path(model).expanduser()), device="cpu", compute_type="int8")
    # Without the filter, Whisper makes words up for silence.
    segments, _ = engine.transcribe(samples, vad_filter=True)
    return {"text": "".join(segment.text for segment in segments)}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
