"""A voice note, a debate and a question about the past each outlive kill -9 of the real `sansheng run`."""

import threading

from tests.fakes.anthropic import FakeAnthropic, call, say
from tests.fakes.telegram import OWNER, FakeTelegram
from tests.fakes.transcriber import FakeTranscriber, opus
from tests.support.process import Bot


def test_all_three_are_cut_off_and_each_ends_once(tmp_path):
    gate = threading.Event()

    def script(request):
        if request.phase == "debate":
            speech = say(f"{request.agent} is for it.")
            return speech.held(gate) if request.agent == "hubu" else speech
        if request.phase == "triage":
            asked = "<emperor>\nWhat did we" in request.text
            return call("look_into", question="The price?") if asked else say("Very well.")
        if not request.results:
            return call("search_history", query="pricing 定价")
        return say(f"It was 29: {'二十九' in request.results[0]}").held(gate)

    with FakeTelegram() as telegram, FakeAnthropic(script) as model, FakeTranscriber(None) as service:
        section = {"token": telegram.token, "base_url": telegram.url, "emperors": [OWNER]}
        with Bot(tmp_path, telegram=section, model=model.settings, voice=service.settings).start() as bot:
            owner = telegram.user()
            for text in ["定价就按每月二十九元", *["Lovely weather"] * 6]:
                owner.ask(text, "Very well.")
            owner.say("What did we decide about pricing?")
            owner.say("/debate Should we raise it?")
            owner.send_voice(opus(5))
            bot.until(lambda: service.uploads and model.seen(agent="hubu") and model.seen(phase="answer")[1:])

            bot.kill()
            service.answer = "Good night"
            gate.set()
            bot.start()
            endings = ("It was 29: True\n\nLooked in: the chat of 20", "Recommendation", "🎙 Good night")
            for text in endings:
                owner.wait_for(text)
            bot.until(lambda: owner.texts.count("Very well.") >= 8)
    assert [sum(each in text for text in owner.texts) for each in endings] == [1, 1, 1]
    assert "二十九" not in model.seen(phase="answer")[0].text
    assert len(model.seen(agent="zhongshu")) == 2 and len(model.seen(agent="hubu")) == 3
