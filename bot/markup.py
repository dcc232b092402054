"""The Markdown that models write, as both the chats and the web board read it."""

import re
import unicodedata

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Delimiter

MAX_NESTING = 40


def markdown_parser() -> MarkdownIt:
    """CommonMark with tables and no HTML, which leaves code in prose alone and finds bold in Chinese."""
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING})
    parser.enable(["table", "strikethrough"])
    # Each of these would eat characters that prose about code is full of.
    parser.disable(["entity", "escape", "reference", "lheading", "code", "autolink"])
    parser.inline.ruler.before("emphasis", "literal_marks", _literal_marks)
    parser.inline.ruler.before("emphasis", "chinese_bold", _chinese_bold)
    return parser


def display_width(text: str) -> int:
    """In columns of a fixed-width font, where a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _literal_marks(state: StateInline, silent: bool) -> bool:
    """Underscores (`__init__.py`), and stars in sums, globs and signatures (`2*3*4`, `*.py`), are text."""
    found = re.compile(r"_+|\*+").match(state.src, state.pos, state.posMax)
    if found is None:
        return False
    before, after = state.src[: found.start()][-1:], state.src[found.end() :]
    in_word = re.fullmatch(r"[A-Za-z0-9)]", before) and re.match(r"[A-Za-z0-9(]", after)
    in_glob = before == "/" or re.match(r"/|\.[A-Za-z]|_", after)
    if not (found[0][0] == "_" or in_word or in_glob):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _chinese_bold(state: StateInline, silent: bool) -> bool:
    """CommonMark sees no bold in `**重要：**请看`, where punctuation is inside and no space outside.

    So beside a Chinese character, only a space keeps `**` from opening or closing.
    """
    found = re.compile(r"\*\*(?!\*)").match(state.src, state.pos, state.posMax)
    if silent or found is None:
        return False
    before, after = state.src[: found.start()][-1:].strip(), state.src[found.end() :][:1].strip()
    if 2 not in (display_width(before), display_width(after)):
        return False
    for mark in found[0]:
        state.push("text", "", 0).content = mark
        token = len(state.tokens) - 1
        state.delimiters.append(
            Delimiter(marker=ord(mark), length=2, token=token, end=-1, open=bool(after), close=bool(before))
        )
    state.pos = found.end()
    return True
