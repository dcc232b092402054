"""Closed edicts leave Redis, and the owner notices only when asking about space."""

import time
from datetime import date

import pytest

from config.words import Span, plain
from pipeline.rules import triage
from pipeline.runtime.sweeper import expire_edicts
from storage import audit, conversations, dockets, ledger, memory, outbox, sent
from storage.records.chat import Chat, Decision, Say
from storage.records.report import Spend
from storage.store import key
from tests.fakes.anthropic import say
from tests.support import scripts
from tests.support.repos import make_repo
from tests.support.upkeep import archive_all, collect, stored_contents
from tests.support.waiting import until

FIGURES = b"month,total\n" + b"May,17\n" * 200_000


def settle(bot, owner):
    """Do all the work, and wait until everything is sent."""
    bot.work()
    owner.ask("/whoami", "Role: emperor")
    until(lambda: not outbox.chats(bot.store, "telegram"))


@pytest.fixture
def delivered(bot, store, owner):
    owner.send_file("五月.csv", FIGURES, caption="/edict Greet the Café")
    owner.wait_for("#1")
    store.transact(lambda tx: memory.add(tx, memory.memo_of(1), "They like tea."))
    settle(bot, owner)
    return owner.wait_for(lambda message: message.file_name == "hello.txt")


def test_an_archived_edict_is_shown_searched_audited_costed_and_followed_as_before(
    bot, store, owner, delivered, monkeypatch
):
    def seen():
        asked = ["/status 1", "/plan 1", "/audit 1", "/audit", "/cost 1", "/memorials café", "/memory 1"]
        return [
            [owner.ask(command).text for command in asked],
            [audit.entries(store, edict, last) for edict in (None, 1) for last in (None, 3, 25)],
            conversations.tool_calls(store, 1),
            sent.recall(store, Chat(channel="telegram", id=str(owner.chat)), str(delivered.id)),
        ]

    before = seen()
    monkeypatch.setattr(audit, "PART_LINES", 7)
    archive_all(store)
    collect(store)
    own = ["edict:1", "memorial:1", "audit:1", "spend:edict-1", "memory:edict-1"]
    assert not store.redis.exists(*map(key, own)) and not store.redis.keys(key("sent:*"))
    assert not store.redis.keys(key("conversation*:e1*")) and store.redis.llen(audit.LOG) < 7
    assert seen() == before

    owner.say("/files 1")
    assert owner.wait_for(lambda m: m.file_name == "hello.txt" and m.id > delivered.id).data == delivered.data
    expire_edicts(store, time.time())
    collect(store)
    assert conversations.tool_calls(store, 1) == {}
    bot.script.phases["plan"] = scripts.plan(
        scripts.subtask("T1", "more.txt", check="cat more.txt hello.txt *.csv")
    )
    bot.script.phases["triage"] = scripts.edict(follows=1)
    owner.say("Add some more", reply_to=delivered)
    until(lambda: dockets.desk(store, store.get(dockets.EDICTS, 1).chat).steps)
    bot.work()
    later = store.get(dockets.EDICTS, 2)
    assert (later.follows, later.report.status) == (1, "delivered")


def test_what_comes_late_is_added_to_an_archived_edict(store, owner, guest, delivered):
    archive_all(store)
    spent, entries = ledger.edict_spend(store, 1), audit.entries(store, 1)
    late = entries[-1].model_copy(update={"action": "late"})
    store.transact(lambda tx: ledger.record(tx, Spend(calls=1), "gongbu", date.today(), 1))
    store.transact(lambda tx: audit.append(tx, late))
    for _ in range(2):
        assert ledger.edict_spend(store, 1) == spent + Spend(calls=1)
        assert audit.entries(store, 1) == [*entries, late]
        assert audit.entries(store, 1, last=2) == [entries[-1], late]
        archive_all(store)


def test_a_merge_on_offer_outlasts_archiving_and_goes_with_its_edict(bot, store, tmp_path):
    repo = make_repo(tmp_path / "shop", {"README.md": "# Shop\n"})
    owner = bot.open(projects={"shop": {"repo": str(repo)}})
    offers = []
    for number in (1, 2):
        owner.ask("/edict In shop, write a greeting", f"#{number}")
        settle(bot, owner)
        offers.append(owner.wait_for_decision())
    archive_all(store)
    collect(store)
    owner.ask("/delete 2 confirm", "#2 is deleted")
    owner.press(offers[0], "Merge")
    until(lambda: store.get(dockets.EDICTS, 1).steps)
    settle(bot, owner)
    assert (repo / "hello.txt").exists() and dockets.open_decisions(store) == []

    archive_all(store)
    assert not store.redis.exists(dockets.EDICTS.key(1), dockets.DECISIONS.key(1))
    assert dockets.has_worked_on(store, "shop", before=3) and not dockets.has_worked_on(
        store, "shop", before=1
    )
    owner.ask("/decide 1 1", "Merge")


