import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from bot.channels.protocol import Page
from bot.channels.segments import text_of, unstyled, utf16_length
from bot.channels.styling import styled
from bot.channels.telegram.channel import TelegramChannel
from bot.channels.telegram.rendering import WORD_JOINER, render
from bot.gateway.layout import paginate
from config.words import markdown, own, plain
from storage.records.chat import Button
from tests.fakes.telegram import Message, checked_content

PIECES = [
    " **b** ",
    " *i* ",
    " `c` ",
    "\n```\n/x @y\n```\n",
    " @name ",
    " /cancel ",
    " **@**name ",
    "😀",
    "文" * 90,
]


def shown(page):
    given = {name: value for name, value in render(page).items() if value is not None}
    return Message(1, 1, None, **checked_content(given))


def live_triggers(message):
    units = bytearray(message.text.encode("utf-16-le"))
    for entity in message.entities:
        if entity["type"] in ("code", "pre"):
            start, length = 2 * entity["offset"], entity["length"]
            units[start : start + 2 * length] = b"#\0" * length
    return re.findall(r"(?<!\w)[@/][a-z]+", units.decode("utf-16-le"))


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6), st.sampled_from([1, 30, 130]))
@example([PIECES[3], " @name "], 130)
def test_every_page_is_accepted_whole_with_no_live_mention_or_command(pieces, times):
    for runs in paginate(styled(markdown("".join(pieces) * times)), TelegramChannel.traits):
        for page in (Page(runs), Page(unstyled(runs), plain=True)):
            message = shown(page)
            assert message.text.replace(WORD_JOINER, "") == text_of(runs)
            assert utf16_length(message.text) <= 4096
            assert live_triggers(message) == []


def test_only_the_bots_own_commands_can_be_tapped():
    message = shown(Page(styled(own("😀 See /status. ") + plain("/cancel @boss a@b.c /etc/hosts"))))
    assert message.styled("code") == ["/cancel", "@boss"]


def test_short_labels_share_a_row_and_an_oversized_command_is_left_out():
    labels = ["Yes", "No", "Adopt zhongshu's plan as it stands"]
    buttons = [Button(label=label, command="/x") for label in labels]
    page = Page(styled(own("?")), [*buttons, Button(label="long", command="/x " + "字" * 30)])
    rows = render(page)["reply_markup"]["inline_keyboard"]
    assert [[key["text"] for key in row] for row in rows] == [labels[:2], labels[2:]]
