"""Voice notes: each is transcribed in its turn, shown, and then read like a message (rule B12)."""

import re

from config.settings import VoiceSettings
from config.words import Text, Words, dollars, join
from pipeline.rules import events as ev
from pipeline.rules import gist, recovery, triage
from pipeline.rules.turn import Turn
from storage.records import tasks
from storage.records.chat import Person, Say, UserMessage
from storage.records.docket import Desk, Step
from storage.records.edict import Edict

UNHEARD_KEPT = 10
# Transcribers describe what is not speech in brackets, as in [BLANK_AUDIO] or (music).
NO_SPEECH = re.compile(r"(?:\[[^\]]*+\]|\([^)]*+\)|（[^）]*+）|\W)*+")


def refusal(voice: VoiceSettings, words: Words, seconds: float | None) -> Text:
    """Why a recording of this length will not be transcribed, or nothing."""
    if not voice.enabled:
        return words("voice.not_set_up")
    if seconds and seconds > voice.max_s:
        return words("voice.too_long", length=words.duration(seconds), limit=words.duration(voice.max_s))
    return []


def would_decide(message: UserMessage, edict: Edict, order: ev.Order) -> bool:
    """Whether a transcript would settle one of the edict's questions by way of taizi."""
    return message.spoken and edict.open and bool(edict.questions) and not isinstance(order, ev.Pause)


def ended(turn: Turn[Desk], step: Step, outcome: ev.Transcribed | ev.Failed) -> None:
    assert isinstance(step.task, tasks.Transcribe)
    if isinstance(outcome, ev.Failed) and outcome.kind == "transient" and recovery.retry(turn, step, outcome):
        return
    del turn.docket.steps[step.id]
    message = step.task.message
    if isinstance(outcome, ev.Failed):
        turn.log("taizi", "fault", f"transcription: {outcome.detail}")
        _keep_unheard(turn, message, outcome.detail)
    else:
        said = _show(turn, outcome)
        text = "\n\n".join(filter(None, [message.text.strip(), said]))
        triage.hear_first(
            turn, message.model_copy(update={"text": text, "recording": None, "spoken": bool(said)})
        )
    triage.read_next(turn)


def try_again(turn: Turn[Desk], person: Person, number: int) -> None:
    message = turn.docket.unheard.get(number)
    if message is None:
        turn.say("voice.gone")
    elif person.key != message.sender.key:
        turn.say("refusal.not_yours")
    else:
        del turn.docket.unheard[number]
        triage.hear(turn, message.model_copy(update={"sender": person}))


def _show(turn: Turn[Desk], heard: ev.Transcribed) -> str:
    """Tell the chat what was heard, and return the words that are to be acted on."""
    words = turn.words
    if heard.text is None:
        turn.post(Say(text=refusal(turn.settings.voice, words, heard.seconds)))
        return ""
    said = "" if NO_SPEECH.fullmatch(heard.text) else heard.text[: turn.settings.limits.message_chars]
    length = words.duration(max(heard.seconds, 1))
    turn.log("taizi", "transcribe", f"{heard.seconds:.0f} s, {dollars(heard.usd)}")
    lines = [
        words("voice.heard", text=said) if said else words("voice.silent"),
        words("voice.cost", length=length, cost=dollars(max(heard.usd, 0.0001))) if heard.usd else [],
    ]
    turn.post(Say(text=join(lines)))
    return said


def _keep_unheard(turn: Turn[Desk], message: UserMessage, why: str) -> None:
    desk, number = turn.docket, turn.next_number()
    desk.unheard = dict([*desk.unheard.items(), (number, message)][-UNHEARD_KEPT:])
    again = turn.button("transcribe", f"/transcribe {number}")
    turn.post(Say(text=turn.words("voice.failed", why=gist.explained(why)), buttons=[again]))
