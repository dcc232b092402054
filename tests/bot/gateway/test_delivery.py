import math

import pytest

from config.words import markdown, own, plain
from storage import blobs, outbox
from storage.records.chat import Button, File, Say, Send, Settle
from tests.support.gateway import chat_of
from tests.support.waiting import until

PNG = b"\x89PNG\r\n\x1a\n" + b"\0" * 20


def say(text):
    return Say(text=plain(text))


def question(text="Go ahead?", decision=7):
    buttons = [
        Button(label=label, command=f"/decide {decision} {n}") for n, label in enumerate(["Yes", "No"], 1)
    ]
    return Say(text=plain(text), buttons=buttons, decision=decision)


def test_messages_posted_while_down_land_in_order_through_errors(serve, telegram, owner, post):
    for number in range(5):
        post(owner, say(f"m{number}"))
    telegram.fail("sendMessage", times=2)
    telegram.fail("sendMessage", 500, "Internal", when=lambda params: params["text"] == "m3")
    with serve():
        owner.wait_for("m4")
    assert owner.texts == [f"m{number}" for number in range(5)]


def test_a_long_queue_is_sent_in_order_without_being_read_whole(serve, store, owner, post, monkeypatch):
    texts, sizes, lrange = [f"m{number}" for number in range(2 * outbox.HEAD)], [], store.redis.lrange
    for text in texts:
        post(owner, say(text))

    def counted(*arguments):
        sizes.append(len(lines := lrange(*arguments)))
        return lines

    monkeypatch.setattr(store.redis, "lrange", counted)
    with serve():
        owner.wait_for(texts[-1])
    assert owner.texts == texts and max(sizes) == outbox.HEAD


def test_a_rate_limit_is_waited_out_as_told(gateway, telegram, owner, post):
    telegram.fail("sendMessage", 429, "Too Many Requests", retry_after=1)
    post(owner, say("late"))
    owner.wait_for("late")
    refused, accepted = telegram.called("sendMessage")
    assert accepted.at - refused.at >= 1


def test_one_chats_trouble_delays_no_other(gateway, telegram, owner, post):
    other = telegram.user(7)
    telegram.stall("sendMessage", when=lambda params: params["chat_id"] == owner.chat)
    post(owner, say("stuck"))
    post(other, say("free"))
    other.wait_for("free")
    assert owner.texts == []
    telegram.heal()
    owner.wait_for("stuck")


def test_a_message_that_can_never_land_is_set_aside_and_blocks_nothing(gateway, telegram, store, owner, post):
    telegram.blocked.add(owner.chat)
    post(owner, say("unwanted"))
    (entry,) = until(lambda: outbox.dead_letters(store))
    assert "blocked" in entry.reason and entry.outbound.body == say("unwanted")
    until(lambda: not outbox.waiting(store, chat_of(owner)))
    telegram.blocked.clear()
    post(owner, say("welcome back"))
    assert owner.wait_for().text == "welcome back" and outbox.dead_letters(store) == [entry]
    owner.ask("/status", "/resend 1")


def test_a_split_message_resumes_after_a_restart_at_the_part_that_failed(serve, telegram, owner, post):
    text = "😀" * 4096 + "end" + "😀" * 900
    fault = telegram.fail("sendMessage", times=math.inf, when=lambda params: "end" in params["text"])
    post(owner, say(text))
    with serve():
        telegram.wait(lambda: fault.hits)
    telegram.heal()
    with serve():
        owner.wait_for("end")
    assert "".join(owner.texts) == text and telegram.refusals == []


def test_refused_markup_is_resent_as_plain_text(gateway, telegram, owner, post):
    telegram.fail("sendMessage", 400, "Bad Request: can't parse entities", when=lambda p: "entities" in p)
    post(owner, Say(text=markdown("**List<String>** in `__init__.py`")))
    message = owner.wait_for()
    assert (message.text, message.entities) == ("List<String> in __init__.py", [])


def test_very_long_text_goes_as_a_file_and_keeps_its_buttons(gateway, owner, post):
    text = "line of text\n" * 5000
    post(owner, question(text))
    assert len(owner.wait_for_decision().text) < 1000
    assert owner.files == {"message.md": text.encode()}


