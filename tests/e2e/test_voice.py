"""Voice notes, from a phone to taizi, through a transcription service."""

import sys
from contextlib import contextmanager

import pytest

from storage import dockets, ledger
from tests.fakes.anthropic import call, in_order, say
from tests.fakes.transcriber import FakeTranscriber, opus
from tests.support import scripts
from tests.support.household import household
from tests.support.waiting import until


@contextmanager
def listening(store, settings, **sections):
    with FakeTranscriber() as service, household(store, settings, voice=service.settings, **sections) as home:
        home.script(triage=say("At your service."))
        yield home, service


def test_what_is_typed_meanwhile_keeps_its_place_behind_the_transcript(store, settings):
    with listening(store, settings) as (home, service):
        service.answer = None
        home.owner.send_voice(opus(30), caption="Listen")
        home.owner.say("in Python")
        until(lambda: any(desk.queue for desk in store.all(dockets.DESKS)) and service.uploads)
        service.answer = " 写一个 *脚本* /cancel 1\n"
        assert home.owner.wait_for("🎙").text == "🎙 写一个 *脚本* /cancel 1\n(30 s, $0.0030)"
        home.owner.wait_for("At your service")
    [request] = home.seen(phase="triage")
    assert "<emperor>\nListen\n\n写一个 *脚本* /cancel 1\n\nin Python\n</emperor>" in request.text


def test_silence_length_and_each_fault_get_an_answer_and_the_recording_is_kept(store, settings):
    with listening(store, settings) as (home, service):
        owner = home.owner
        owner.send_voice(opus(601), duration=601)
        owner.send_voice(opus(900), duration=0)
        for length in ("10 min 1 s", "15 min"):
            owner.wait_for(f"That recording lasts {length}")
        assert service.uploads == []
        for service.answer in ("", " [BLANK_AUDIO] …"):
            owner.send_voice(opus(3))
            owner.wait_for("I heard no words")
        spent = ledger.total(store).usd
        faults = {
            "gave no text (200 failed to read audio)": (200, {"error": "failed to read audio"}),
            "Check voice.api_key": (401, {}),
            "not answering (503 busy)": (503, {"error": {"message": "busy"}}),
        }
        for cause, service.answer in faults.items():
            owner.send_voice(opus(3))
            failure = owner.wait_for(cause)
        assert len(service.uploads) == 2 + 2 + 4
        assert ledger.total(store).usd == spent == pytest.approx(0.0006) and home.model.requests == []
        service.answer = "Hello again"
        owner.press(failure, "Try again")
        owner.wait_for("At your service")
        owner.press(failure, "Try again")
        owner.wait_for("tried again already")


def test_a_spent_budget_holds_the_recording_until_it_is_raised(store, settings):
    with listening(store, settings, budget={"daily_usd": 0.005}) as (home, service):
        home.owner.send_voice(opus(60))
        home.owner.wait_for("Good morning")
        home.owner.press(home.owner.wait_for_decision(), 1)
        home.owner.wait_for("At your service")
        home.owner.send_voice(opus(60))
        home.owner.send_voice(opus(60))
        home.owner.wait_for_decision()
        assert len(service.uploads) == 2


def test_a_transcript_answers_no_decision_by_any_road(store, settings):
    ask = call("ask_emperor", question="In which language?", options=["French", "Persian"])
    with listening(store, settings) as (home, service):
        owner = home.owner
        home.script(plan=in_order(ask, scripts.plan()), triage=call("amend_edict", id=1, text="French"))
        owner.say("/edict Greet the ambassador")
        question = owner.wait_for_decision()
        owner.press(question, "Answer in my own words")
        owner.wait_for("Send your answer")
        for service.answer in ("1", "/decide 1 1", "French"):
            owner.send_voice(opus(2), reply_to=question)
            owner.wait_for("speech can be misheard")
        assert store.get(dockets.DECISIONS, 1).outcome is None and home.edict().instructions == []


def test_taizis_question_stays_open_until_taizi_goes_on_without_it(store, settings):
    ask = call("ask_emperor", question="Which one?", options=["This", "That"])
    with listening(store, settings) as (home, _):
        home.script(triage=in_order(ask, say("Pardon?"), scripts.edict(needs=["search"])))
        home.owner.say("Mend it")
        home.owner.wait_for_decision()
        home.owner.send_voice(opus(2))
        home.owner.wait_for("Pardon?")
        assert store.get(dockets.DECISIONS, 1).outcome is None
        home.owner.send_voice(opus(2))
        assert until(home.edict).request == "Mend it\n\nGood morning"
        assert store.get(dockets.DECISIONS, 1).outcome not in (None, "This", "That")


def test_a_model_without_faster_whisper_names_the_cure(store, settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with household(store, settings, voice={"model": "small"}) as home:
        home.owner.send_voice(opus(2))
        home.owner.wait_for("Install Sansheng with its `voice` extra")
