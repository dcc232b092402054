import math
import time
from dataclasses import replace
from datetime import date

import pytest

from bot.channels.telegram.channel import TelegramChannel
from config.words import plain
from storage import dockets, ledger, outbox
from storage.records.chat import Person, Progress, Say
from storage.records.edict import Edict, State, Subtask
from storage.records.forms import SubtaskSpec, TodoItem
from storage.records.report import Spend
from tests.support.gateway import chat_of, on_telegram
from tests.support.waiting import until


class Unhurried(TelegramChannel):
    def pace(self, chat):
        return 0


@pytest.fixture
def unhurried(serve, settings, telegram):
    return lambda: serve(Unhurried(on_telegram(settings, telegram).telegram))


@pytest.fixture
def change(store, owner):
    def change(**fields):
        edict = Edict(
            **{"key": "e1", "id": 1, "title": "Fix the login page", "summary": "", "request": ""},
            chat=chat_of(owner),
            sender=Person(channel="telegram", id=str(owner.chat)),
            created_at=time.time(),
            **fields,
        )
        store.transact(lambda tx: (dockets.save(tx, edict), outbox.post(tx, edict.chat, Progress(), 1)))

    return change


def working():
    spec = SubtaskSpec(id="a", assigned_to="gongbu", description="Write it", paths=[], acceptance_criteria=[])
    todo = [TodoItem(text="parse", status="done"), TodoItem(text="print", status="in_progress")]
    subtask = Subtask(spec=spec, assigned_to="gongbu", paths=[], state="in_progress", todo=todo)
    return {"state": State.DOING, "subtasks": {"a": subtask}}


def test_changes_coalesce_into_one_message_that_is_edited_across_restarts(
    unhurried, telegram, store, owner, change
):
    for _ in range(20):
        change(state=State.ZHONGSHU)
    with unhurried():
        message = owner.wait_for("#1 received: Fix the login page")
        until(lambda: not outbox.stale_progress(store, chat_of(owner)))
    assert message.edits == 0
    store.transact(lambda tx: ledger.record(tx, Spend(usd=0.25), "gongbu", date.today(), 1))
    change(**working())
    with unhurried():
        telegram.wait(lambda: message.edits)
    assert owner.messages == [message]
    assert all(part in message.text for part in ("Write it", "✓ parse", "▸ print", "$0.25"))


def test_the_report_lands_while_progress_waits_out_a_rate_limit(unhurried, telegram, owner, change, post):
    with unhurried():
        change(state=State.ZHONGSHU)
        owner.wait_for("#1")
        fault = telegram.fail("editMessageText", 429, "Too Many Requests", retry_after=600)
        change(**working())
        telegram.wait(lambda: fault.hits)
        change(state=State.DONE)
        post(owner, Say(text=plain("The report")))
        owner.wait_for("The report")
    assert len(telegram.called("editMessageText")) == 1


def test_a_late_receipt_is_still_the_only_progress_message(
    short_holds, unhurried, telegram, store, owner, change, post
):
    telegram.fail("sendMessage", times=math.inf, when=lambda params: params["text"] == "The receipt")
    post(owner, Say(text=plain("The receipt"), receipt=1), 1)
    change(**working())
    with unhurried():
        until(lambda: not outbox.stale_progress(store, chat_of(owner)))
        telegram.heal()
        telegram.wait(lambda: any("Write it" in text for text in owner.texts))
    assert [message.edits for message in owner.messages if "Write it" in message.text] == [1]


def test_edits_are_rationed(gateway, telegram, owner, change):
    change(state=State.ZHONGSHU)
    message = owner.wait_for("#1")
    change(state=State.MENXIA)
    change(**working())
    telegram.wait(lambda: "Write it" in message.text)
    (edit,) = telegram.called("editMessageText")
    assert edit.at - message.at >= 1


def test_an_edict_that_closed_unseen_gets_no_progress_message(unhurried, store, owner, change):
    change(state=State.DONE)
    with unhurried():
        until(lambda: not outbox.stale_progress(store, chat_of(owner)))
    assert owner.messages == []


def test_without_edits_only_the_start_of_work_and_of_its_checking_are_announced(
    serve, settings, telegram, store, owner, change
):
    channel = Unhurried(on_telegram(settings, telegram).telegram)
    channel.traits = replace(channel.traits, edits=False, milestones=True)
    states = (
        "Taizi Zhongshu Menxia Zhongshu Blocked Assigned Next Doing Blocked Doing Review PendingConfirm Done"
    )
    with serve(channel):
        for state in states.split():
            change(**working() | {"state": State(state)})
            until(lambda: not outbox.stale_progress(store, chat_of(owner)))
    assert owner.texts == [
        "🔨 #1 Work is under way.\n• gongbu (code) · Write it",
        "🔎 #1 The work is in, and is being checked.",
    ]


def test_what_is_kept_of_a_progress_message_expires(unhurried, store, owner, change):
    change(state=State.ZHONGSHU)
    with unhurried():
        owner.wait_for("#1")
        until(lambda: not outbox.stale_progress(store, chat_of(owner)))
    assert min(map(store.redis.ttl, store.redis.keys("sansheng:*shown*"))) > 0
