import pytest

from bot.channels.telegram.parsing import Identity, parse
from bot.channels.wire import Malformed

ME = Identity(1, "Court_bot")
GROUP = {"id": -5, "type": "supergroup"}


def wait_for_message(**fields):
    return parse({"message": {"message_id": 9, "chat": GROUP, "from": {"id": 7}} | fields}, ME)


@pytest.mark.parametrize(
    ("typed", "text", "addressed"),
    [
        ("/status@court_BOT 3", "/status 3", True),
        ("@court_bot /status", "/status", True),
        ("@court_bot，修复登录页", "修复登录页", True),
        ("请@court_bot看看", "请@court_bot看看", True),
        ("fix it @court_bot", "fix it", True),
        ("@court_bot2 hello", "@court_bot2 hello", False),
        ("mail me@court_bot", "mail me@court_bot", False),
    ],
)
def test_a_mention_addresses_the_bot_and_is_taken_off(typed, text, addressed):
    inbound = wait_for_message(text=typed)
    assert (inbound.text, inbound.addressed) == (text, addressed)


def test_another_bots_command_and_service_messages_are_ignored():
    assert wait_for_message(text="/status@other_bot") is None
    assert wait_for_message(pinned_message={}) is None


def test_case_27_a_reply_chain_is_no_topic():
    assert wait_for_message(text="x", message_thread_id=4).chat.thread is None
    assert wait_for_message(text="x", message_thread_id=4, is_topic_message=True).chat.thread == "4"


def test_a_message_in_a_topic_that_the_bot_made_is_no_reply_to_it():
    creation = {"message_id": 4, "from": {"id": ME.id}, "forum_topic_created": {}}
    assert not wait_for_message(text="x", reply_to_message=creation).addressed


def test_a_hidden_address_is_written_out():
    link = {"type": "text_link", "offset": 3, "length": 4, "url": "https://a.example"}
    assert wait_for_message(text="😀 this page", entities=[link]).text == "😀 this (https://a.example) page"


def test_half_a_surrogate_pair_can_be_stored():
    assert '"a?b"' in wait_for_message(text="a\ud83db").model_dump_json()


@pytest.mark.parametrize(
    "update",
    [{"poll": {}}, {"message": None}, {"message": {"text": "x"}}, {"callback_query": {"id": "1"}}, [], None],
)
def test_what_cannot_be_understood_is_malformed(update):
    with pytest.raises(Malformed):
        parse(update, ME)


def test_anonymous_senders_do_not_share_one_identity():
    stand_in = {"from": {"id": 1087968824, "first_name": "Group"}, "text": "/pair CODE"}
    ours, theirs = (wait_for_message(sender_chat={"id": id, "title": "Team"}, **stand_in) for id in (-5, -6))
    assert (ours.sender, ours.name, theirs.sender) == ("-5", "Team", "-6")
