"""The step that turns a voice note into text. It is checked against the budgets and charged to taizi."""

import time

from pipeline import abort
from pipeline.agents import budget, meter
from pipeline.engine.attempt import Attempt
from pipeline.rules.events import Failed, Outcome, OverBudget, Transcribed
from pipeline.speech import SpeechError, audio, transcribers
from storage import blobs
from storage.records.chat import Recording
from storage.records.report import Spend

SERVICE_S = 120
LOCAL_S = 900
"""The first run also downloads the model."""
USUAL_BYTES_PER_S = 4_000
"""To price a recording whose length neither the platform nor its headers give."""


def transcribe(attempt: Attempt, recording: Recording) -> Outcome:
    voice, words = attempt.settings.voice, attempt.words
    if recording.transcript:
        return Transcribed(recording.transcript, recording.seconds or 0, usd=0)
    if not voice.enabled:
        return Failed("broken", words.line("voice.not_set_up"))
    sound = audio.prepare(blobs.get(attempt.store, recording.file.blob))
    seconds = sound.seconds or recording.seconds or len(sound.data) / USUAL_BYTES_PER_S
    if seconds > voice.max_s:
        return Transcribed(None, seconds, usd=0)
    price = voice.usd_per_minute * seconds / 60 if voice.url else 0
    if price and (overspend := budget.overspend(attempt, "taizi")):
        return OverBudget(overspend)
    began, limit_s = time.monotonic(), SERVICE_S if voice.url else LOCAL_S
    try:
        text = abort.complete(transcribers.transcribe(voice, sound), began + limit_s, attempt.stop)
    except SpeechError as error:
        cause = words.line(f"voice.cause.{error.cause}", detail=error.detail)
        return Failed("transient" if error.transient else "broken", cause)
    # A service that was hung up on may still charge.
    meter.record(attempt, Spend(usd=price, calls=1, seconds=time.monotonic() - began), "taizi")
    if text is None:
        return Failed("timeout", words.line("voice.cause.slow", detail=words.duration(limit_s)))
    return Transcribed(text, seconds, price)
