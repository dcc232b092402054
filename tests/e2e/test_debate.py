"""/debate, from the question to the edict."""

import re

from storage import ledger
from tests.fakes.anthropic import error, say
from tests.support.household import household
from tests.support.waiting import until

QUESTION = "Should the shop move to Postgres?"


def argue(request):
    stage = re.findall(r"Round \d|Recommend", request.text)[-1]
    return say(f"{request.agent} speaks: {stage}.")


def test_two_rounds_end_in_one_message_whose_button_makes_an_edict(store, settings):
    with household(store, settings) as home:
        home.model.script = lambda request: argue(request) if request.phase == "debate" else error(401)
        home.owner.ask("/debate", "What should the officials debate?")
        outcome = home.owner.ask(f"/debate {QUESTION}", "Recommendation")
        assert len(home.owner.texts) == 3
        home.owner.press(outcome, "Make it an edict")
        edict = until(home.edict)
    speeches = home.seen(phase="debate")
    assert [each.agent for each in speeches] == ["zhongshu", "menxia", "hubu"] * 2 + ["shangshu"]
    assert [each.text.count(" speaks: ") for each in speeches] == [0, 0, 0, 3, 4, 5, 6]
    assert all(QUESTION in each.text and not each.tools for each in speeches)
    assert outcome.text.count("speaks: Round 2") == 3 and "Round 1" not in outcome.text
    assert edict.request.startswith(QUESTION) and "speaks" not in edict.request
    assert "shangshu speaks: Recommend" in edict.summary


def test_an_official_who_cannot_answer_is_left_out_and_holds_nothing_up(store, settings):
    with household(store, settings) as home:
        home.model.script = lambda request: error(401) if request.agent == "menxia" else argue(request)
        outcome = home.owner.ask(f"/debate {QUESTION}", "Recommendation").text
        assert "menxia (review) could not answer" in outcome and "hubu speaks: Round 2" in outcome
        assert len(home.seen(agent="menxia")) == 1
        home.model.script = lambda request: error(401)
        home.owner.ask("/debate Tea or coffee?", "The debate could not be held")
        home.script(triage=say("Still here."))
        home.owner.ask("Hello", "Still here.")


def test_the_budget_cuts_the_speeches_short_and_keeps_room_for_the_recommendation(store, settings):
    priced = {"model": {"name": "plain"}, "prices": {"plain": {"input": 1, "output": 0}}}
    with household(store, settings.model_validate(dict(settings) | priced)) as home:
        home.model.script = lambda request: argue(request).using(input_tokens=45_000)
        outcome = home.owner.ask(f"/debate {QUESTION}", "Recommendation").text
    assert [each.agent for each in home.model.requests] == [
        "zhongshu",
        "menxia",
        "hubu",
        "zhongshu",
        "shangshu",
    ]
    assert "cut short by its budget" in outcome and "hubu speaks: Round 1" in outcome
    assert ledger.total(store).usd < settings.budget.debate_usd
