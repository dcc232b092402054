"""Faults that last: what overtakes, what is told, and what can be had again."""

import json
import math
import time

import pytest

from bot.gateway.delivery import SendOrder
from config.words import own
from storage import blobs, outbox
from storage.errors import FilesUnavailable
from storage.records.chat import Chat, Say, Send, Settle
from storage.records.messages import Delay, Outbound
from storage.store import key
from tests.bot.gateway.test_delivery import question, say
from tests.support.gateway import chat_of
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("short_holds")


@pytest.fixture
def file(store):
    return lambda name: Send(file=blobs.put_file(store, name, b"data"))


@pytest.fixture
def queue(store, owner):
    return lambda: outbox.waiting(store, chat_of(owner))


def age(store, queue, seconds):
    def backdate(tx):
        for each in outbox.watch(tx, queue()[0].chat):
            if each.delay:
                each.delay.since = time.time() - seconds
                outbox.update(tx, each)

    store.transact(backdate)


@pytest.mark.parametrize("status", [504, 400])
def test_a_report_goes_alone_when_it_cannot_go_with_its_file(
    serve, telegram, owner, post, file, queue, status
):
    telegram.fail("sendDocument", status, when=lambda params: "caption" in params)
    post(owner, Say(text=own("The report"), heads_files=True))
    post(owner, file("a.txt"))
    with serve():
        until(lambda: not queue())
    assert [(m.text, m.file_name, m.silent) for m in owner.messages] == [
        ("The report", None, False),
        ("", "a.txt", True),
    ]


def test_text_overtakes_more_failing_files_than_are_read_at_first(serve, telegram, owner, post, file, queue):
    telegram.fail("sendDocument", 504, "Gateway Timeout", times=math.inf)
    names = [f"{number}.txt" for number in range(outbox.HEAD + 2)]
    for name in names:
        post(owner, file(name))
    post(owner, say("The last"))
    with serve():
        owner.wait_for("The last")
        telegram.heal()
        until(lambda: not queue())
    assert sorted(owner.files) == sorted(names) and owner.texts.count("The last") == 1


def test_text_overtakes_files_that_keep_failing_which_are_told_of_once_and_come_later(
    serve, telegram, owner, post, file, queue
):
    telegram.fail("sendDocument", 504, "Gateway Timeout", times=math.inf)
    for name in ("a.txt", "b.txt"):
        post(owner, file(name))
    with serve():
        owner.ask("/whoami", "4242")
        until(lambda: [each.delay and each.delay.told for each in queue()] == [True, True])
    with serve():
        owner.ask("/whoami", "4242")
        telegram.heal()
        until(lambda: not queue())
    notices = "".join(text for text in owner.texts if "keep trying" in text)
    assert notices.count("a.txt") == notices.count("b.txt") == 1 and "Gateway Timeout" in notices
    assert sorted(message.file_name for message in owner.messages if message.data) == ["a.txt", "b.txt"]


@pytest.mark.parametrize("answer", ["Bad Gateway", [], 502])
def test_a_proxys_answer_that_is_no_json_object_is_retried(gateway, telegram, store, owner, post, answer):
    telegram.fail("sendMessage").rejection.reply = answer
    post(owner, say("Good morning"))
    owner.wait_for("Good morning")
    assert outbox.dead_letters(store) == []


def test_a_file_waits_out_a_fault_of_the_file_store(gateway, owner, post, file, monkeypatch):
    def fail(*_):
        raise FilesUnavailable("The files cannot be used.")

    with monkeypatch.context() as outage:
        outage.setattr(blobs, "get", fail)
        post(owner, file("a.txt"))
        assert "cannot be used" in owner.wait_for("keep trying").text
    until(lambda: [message.data for message in owner.messages if message.data] == [b"data"])


@pytest.mark.parametrize("fault", ["fails", "hangs", "is told to wait an hour"])
def test_no_kind_of_fault_in_a_file_or_an_edit_holds_up_text(gateway, telegram, owner, post, file, fault):
    for method in ("sendDocument", "editMessageText"):
        if fault == "hangs":
            telegram.stall(method, math.inf)
        elif fault == "fails":
            telegram.fail(method, times=math.inf)
        else:
            telegram.fail(method, 429, "Too Many Requests", math.inf, retry_after=3600)
    for body in (question(), file("a"), file("b"), Settle(decision=7, outcome=own("Yes.")), say("later")):
        post(owner, body)
    owner.wait_for("later")
    telegram.wait(lambda: telegram.called("sendDocument"))
    assert fault == "fails" or len(telegram.called("sendDocument")) == 1


