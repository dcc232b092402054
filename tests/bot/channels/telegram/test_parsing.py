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


def test_a_reply_chain_is_no_topic():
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


def paragraph(text):
    return {"type": "paragraph", "text": text}


RICH = {
    "blocks": [
        {
            "type": "heading",
            "size": 1,
            "text": ["Fix ", {"type": "bold", "text": {"type": "code", "text": "a"}}],
        },
        paragraph(
            [{"type": "url", "text": "spec", "url": "https://example.com"}, {"type": "anchor", "name": "x"}]
        ),
        {"type": "list", "items": [{"label": "1.", "has_checkbox": True, "blocks": [paragraph("test")]}]},
        {"type": "pre", "language": "sh", "text": "make"},
        {"type": "table", "cells": [[{"text": "n"}, {"align": "left"}]]},
        {"type": "divider"},
        {"type": "blockquote", "blocks": [paragraph("said")], "credit": "Ann"},
        {
            "type": "details",
            "summary": "More",
            "blocks": [{"type": "mathematical_expression", "expression": "x^2"}],
        },
        {
            "type": "collage",
            "blocks": [{"type": "photo", "photo": [{"file_id": "p"}], "caption": {"text": "shot"}}],
        },
        {"type": "not_yet_invented", "text": "end"},
    ]
}
READ = (
    "Fix a\n\nspec (https://example.com)\n\n1. [ ] test\n\n```sh\nmake\n```\n\n| n |  |\n\n> said\n> Ann\n\n"
    "More\nx^2\n\nshot\n\nend"
)


def test_a_rich_message_is_read_with_its_files_also_when_it_is_replied_to_or_edited():
    inbound = wait_for_message(rich_message=RICH)
    assert (inbound.kind, inbound.text, [file.ref for file in inbound.attachments]) == (
        "message",
        READ,
        ["p"],
    )
    original = {"message_id": 8, "chat": GROUP, "from": {"id": 7}, "rich_message": RICH}
    words, photo = wait_for_message(text="this", reply_to_message=original).quoted
    assert (words.text, photo.ref) == (READ, "p")
    edited = parse({"edited_message": original}, ME)
    assert (edited.kind, edited.text) == ("edit", READ)


def test_a_rich_message_can_be_a_command_and_waits_for_no_second_piece():
    blocks = [paragraph([{"type": "bot_command", "text": "/edict@court_bot"}, " " + "x" * 5000])]
    inbound = wait_for_message(rich_message={"blocks": blocks})
    assert inbound.text.startswith("/edict x") and inbound.addressed and inbound.runs_on is None