def test_files_arrive_and_those_that_cannot_are_named(gateway, telegram, store, owner, post):
    for name, data in {"out/报告.md": b"# hi", "chart.png": PNG, "odd.png": PNG, "__init__.py": b""}.items():
        post(owner, Send(file=blobs.put_file(store, name, data)))
        if name == "chart.png":
            owner.wait_for(name)
            telegram.fail("sendPhoto", 400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
    post(owner, Send(file=File(name="huge.bin", blob="unread", size=60 * 10**6)))
    post(owner, Send(file=File(name="gone.txt", blob="gone", size=1)))
    owner.wait_for("gone.txt")
    assert owner.files == {"报告.md": b"# hi", "chart.png": PNG, "odd.png": PNG}
    assert [message.file_name for message in owner.messages if message.photo] == ["chart.png"]
    assert "__init__.py is an empty file" in owner.texts[0] and "huge.bin is 60.0 MB" in owner.texts[1]


def test_an_outcome_replaces_the_buttons_on_every_message_that_asked(serve, telegram, owner, post):
    elsewhere = telegram.user(group=-9, topic=3)
    with serve():
        for user in (owner, owner, elsewhere):
            post(user, question())
        asked = [user.wait_for_decision() for user in (owner, owner, elsewhere)]
        assert all(message.text == "Go ahead?" for message in asked)
    with serve():
        post(owner, Settle(decision=7, outcome=own("Yes.")))
        telegram.wait(lambda: all(message.edits for message in asked))
    assert [(message.text, message.buttons) for message in telegram.messages] == [
        ("Go ahead?\n\nYes.", [])
    ] * 3


@pytest.mark.parametrize(
    ("length", "outcome"), [(4093, "Yes."), (4000, "Because " * 40)], ids=["full", "long"]
)
def test_an_outcome_that_outgrows_its_message_loses_nothing(gateway, store, owner, post, length, outcome):
    post(owner, question("x" * length))
    post(owner, Settle(decision=7, outcome=own(outcome)))
    until(lambda: not outbox.waiting(store, chat_of(owner)))
    assert owner.texts == ["x" * length, outcome]
    assert not any(message.buttons for message in owner.messages)


def test_the_outcome_of_a_deleted_question_comes_as_a_new_message(gateway, telegram, owner, post):
    post(owner, question())
    telegram.messages.remove(owner.wait_for_decision())
    post(owner, Settle(decision=7, outcome=own("Yes.")))
    assert owner.wait_for().text == "Yes."


def test_messages_follow_a_group_that_migrated_while_the_bot_was_down(gateway, telegram, post):
    old, new = telegram.user(group=-1), telegram.user(group=-1001)
    telegram.migrations[-1] = -1001
    post(old, say("one"))
    post(old, say("two"))
    new.wait_for("two")
    assert new.texts == ["one", "two"] and len(telegram.refusals) == 1


def test_messages_for_a_deleted_topic_go_to_its_group(gateway, telegram, post):
    topic = telegram.user(group=-1, topic=5)
    telegram.topics.clear()
    post(topic, say("report"))
    assert telegram.user(group=-1).wait_for().text == "report"


@pytest.mark.parametrize(
    "unknown",
    [
        (404, {"ok": False, "description": "Not Found"}),
        (200, {"ok": False}),
        (200, {"ok": True, "result": True}),
    ],
    ids=["404", "an error in a 200", "a bare true"],
)
def test_a_server_that_lacks_a_method_blocks_no_chat(
    serve, telegram, store, owner, post, monkeypatch, unknown
):
    known, handle = ("getMe", "getUpdates", "sendMessage", "sendDocument"), telegram.handle
    monkeypatch.setattr(telegram, "handle", lambda *call: handle(*call) if call[1] in known else unknown)
    post(owner, question())
    post(owner, Settle(decision=7, outcome=own("Yes.")))
    post(owner, Send(file=blobs.put_file(store, "chart.png", PNG)))
    with serve():
        owner.ask("/whoami", "4242")
    assert owner.files == {"chart.png": PNG} and outbox.dead_letters(store) == []


def test_a_file_that_telegram_no_longer_has_is_not_blamed_on_the_token(gateway, telegram, owner):
    telegram.fail("download", 404, "Not Found")
    owner.send_file("a.txt", b"a")
    assert "token" not in owner.wait_for("could not fetch").text


def test_a_chat_whose_messages_were_sent_leaves_nothing_behind_for_ever(gateway, telegram, store):
    def lasting():
        return {name for name in store.redis.scan_iter() if store.redis.ttl(name) == -1}

    telegram.user(600).ask("hello", "private")
    until(lambda: not outbox.chats(store, "telegram"))
    before = lasting()
    for id in (601, 602):
        telegram.user(id).ask("hello", "private")
    until(lambda: lasting() <= before)
