"""Splits an outbound message into the pages, buttons and files that a channel can carry. No I/O."""

import re
from dataclasses import dataclass, replace

from bot.channels.protocol import Page, Traits
from bot.channels.segments import Segment, split, text_of
from bot.channels.styling import styled
from config.text import shorten
from config.words import Text, Words, flatten, join, own, plain
from storage.records.chat import Button, Say

MOST_PAGES = 8
PREVIEW_CHARACTERS = 500


@dataclass(frozen=True)
class Document:
    name: str
    data: bytes
    original: bool = False


def paginate(segments: list[Segment], traits: Traits) -> list[list[Segment]]:
    return split(segments, traits.text_limit, traits.measure, traits.styled_runs)


def parts(say: Say, traits: Traits, words: Words) -> list[Page | Document]:
    """The buttons, and the words that stand in for them, go on the last page."""
    documents, pages = _body(say, traits, words)
    pages[-1:] = _extended(pages[-1], _footer(say, traits, words), traits)
    if not pages:
        return []
    buttons = say.buttons if traits.buttons else []
    return [*documents, *map(Page, pages[:-1]), Page(pages[-1], buttons, editable=say.decision is not None)]


def settled(say: Say, outcome: Text, traits: Traits, words: Words) -> list[Page]:
    """What replaces a decision's last page, followed by any of the outcome that does not fit on it."""
    last = _body(say, traits, words)[1][-1]
    shares_page = len(_extended(last, _footer(say, traits, words), traits)) == 1
    return [
        Page(segments, editable=True)
        for segments in _extended(last if shares_page else [], styled(outcome), traits)
    ]


def _body(say: Say, traits: Traits, words: Words) -> tuple[list[Document], list[list[Segment]]]:
    pages = paginate(styled(say.text), traits)
    if len(pages) <= MOST_PAGES:
        return [], pages or [[]]
    preview = plain(shorten(text_of(pages[0]), PREVIEW_CHARACTERS))
    notice = join([preview, words("gateway.as_file")], "\n\n")
    return [Document("message.md", flatten(say.text).encode())], paginate(styled(notice), traits)


def _extended(page: list[Segment], segments: list[Segment], traits: Traits) -> list[list[Segment]]:
    """The page with the segments if both fit; otherwise the page, untouched, and then the segments."""
    together = paginate([*page, Segment("\n\n"), *segments] if page and segments else page + segments, traits)
    return together if len(together) <= 1 else [page] * bool(page) + paginate(segments, traits)


def _footer(say: Say, traits: Traits, words: Words) -> list[Segment]:
    if say.decision is None:
        unsaid = [each for each in say.buttons if not traits.buttons and not _is_said(each, say.text)]
        return _hint(join(map(_typed_form, unsaid)))
    if traits.buttons:
        return _hint(words("gateway.typed_form", decision=say.decision))
    options = [
        own(f"{number}. ") + plain(_without_breaks(each.label)) + own("\n")
        for number, each in enumerate(say.buttons, 1)
    ]
    return styled(join(options, "")) + _hint(words("gateway.numbered_form", decision=say.decision))


def _is_said(button: Button, text: Text) -> bool:
    command = re.compile(re.escape(button.command) + r"(?![\w-])")
    return any(button.label in line and command.search(line) for line in flatten(text).splitlines())


def _typed_form(button: Button) -> Text:
    label = [] if button.label == button.command else plain(button.label)
    return join([label, own(_without_breaks(button.command))], ": ")


def _hint(text: Text) -> list[Segment]:
    return [replace(segment, faint=True) for segment in styled(text)]


def _without_breaks(text: str) -> str:
    return re.sub(r"\s+", " ", text)
