import asyncio

import pytest

from config.settings import VoiceSettings
from pipeline.speech import SpeechError
from pipeline.speech.audio import prepare
from pipeline.speech.transcribers import transcribe
from tests.fakes.transcriber import opus
from tests.support.ports import closed_address


def failure(**voice):
    with pytest.raises(SpeechError) as raised:
        asyncio.run(transcribe(VoiceSettings(**voice), prepare(opus(1))))
    return raised.value


def test_a_placeholder_left_in_the_address_is_named_and_not_retried():
    error = failure(url="http://127.0.0.1:PORT/v1/audio/transcriptions")
    assert (error.cause, error.transient) == ("refused", False) and "PORT" in error.detail


def test_a_key_that_no_header_can_hold_is_a_bad_key():
    assert failure(url=f"http://{closed_address()}", api_key="sk-…").cause == "key"
