"""A program that transcribes its standard input with faster-whisper, and prints `text` or `fault` as JSON.

Its arguments are the model, as a name or a folder, and the longest recording in seconds.
"""

import json
import sys
from io import BytesIO
from pathlib import Path

SAMPLE_RATE = 16_000


def main(model: str, max_s: str) -> dict[str, str]:
    from faster_whisper import WhisperModel, decode_audio

    try:
        samples = decode_audio(BytesIO(sys.stdin.buffer.read()), SAMPLE_RATE)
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
