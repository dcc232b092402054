"""faster-whisper runs a converted whisper-tiny on synthetic speech, in the formats that the chats send.

It needs espeak-ng, and keeps about 2 GB of downloads in pytest's cache.
"""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from pipeline.speech import audio
from storage import ledger
from tests.fakes.anthropic import say
from tests.support.household import household

pytestmark = [pytest.mark.downloads, pytest.mark.heavy, pytest.mark.timeout(3600)]

MODEL = "openai/whisper-tiny"
SENTENCE = "Please write a report about the weather in London."
ENCODE = """
import av, sys
source, target, container, codec, volume = sys.argv[1:]
with av.open(source) as wav, av.open(target, "w", container) as out:
    stream = out.add_stream(codec, rate=48000, layout="mono")
    for frame in wav.decode(audio=0):
        frame = av.AudioFrame.from_ndarray(frame.to_ndarray() * int(volume), "s16", "mono")
        frame.sample_rate = 22050
        out.mux(stream.encode(frame))
    out.mux(stream.encode())
"""
FORMATS = {
    "opus": ("ogg", "libopus", "1"),
    "aac": ("adts", "aac", "1"),
    "m4a": ("ipod", "aac", "1"),
    "silence": ("ogg", "libopus", "0"),
}


def run(*command):
    subprocess.run(command, check=True)


@pytest.fixture(scope="module")
def folder(pytestconfig):
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    folder = pytestconfig.cache.mkdir("whisper")
    programs = folder / "venv/bin"
    if not (folder / "model").exists():
        venv.create(folder / "venv", with_pip=True, symlinks=True)
        run(programs / "pip", "install", "-q", "torch==2.13.0", "transformers", "faster-whisper>=1.2,<2")
        options = ["--copy_files", "tokenizer.json", "preprocessor_config.json", "--quantization", "int8"]
        places = ["--model", MODEL, "--output_dir", folder / "partial", "--force"]
        run(programs / "ct2-transformers-converter", *places, *options)
        (folder / "partial").rename(folder / "model")
    run("espeak-ng", "-v", "en-us", "-s", "140", "-w", folder / "wav", SENTENCE)
    for name, how in FORMATS.items():
        run(programs / "python", "-c", ENCODE, folder / "wav", folder / name, *how)
    return folder


def test_lengths_are_read_from_real_files(folder):
    seconds = audio.prepare((folder / "wav").read_bytes()).seconds
    assert 2 < seconds < 6
    for name in FORMATS:
        assert audio.prepare((folder / name).read_bytes()).seconds == pytest.approx(seconds, abs=0.1)


def test_speech_silence_and_junk_through_the_chat(folder, store, settings, monkeypatch):
    packages = sysconfig.get_path("purelib", vars={"base": folder / "venv"})
    monkeypatch.setattr(sys, "path", [*sys.path, packages])
    monkeypatch.setenv("PYTHONPATH", packages)
    with household(store, settings, voice={"model": str(folder / "model")}) as home:
        home.script(triage=say("At your service."))

        def answer_to(data):
            home.owner.send_voice(data)
            return home.owner.wait_for("🎙", timeout=600).text.lower()

        for name in ("opus", "aac"):
            heard = answer_to((folder / name).read_bytes())
            assert all(word in heard for word in ("report", "weather", "london")), heard
            home.owner.wait_for("At your service")
        assert "no words" in answer_to((folder / "silence").read_bytes())
        assert "damaged" in answer_to(b"This is no recording.")
    assert ledger.total(store).calls == 3 + 2
