import pytest
from hypothesis import given, settings

from bot.channels.segments import text_of
from bot.channels.signal import channel
from bot.channels.styling import styled
from config.words import code, markdown, plain
from tests.fakes.signal import unstyle
from tests.support.bare_channel import awkward_texts


def seen(text):
    source, mode = channel.render(styled(text))
    return unstyle(source) if mode == "styled" else (source, [])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(text=awkward_texts)
def test_styling_loses_no_character(text):
    assert seen(text)[0] == text_of(styled(text))


def test_styles_reach_the_reader():
    assert seen(markdown("**重要：**请看 *this*, not ~~that~~: `a | b`")) == (
        "重要：请看 this, not that: a | b",
        [("BOLD", "重要："), ("ITALIC", "this"), ("STRIKETHROUGH", "that"), ("MONOSPACE", "a | b")],
    )


@pytest.mark.parametrize("command", ["rm *.py ~/x", "a || b", "echo `id`", r"grep a\|b", "make test"])
def test_a_command_awaiting_approval_is_shown_verbatim(command):
    assert seen(plain("Run this?") + code(command))[0] == f"Run this?\n{command}"
