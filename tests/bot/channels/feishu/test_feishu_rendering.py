import json

import pytest
from hypothesis import given, settings

from bot.channels.feishu import rendering
from bot.channels.protocol import Traits
from bot.channels.segments import text_of
from bot.channels.styling import styled
from config.words import Span, code, markdown, own, plain
from storage.records.chat import Button
from tests.fakes.feishu_content import view
from tests.support.bare_channel import awkward_texts, pages, solid

TRAITS = Traits(rendering.TEXT_BYTES, 0, rendering.wire_bytes, rendering.STYLED_RUNS)
BUTTONS = [Button(label="选" * 200, command=f"/decide 1000 {number}") for number in range(1, 10)]


def seen(text, buttons=()):
    """Each message as the fake's reader sees it. The fake raises if one breaks a limit."""
    views = []
    for page in pages(text, TRAITS, buttons=buttons):
        kind, content = rendering.message(page)
        body = {"receive_id": "oc_" + "f" * 32, "msg_type": kind, "content": content, "uuid": "k" * 40}
        views.append(view(kind, content, len(json.dumps(body, ensure_ascii=False).encode())))
    return views


def assert_intact(text, buttons):
    views = seen(text, buttons)
    assert solid("".join(each.text for each in views)) == solid(text_of(styled(text)))
    assert [each.live for each in views if each.live] == []


@pytest.mark.parametrize("buttons", [(), BUTTONS], ids=["post", "card"])
@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(text=awkward_texts)
def test_no_text_is_lost_and_none_comes_alive(text, buttons):
    assert_intact(text, buttons)


@pytest.mark.parametrize("buttons", [(), BUTTONS], ids=["post", "card"])
@pytest.mark.parametrize(
    "unit",
    [
        '"\\',
        "汉😀",
        "\x01",
        "a\n",
        "***~~a~~*** b\n\nc\n\n",
        "```\n<a>\n```\nb\n",
        f"[x](https://example.com/{'a' * 138}) {'汉' * 130}",
        f"[x](https://example.com/{'a' * 3000}) ",
        "| a | b |\n|---|---|\n| 1 | 2 |\n\ntext\n\n",
    ],
    ids=["escapes", "wide", "control", "lines", "styles", "blocks", "links", "long links", "tables"],
)
def test_the_costliest_texts_break_no_limit(unit, buttons):
    # Short units strain the limit on bytes, and long ones the limit on styles.
    assert_intact(plain(unit * 9000) if len(unit) < 3 else markdown(unit * 40), buttons)


def test_a_bold_run_of_many_lines_stays_within_the_limit_on_elements():
    assert_intact([Span(kind="plain", text="a\n<\n" * 300, bold=True)], BUTTONS)


def test_a_post_carries_styles_and_code_beside_the_text():
    [page] = pages(markdown("**Done**: see\n```python\nx = 1\n```"), TRAITS)
    kind, content = rendering.message(page)
    assert kind == "post"
    assert json.loads(content)["zh_cn"]["content"] == [
        [{"tag": "text", "text": "Done", "style": ["bold"]}, {"tag": "text", "text": ": see\n"}],
        [{"tag": "code_block", "language": "PYTHON", "text": "x = 1"}],
    ]


def test_a_card_styles_a_harmless_line_and_leaves_a_doubtful_one_plain():
    text = [
        Span(kind="own", text="#3 Title", bold=True),
        *own("\n"),
        Span(kind="plain", text="<at>", bold=True),
    ]
    [page] = pages(text, TRAITS, editable=True)
    assert json.loads(rendering.card(page))["body"]["elements"] == [
        {"tag": "markdown", "content": "**#3 Title**"},
        {"tag": "div", "text": {"tag": "plain_text", "content": "<at>"}},
    ]


@pytest.mark.parametrize("command", ["rm *.py ~/x && echo `id` > $HOME/a_b_", "cat <<E\n```\n&lt;at>\nE"])
def test_a_command_awaiting_approval_is_shown_verbatim(command):
    [card] = seen(plain("Run this?") + code(command), BUTTONS)
    assert card.lines == ["Run this?", command]
