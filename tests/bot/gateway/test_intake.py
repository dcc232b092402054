import pytest

from config.text import safe_name
from config.words import plain
from storage import blobs, dockets, inbox, outbox
from storage.records.chat import Say, Send
from storage.records.messages import Inbound
from tests.support.gateway import chat_of
from tests.support.waiting import until


@pytest.fixture
def wait_for_message(store):
    """Waits until taizi's desk for the user's chat holds the text. No worker runs, so it stays there."""

    def wait_for_message(user, text):
        def user_messages():
            desk = dockets.desk(store, chat_of(user))
            found = [step.task.message for step in desk.steps.values()] + desk.queue
            return found if any(text in message.text for message in found) else None

        return until(user_messages)

    return wait_for_message


def test_a_message_stored_before_a_crash_is_handled_after_it(serve, store, owner, wait_for_message):
    inbound = Inbound(id="1", chat=chat_of(owner), sender=str(owner.chat), text="still there?")
    store.transact(lambda tx: inbox.add(tx, inbound))
    with serve():
        wait_for_message(owner, "still there?")
    assert inbox.waiting(store, "telegram") == []


def test_odd_updates_are_set_aside_and_block_nothing(gateway, telegram, store, owner):
    telegram.push(message={"text": "no chat \ud83d"})
    telegram.push(business_hologram={})
    owner.ask("/whoami", "4242")
    assert [entry.reason.split()[0] for entry in outbox.dead_letters(store)] == ["malformed", "unknown"]


def test_an_album_is_one_request_with_its_files_byte_for_byte(serve, store, owner, wait_for_message):
    owner.send_file("../../data.csv", b"\xff\0one", caption="compare these", album="a")
    owner.send_file("data.csv", b"two", album="a")
    owner.send_photo(b"three", album="a")
    with serve():
        (message,) = wait_for_message(owner, "compare these")
    assert [file.name for file in message.files][:2] == ["data.csv", "data-2.csv"]
    assert [blobs.get(store, file.blob) for file in message.files] == [b"\xff\0one", b"two", b"three"]


@pytest.mark.parametrize(("first", "joint"), [("x" * 4096, ""), ("line\n" * 780 + "last", "\n")])
def test_a_split_paste_is_one_request(serve, owner, wait_for_message, first, joint):
    owner.say(first)
    owner.say("do not drop the old table")
    with serve():
        (message,) = wait_for_message(owner, "old table")
    assert message.text == first + joint + "do not drop the old table"


def test_a_short_message_waits_for_no_next_piece(gateway, owner, wait_for_message, monkeypatch):
    monkeypatch.setattr("bot.gateway.intake.NEXT_PIECE_S", 3600)
    owner.say("short")
    assert wait_for_message(owner, "short")[0].text == "short"


def test_a_slow_download_holds_up_only_its_own_chats_messages(
    gateway, telegram, store, owner, wait_for_message
):
    telegram.stall("download")
    owner.send_file("slow.csv", b"data", caption="first")
    owner.say("second")
    owner.ask("/whoami", "4242")
    elsewhere = telegram.user(group=-1)
    elsewhere.say("@sansheng_bot third")
    wait_for_message(elsewhere, "third")
    assert dockets.desk(store, chat_of(owner)).steps == {}
    telegram.heal()
    assert " ".join(message.text for message in wait_for_message(owner, "second")).split() == [
        "first",
        "second",
    ]


@pytest.mark.parametrize(
    ("data", "more", "said"),
    [
        (b"x", {"file_size": 21 * 2**20}, "too large"),
        (bytes(20 * 2**20 + 1), {"file_size": 1}, "too large for this chat service"),
        (b"x", {"file_id": "expired"}, "could not fetch"),
        (b"", {}, "is empty"),
    ],
    ids=["over our limit", "over Telegram's", "expired", "empty"],
)
def test_a_file_that_cannot_be_had_is_named_and_its_caption_kept(
    gateway, owner, wait_for_message, data, more, said
):
    owner.send_file("report.pdf", data, caption="summarise this", **more)
    assert "report.pdf" in owner.wait_for(said).text
    assert wait_for_message(owner, "summarise this")[0].files == []