@pytest.mark.parametrize("archived", [True, False])
def test_the_owner_sees_what_takes_the_space_and_deletes_an_edict_with_its_files(
    bot, store, owner, guest, delivered, archived
):
    bot.script.phases["plan"] = scripts.plan(scripts.subtask("T1", "other.txt"))
    owner.ask("/edict Write another", "#2")
    owner.ask("/delete 2 confirm", "still open")
    settle(bot, owner)
    if archived:
        archive_all(store)
    listing = owner.ask("/space", "free")
    assert "#1 Greet the Café · 1.4 MB\n#2" in listing.text
    guest.ask("/delete 1 confirm", "emperor")
    owner.ask("/delete 1 2", "1 2")
    owner.press(listing, 1)
    sure = owner.wait_for("cannot be undone")
    assert store.get(dockets.EDICTS, 1)
    owner.press(sure, 1)
    owner.wait_for("#1 is deleted")
    settle(bot, owner)
    collect(store)

    left = stored_contents(store)
    assert FIGURES not in left and sum(map(len, left)) < 100_000
    for command in ("/status 1", "/files 1", "/delete 1 confirm"):
        owner.ask(command, "no edict #1")
    owner.ask("/memorials café", "No memorial")
    assert dockets.closed_ids(store, 9) == [2] and dockets.endings(store).total() == 1
    assert memory.entries(store, memory.memo_of(1)) == [] and conversations.tool_calls(store, 1) == {}
    owner.say("/files 2")
    assert owner.wait_for(lambda m: m.file_name == "other.txt" and m.id > sure.id).data == delivered.data


@pytest.mark.parametrize("archived", [True, False])
def test_deleting_an_edict_takes_its_decisions_and_details_and_no_others(
    bot, store, owner, delivered, archived
):
    chat = store.get(dockets.EDICTS, 1).chat

    def ask(tx):
        for id, edict, outcome in (1, 1, "Yes"), (2, 1, "No"), (3, 2, "Yes"), (4, 1, None):
            about = {"edict": edict, "kind": "budget", "chat": chat, "owner": None, "outcome": outcome}
            dockets.save_decision(tx, Decision(id=id, text=[], options=[], asked_at=0, dockets=[], **about))
            outbox.post(
                tx, chat, Say(text=[*plain("Why"), Span(kind="detail", text=f"About {edict}")]), edict
            )

    store.transact(ask)
    settle(bot, owner)
    if archived:
        archive_all(store)
    owner.ask("/delete 1 confirm", "deleted")
    assert [each.id for each in store.many(dockets.DECISIONS, range(5))] == [3, 4]
    assert store.redis.mget(store.redis.keys(key("details", "*"))) == [b"About 2"]


def test_deleting_an_expired_edict_lets_no_other_escape_retention(bot, store, owner, delivered):
    expire_edicts(store, time.time())
    owner.ask("/edict Write another", "#2")
    settle(bot, owner)
    owner.ask("/delete 1 confirm", "deleted")
    expire_edicts(store, time.time())
    assert conversations.tool_calls(store, 2) == {}


def test_a_page_of_details_and_a_file_sent_with_small_talk_are_not_kept_for_ever(
    bot, store, owner, delivered, monkeypatch
):
    monkeypatch.setattr(triage, "REMEMBERED", 3)
    collect(store)
    before = sorted(stored_contents(store))
    bot.script.phases["triage"] = say("Good morning.")
    owner.say("/page 1")
    owner.wait_for("edict-1.html")
    owner.send_file("cat.jpg", b"a cat", caption="Look!")
    for number in range(7):
        until(lambda: dockets.desk(store, store.get(dockets.EDICTS, 1).chat).steps)
        bot.work()
        owner.say(f"Hello {number}")
    settle(bot, owner)
    collect(store)
    assert sorted(stored_contents(store)) == before