def test_one_bad_text_or_file_holds_up_no_other(gateway, telegram, owner, post, file):
    telegram.fail("sendMessage", times=math.inf, when=lambda params: params["text"] == "cursed")
    telegram.fail("sendDocument", times=math.inf, when=lambda params: params["document"][0] == "cursed.txt")
    for body in (say("cursed"), file("cursed.txt"), say("fine"), file("fine.txt")):
        post(owner, body, 3)
    for wanted in ("fine", "fine.txt", "a message about #3"):
        owner.wait_for(wanted)


def test_after_an_outage_text_comes_in_order_with_no_stale_notice(serve, telegram, store, owner, post, queue):
    telegram.fail("sendMessage", times=math.inf)
    for number in range(3):
        post(owner, say(f"m{number}"))
    with serve():
        until(lambda: all(each.delay and each.delay.told for each in queue()[:3]))
    age(store, queue, 2 * 86400)
    with serve():
        before = len(telegram.called("sendMessage"))
        telegram.wait(lambda: len(telegram.called("sendMessage")) > before + 3)
    telegram.heal()
    with serve():
        until(lambda: not queue())
    assert owner.texts == ["m0", "m1", "m2"] and outbox.dead_letters(store) == []


def test_older_text_is_tried_first_and_is_not_overtaken_while_the_connection_is_down():
    chat = Chat(channel="telegram", id="1")
    old = Outbound(id="old", chat=chat, body=say("old"), delay=Delay(since=0))
    new = Outbound(id="new", chat=chat, body=say("new"))
    order = SendOrder(retry_at={"old": math.inf})
    assert order.next([old, new], set(), online=True) == old
    order.tried.add("old")
    assert order.next([old, new], set(), online=True) == new
    assert order.next([old, new], set(), online=False) is None


def test_a_file_is_given_up_after_a_day_and_can_be_asked_for(
    serve, telegram, store, owner, post, file, queue
):
    telegram.fail("sendDocument", times=math.inf)
    post(owner, file("a.txt"))
    with serve():
        owner.wait_for("keep trying")
    age(store, queue, 23 * 3600)
    before = len(telegram.called("sendDocument"))
    with serve():
        telegram.wait(lambda: len(telegram.called("sendDocument")) > before)
        owner.ask("/whoami", "4242")
    assert outbox.dead_letters(store) == []
    age(store, queue, 25 * 3600)
    with serve():
        assert "a.txt" in owner.wait_for("/resend 1").text
        telegram.heal()
        owner.say("/resend 1")
        assert until(lambda: owner.files) == {"a.txt": b"data"}


def test_a_message_that_is_taken_and_never_answered_shows_twice_at_most(
    serve, telegram, store, owner, post, queue, monkeypatch
):
    monkeypatch.setattr("bot.channels.telegram.channel.SEND_S", 0.3)
    telegram.stall("sendMessage", math.inf, lambda params: params["text"] == "report", taken=True)
    post(owner, say("report"))
    with serve():
        assert "/resend 1" in owner.wait_for("may not have arrived").text
        until(lambda: not queue())
    assert owner.texts.count("report") == 2


def test_an_outcome_is_said_while_edits_fail_and_the_buttons_go_later(gateway, telegram, owner, post, queue):
    telegram.fail("editMessageText", times=math.inf)
    post(owner, question())
    post(owner, Settle(decision=7, outcome=own("Yes."), typed_in=chat_of(owner)))
    owner.wait_for("Yes.")
    telegram.heal()
    until(lambda: not queue())
    assert owner.texts == ["Go ahead?\n\nYes.", "Yes."] and not owner.messages[0].buttons


def test_an_outcome_waits_for_its_late_question(gateway, telegram, owner, post, queue):
    telegram.fail("sendMessage", times=math.inf, when=lambda params: "Go ahead" in params["text"])
    for body in (question(), Settle(decision=7, outcome=own("Yes.")), say("later")):
        post(owner, body)
    owner.wait_for("later")
    telegram.heal()
    until(lambda: not queue())
    assert owner.wait_for("Go ahead?\n\nYes.").buttons == []


def test_an_entry_of_the_first_release_is_sent_and_a_damaged_one_blocks_nothing(
    serve, telegram, store, owner, post, queue
):
    chat, body = chat_of(owner).model_dump(), say("old").model_dump()
    released = json.dumps({"id": "1", "chat": chat, "body": body, "edict": None, "parts_sent": 0})
    store.redis.rpush(key("outbox", chat_of(owner).key), b'{"id": \xff', released)
    post(owner, say("new"))
    telegram.fail("sendMessage", times=4, when=lambda params: params["text"] == "old")
    with serve():
        for wanted in ("old", "new", "damaged"):
            owner.wait_for(wanted)
        until(lambda: outbox.is_empty(store, chat_of(owner)))
    assert owner.texts.count("old") == 1
