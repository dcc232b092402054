import random

import pytest

from pipeline.speech.audio import prepare
from tests.fakes.transcriber import opus, raw_aac

ID3_TAG = b"ID3\x04\0\0\0\0\0\x03tag"


@pytest.mark.parametrize("data", [raw_aac(8), ID3_TAG + raw_aac(8), raw_aac(8) + raw_aac(1)[:9]])
def test_raw_aac_becomes_an_m4a_of_the_same_length(data):
    made = prepare(data)
    assert (made.suffix, made.seconds, made.data.count(b"sound")) == ("m4a", 8, 125)
    assert prepare(made.data) == made


def test_a_damaged_recording_is_still_given_a_name_and_a_sane_length():
    dice = random.Random(1)
    wav = b"RIFF" + bytes(24) + (32_000).to_bytes(4, "little") + bytes(40)
    for whole in (opus(2), raw_aac(0.3), prepare(raw_aac(0.3)).data, wav, ID3_TAG):
        for _ in range(300):
            data = bytearray(whole[: dice.randint(1, len(whole))])
            data[dice.randrange(len(data))] = dice.randrange(256)
            made = prepare(bytes(data))
            assert made.suffix in ("ogg", "m4a", "wav", "mp3") and (made.seconds is None or made.seconds > 0)