def test_each_limit_is_refused_in_words(serve, telegram, store, owner):
    for name in "abc":
        owner.send_file(name, b"x", album="a")
    owner.say("x" * 101)
    for _ in range(4):
        owner.say("/whoami")
    with serve(message_chars=100, attachments=2, messages_per_minute=3):
        owner.wait_for("over 3 messages")
        until(lambda: not inbox.waiting(store, "telegram"))
    assert "3 files" in owner.texts[0] and "101 characters" in owner.texts[1] and len(owner.texts) == 4
    assert telegram.called("getFile") == []


def test_an_edit_gets_a_short_answer_and_runs_nothing(gateway, store, owner):
    owner.edit(owner.say("/whoami"), "/edict delete everything")
    owner.wait_for("does not run it again")
    assert dockets.open_edicts(store) == [] and len(owner.texts) == 2


def test_in_a_group_only_what_is_meant_for_the_bot_is_heard(gateway, telegram, post, wait_for_message):
    member = telegram.user(group=-1, topic=5)
    post(member, Say(text=plain("About edict 3")), edict=3)
    report = member.wait_for("About edict 3")
    member.send_file("private.txt", b"x", caption="between us")
    telegram.user(666, group=-1, topic=5).say("lunch?")
    member.say("make it blue", reply_to=report)
    (message,) = wait_for_message(member, "make it blue")
    assert (message.text, message.about) == ("make it blue", 3)
    member.ask("/whoami@sansheng_bot", "4242")
    assert len(telegram.messages) == 2 and telegram.called("getFile") == []


def test_a_group_keeps_its_business_when_it_becomes_a_supergroup(gateway, telegram, post, wait_for_message):
    old, new = telegram.user(group=-1), telegram.user(group=-1001)
    telegram.migrate(-1, -1001)
    new.say("@sansheng_bot how is it going?")
    wait_for_message(old, "how is it going?")
    post(old, Say(text=plain("The report")))
    new.wait_for("The report")
    assert telegram.refusals == []


def test_every_reply_to_an_order_from_a_topic_goes_there(gateway, telegram, store, post):
    member = telegram.user(group=-1, topic=5)
    member.ask("/edict@sansheng_bot Fix the login page", "received")
    member.ask("/pause 1", "is paused")
    post(member, Send(file=blobs.put_file(store, "a.txt", b"a")))
    member.wait_for("a.txt")
    assert dockets.open_edicts(store)[0].chat == chat_of(member)
    assert {message.thread for message in telegram.messages} == {5}


def test_the_typing_sign_shows_while_taizi_thinks(gateway, telegram):
    telegram.user(group=-1, topic=5).say("@sansheng_bot hello")
    call = telegram.wait(lambda: telegram.called("sendChatAction"))[0]
    assert call.params == {"chat_id": -1, "message_thread_id": 5, "action": "typing"}


@pytest.mark.parametrize(
    ("given", "safe"),
    [
        ("销售 2026 (final).xlsx", "销售 2026 (final).xlsx"),
        ("..\\..\\boot.ini", "boot.ini"),
        ("..", "file"),
        (".GIT", "_git"),
        (".gitignore", ".gitignore"),
        ("-rf\n\0\u202e.txt", "_rf___.txt"),
        ("字" * 200 + ".csv", "字" * 60 + ".csv"),
    ],
)
def test_file_names_are_made_safe(given, safe):
    assert safe_name(given) == safe


@pytest.mark.parametrize(("typed", "answer"), [("stop", "is paused"), ("/cancel 1", "is cancelled")])
def test_stopping_an_order_by_a_reply_to_it_waits_for_no_file_and_no_model(
    gateway, telegram, owner, typed, answer
):
    order = owner.send_file("a.csv", b"a", caption="/edict Chart this")
    owner.wait_for("#1 received")
    telegram.stall("download")
    owner.say(typed, reply_to=order)
    owner.wait_for(answer)


def test_a_reply_to_someones_file_brings_it_along_only_if_the_bot_is_asked(
    gateway, telegram, store, wait_for_message
):
    member, stranger = telegram.user(group=-1), telegram.user(666, group=-1)
    posted = stranger.send_file("minutes.txt", b"minutes", caption="/cancel@other_bot")
    member.say("thanks", reply_to=posted)
    member.say("@sansheng_bot summarise this", reply_to=posted)
    (message,) = wait_for_message(member, "summarise this")
    files = {file.name: blobs.get(store, file.blob) for file in message.files}
    assert files == {"quoted-message.txt": b"/cancel@other_bot", "minutes.txt": b"minutes"}
    assert len(telegram.called("getFile")) == 1
