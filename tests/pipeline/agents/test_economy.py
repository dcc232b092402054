"""The court makes few calls, sends nothing twice, and gives easy calls to the cheaper model."""

import pytest

from config.settings import DEFAULT_MODEL, DEFAULT_TRIAGE_MODEL, AgentSettings, Price
from pipeline.agents.repeats import Shown
from pipeline.rules.events import Amend
from storage import ledger, preferences
from storage.records.owner import Preferences
from tests.bench import orders, proof
from tests.fakes.anthropic import FakeAnthropic, call, error, in_order
from tests.support import scripts
from tests.support.repos import make_repo, with_project
from tests.support.scripts import APPROVE, PASS, ScriptedCourt, plan, subtask, veto

ORDER = "Write a greeting for the ambassador of Samarkand"


@pytest.mark.parametrize("suite", proof.SUITES.values(), ids=proof.SUITES)
def test_a_one_subtask_edict_keeps_within_its_calls_bytes_and_runs(harness, tmp_path, suite):
    repo = make_repo(tmp_path / "shop", orders.SHOP | suite.files)
    harness.settings = with_project(harness.settings, repo, test=suite.command)
    harness.model.script = orders.shop_court()
    harness.say(orders.SHOP_ORDER)
    assert harness.edict().report.proof == "proved"
    phases = [request.phase for request in harness.model.requests]
    assert phases == ["triage", "plan", "review", "work", "work", "inspect", "audit"]
    assert 0 < orders.sent_to_main_model(harness.model.requests) <= proof.MOST_BYTES
    assert 2 <= proof.whole_suite_runs(proof.check_runs(harness.store).values()) <= suite.most_runs


def test_no_conversation_holds_the_order_the_criteria_or_an_unchanged_diff_twice(harness):
    first = scripts.write({"a.txt": "steady words\n", "b.txt": "first draft\n"})
    second = scripts.write({"b.txt": "second draft\n"})
    harness.script(
        triage=scripts.edict(summary=ORDER + "."),
        plan=plan(subtask("T1", "a.txt", "b.txt", description=ORDER), objective=ORDER),
        review=in_order(veto(), APPROVE),
        work=in_order(first, scripts.DONE, second, scripts.DONE),
        inspect=in_order(scripts.reject(path="b.txt"), PASS),
        audit=in_order(scripts.audit("C-T1"), scripts.audit()),
    )
    harness.say(ORDER)
    assert harness.edict().report.status == "delivered"
    assert {request.text.count(ORDER) for request in harness.model.requests} == {1}
    for phase in ("inspect", "audit"):
        last = harness.seen(phase=phase)[1]
        assert "diff is as you last saw it" in last.last_text
        assert [last.text.count(text) for text in ("+steady words", "+second draft", "test -s a.txt")] == [
            1
        ] * 3


@pytest.mark.parametrize(
    "triage", [scripts.fast_track(summary=ORDER), scripts.fast_track(title=ORDER, summary="")]
)
def test_a_fast_track_ticket_does_not_repeat_the_order(harness, triage):
    harness.script(triage=triage)
    harness.say(ORDER, until="work")
    assert {request.text.count(ORDER) for request in harness.model.requests} == {1}


def test_a_continued_conversation_gets_each_addition_once(harness):
    note = call("remember", text="He takes tea", where="edict")
    harness.script(review=in_order(note, veto()))
    harness.say(ORDER, files={"old.txt": b"1"}, until="review")
    for words, files in [("Be formal", {"new.txt": b"2"}), ("Sign it", {})]:
        amendment = Amend(words, harness.message("", files=files).files)
        harness.engine(lambda e, it=amendment: e.order(1, it, harness.emperor, harness.chat), until="review")
    told = harness.seen(phase="review")[-1].text
    pieces = [ORDER, "Be formal", "Sign it", "old.txt", "new.txt", "He takes tea", "How code carries out"]
    assert [told.count(piece) for piece in pieces] == [1] * len(pieces)


def test_a_file_that_changes_back_is_shown_again():
    shown, old, new = Shown(), "diff --git a/x b/x\n+old\n", "diff --git a/x b/x\n+new\n"
    sent = [shown.new_in_diff(diff) for diff in (old, new, old, old)]
    assert sent == [(old, False), (new, False), (old, False), ("", True)]


def structure_reviews(harness, **phases):
    harness.script(triage=scripts.fast_track(), **phases)
    harness.say(until="review")
    return [request.body["model"] for request in harness.seen(phase="review")]


def test_the_structure_review_uses_taizis_endpoint_and_price_in_menxias_name(harness):
    with FakeAnthropic(ScriptedCourt(triage=scripts.fast_track()), key="small-key") as small:
        taizi = AgentSettings(model="small", base_url=small.url, api_key=small.key)
        harness.configure(agents={"taizi": taizi}, prices={"small": Price(input=1000, output=0)})
        harness.say(until="work")
    [review] = small.seen(phase="review")
    assert (review.agent, review.body["model"]) == ("menxia", "small") and not harness.seen(phase="review")
    assert ledger.by_agent(harness.store)["menxia"].usd == pytest.approx(0.1)


@pytest.mark.parametrize("choice", ["model", "base_url", "effort", "/model", "model.name"])
def test_the_owners_choice_of_model_holds_for_easy_calls_too(harness, choice):
    own = {"model": DEFAULT_MODEL, "base_url": harness.model.url, "effort": "low"}
    if choice in own:
        harness.configure(agents={"menxia": AgentSettings(**{choice: own[choice]})})
    elif choice == "/model":
        harness.store.transact(lambda tx: preferences.save(tx, Preferences(models={"menxia": DEFAULT_MODEL})))
    else:
        model = harness.settings.model.model_copy(update={"name": DEFAULT_MODEL})
        harness.configure(model=model, agents={"taizi": AgentSettings(model="small")})
    assert structure_reviews(harness) == [DEFAULT_MODEL]


@pytest.mark.parametrize("status", [401, 500])
def test_an_easy_call_that_fails_is_made_to_the_agents_own_model(harness, status):
    assert structure_reviews(harness, review=in_order(error(status), APPROVE)) == [
        DEFAULT_TRIAGE_MODEL,
        DEFAULT_MODEL,
    ]
    assert harness.edict().versions[0].review.approve and not harness.edict().unreviewed
