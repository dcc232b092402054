"""zhongshu asks, and the owner answers from the chat."""

import pytest

from storage import dockets
from tests.fakes.anthropic import call, in_order
from tests.support import scripts
from tests.support.household import household

QUESTION = "In which language?"
ASK = call("ask_emperor", question=QUESTION, options=["French", "Persian"])


def by_button(owner, question):
    owner.press(question, "Persian")


def in_own_words(owner, question):
    owner.press(question, "Answer in my own words")
    owner.wait_for(lambda message: "Send your answer" in message.text)
    owner.say("Persian")


def by_reply(owner, question):
    owner.say("Persian", reply_to=question)


def through_taizi(owner, question):
    owner.say("Persian")


@pytest.mark.parametrize("answer", [by_button, in_own_words, by_reply, through_taizi])
def test_the_answer_reaches_every_later_agent_with_its_question(store, settings, answer):
    with household(store, settings) as home:
        home.script(
            triage=in_order(scripts.edict(), call("amend_edict", id=1, text="Persian")),
            plan=in_order(ASK, ASK, scripts.plan()),
        )
        home.owner.say("Greet the ambassador")
        answer(home.owner, home.owner.wait_for(lambda message: QUESTION in message.text))
        home.owner.wait_for(lambda message: message.file_name == "hello.txt")
    assert f"zhongshu asked: {QUESTION}\n\nPersian" in store.get(dockets.MEMORIALS, 1).text
    assert "likeliest reading" in home.results(phase="plan")[-1]
    for phase in ("plan", "review", "work", "inspect", "audit"):
        told = home.seen(phase=phase)[-1].text
        assert told.count(f"{QUESTION}\n</material>\nThe emperor replied:\n<emperor>\nPersian\n") == 1
    later = home.seen(phase="triage")[1:]
    assert [QUESTION in request.text for request in later] == [True] * (answer is through_taizi)
