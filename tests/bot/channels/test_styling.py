import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.channels.segments import Segment, split, text_of, utf8_length, utf16_length
from bot.channels.styling import styled
from config.words import code, markdown, own, plain

seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)
PIECES = [
    "**",
    "*",
    "_",
    "`",
    "```",
    "~~",
    "\n",
    "\n\n",
    " ",
    "# ",
    "> ",
    "- ",
    "1. ",
    "|",
    "|-|",
    "[",
    "](",
    ")",
]
PIECES += ["<b>", "&amp;", "\\", "$x", "word", "中文：", "😀", "@name", "/cancel", "https://a.example/b", "7"]
sources = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@pytest.mark.parametrize(
    "text",
    [
        "List<String> and Map<K, V>",
        "<result>\nkept\n</result>",
        "$HOME/$USER || true",
        "__init__.py, _private_ and snake_case_name",
        "2*3*4 and a**b**c",
        "rm *.py src/*.txt **/*.md",
        "def f(*args, **kwargs)",
        r"C:\Users\.config \(x\) \\host\share",
        "AT&amp;T &copy;",
        "handlers[name](event)",
        "[1]: https://example.com/a",
        "<!-- only a comment -->",
        "- old\n+ new".replace("\n", "\n\n"),
        "3. third\n7. seventh",
        "> " * 200 + "deep",
        "| a |\n|---|\n| b | surplus |",
        "| a |\n|---|\n| b | ✅ |",
    ],
)
def test_prose_about_code_is_shown_as_typed(text):
    assert text_of(styled(markdown(text))) == text


@pytest.mark.parametrize(
    ("source", "shown", "bold"),
    [
        ("*   **Title**", "• Title", ["Title"]),
        ("**重要：**请看", "重要：请看", ["重要："]),
        ("**甲：**一，**乙：**二", "甲：一，乙：二", ["甲：", "乙："]),
        ("**a**和**b**", "a和b", ["a", "b"]),
        ("## Plan\ntext", "Plan\n\ntext", ["Plan"]),
    ],
)
def test_bold_is_recognised(source, shown, bold):
    runs = styled(markdown(source))
    assert (text_of(runs), [run.text for run in runs if run.bold]) == (shown, bold)


def test_a_link_cannot_hide_its_address():
    runs = styled(markdown("[your bank](https://evil.example/x)"))
    assert text_of(runs) == "your bank (https://evil.example/x)"
    assert [run.text for run in runs if run.link] == ["https://evil.example/x"]


def test_a_link_labelled_with_its_own_address_is_shown_once():
    runs = styled(markdown("**See** [https://a.example/b](https://a.example/b)"))
    assert text_of(runs) == "See https://a.example/b" and runs[0].bold


@pytest.mark.parametrize(("source", "shown"), [("```ls -l\nx\n```", "ls -l\nx"), ("```word", "word")])
def test_a_fences_first_line_is_kept_unless_it_names_a_language(source, shown):
    assert styled(markdown(source)) == [Segment(shown, block=True)]


def test_a_table_lines_up_with_chinese_in_it():
    (run,) = styled(markdown("| 名称 | n |\n|-|-|\n| abc | 10 |"))
    assert run.block and run.text == "名称 | n\n---- | --\nabc  | 10"


def test_code_is_verbatim_on_lines_of_its_own_and_only_own_words_are_live():
    runs = styled(own("Run") + code("rm **x** `y`") + plain("**ok**"))
    assert text_of(runs) == "Run\nrm **x** `y`\n**ok**"
    assert [run.text for run in runs if run.from_bot] == ["Run"]


@seeded
@given(sources)
def test_markdown_loses_nothing_but_its_marks_and_makes_nothing_live(source):
    runs = styled(markdown(source))
    shown = iter("".join(run.language + run.text for run in runs))
    assert all(character in shown for character in source if character not in " \n*`~#>|-[]()\\")
    assert not any(run.from_bot for run in runs)


@seeded
@given(sources, st.integers(4, 60), st.sampled_from([len, utf16_length, utf8_length]), st.integers(3, 6))
def test_splitting_keeps_every_character_in_its_style_within_the_limits(source, limit, measure, styles):
    def characters(runs):
        return [(c, run.styles, run.block) for run in runs for c in run.text if not c.isspace()]

    runs = styled(markdown(source))
    pages = split(runs, limit, measure, styles)
    assert characters(run for page in pages for run in page) == characters(runs)
    for page in pages:
        assert text_of(page).strip() and measure(text_of(page)) <= limit
        assert len(page) == 1 or sum(run.styles for run in page) <= styles


def test_a_page_ends_at_a_paragraph_and_never_inside_a_composed_emoji():
    pages = split([Segment("first paragraph\n\nsecond\nthird")], 25)
    assert [text_of(page) for page in pages] == ["first paragraph\n\n", "second\nthird"]
    family = "👨‍👩‍👧"
    assert {text_of(page) for page in split([Segment(family * 6)], 20, utf16_length)} == {family * 2}
