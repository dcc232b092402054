"""What waits for the owner: who is asked, in what order, and for how long."""

import pytest

from bot.commands.dispatch import execute, parse
from pipeline.rules import events as ev
from pipeline.runtime.merge_watch import MergeWatch
from storage import dockets, outbox, people
from storage.records.chat import Chat, Person, UserMessage
from storage.records.docket import Overspend
from tests.pipeline.test_engine import GUEST, GUEST_CHAT, Court
from tests.support.sim import CHAT, EMPEROR

DAY_SPENT = ev.OverBudget(Overspend(scope="daily", period="2026-12-25", unit="usd", spent=20, base=20))


@pytest.fixture
def court(store, settings):
    return Court(store, settings)


def replies(court, text):
    before, message = len(court.said()), UserMessage(chat=CHAT, sender=EMPEROR, text=text)
    court.store.transact(lambda tx: execute(tx, court.settings, parse(text), message))
    return court.said()[before:]


def offers(court, count):
    court.configure(projects={"shop": {"repo": "shop"}})
    for id in range(1, count + 1):
        court.open_edict("In shop, add search")
        court.to("the end", id)


def test_a_question_that_holds_work_up_comes_before_any_offer(court):
    offers(court, 10)
    court.open_edict()
    court.to("plan", 11).end(DAY_SPENT, "e11")
    for command in "/status", "/board", "/court":
        assert "budget is spent" in replies(court, command)[0]
    asked = replies(court, "/decide")
    assert "budget is spent" in asked[0] and "#10" in asked[1]


def test_an_offer_expires_and_a_question_does_not(court):
    offers(court, 1)
    court.open_edict()
    court.to("plan", 2).end(DAY_SPENT, "e2")
    MergeWatch(court.store, court.settings).look()
    assert len(dockets.open_decisions(court.store)) == 2
    court.configure(limits={"offer_days": 1e-12})
    MergeWatch(court.store, court.settings).look()
    assert [each.kind for each in dockets.open_decisions(court.store)] == ["budget"]
    assert "Expired" in replies(court, "/decide 1 1")[0]
    assert (court.edict().questions, court.edict().steps) == ({}, {})


@pytest.mark.parametrize("docket", ["e1", dockets.desk_key(GUEST_CHAT)])
def test_when_a_guest_spends_the_days_budget_an_owner_who_never_spoke_is_asked(court, docket):
    court.configure(telegram={"token": "1:a", "emperors": ["1"], "guests": ["2"]})
    court.open_edict(sender=GUEST, chat=GUEST_CHAT)
    court.receive("Hello", GUEST, GUEST_CHAT)
    court.to("plan").end(DAY_SPENT, docket)
    assert "budget is spent" in court.said()[0] and "One has been asked" in court.said(GUEST_CHAT)[-1]
    court.decide(1, 1)
    assert dockets.load(court.store, docket).held is None


def test_an_owner_on_feishu_is_asked_in_their_private_chat(court):
    court.configure(feishu={"app_id": "a", "app_secret": "b", "emperors": ["ou_1"]})
    court.store.redis.set(people.private_chat_key(Person(channel="feishu", id="ou_1")), "oc_1")
    court.open_edict(sender=GUEST, chat=GUEST_CHAT)
    court.to("plan").end(DAY_SPENT)
    assert outbox.waiting(court.store, Chat(channel="feishu", id="oc_1"))[0].body.decision == 1


def test_setting_the_edict_limit_ends_the_raises_of_open_edicts(court):
    court.open_edict()
    court.to("plan").end(ev.OverBudget(Overspend(scope="edict", unit="usd", spent=50, base=5)))
    court.decide(1, 1)
    assert court.edict().allowance == 11
    replies(court, "/budget edict 5")
    assert court.edict().allowance == 1
