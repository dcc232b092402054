"""Splits an outbound message into the pages, buttons and files that a channel can carry. No I/O."""

import re
from dataclasses import replace

from bot.channels.protocol import Document, Page, Traits
from bot.channels.segments import Segment, split, text_of
from bot.channels.styling import styled
from bot.gateway.wording import with_jobs, without_details
from config.text import shorten
from config.words import Text, Words, flatten, join, own, plain
from storage.records.chat import Button, Say

MOST_PAGES = 8
PREVIEW_CHARACTERS = 500


def paginate(segments: list[Segment], traits: Traits) -> list[list[Segment]]:
    return split(segments, traits.text_limit, traits.measure, traits.styled_runs)


def parts(say: Say, traits: Traits, words: Words) -> list[Page | Document]:
    """The buttons, and the words that stand in for them, go on the last page."""
    documents, pages = _body(say, traits, words)
    pages[-1:] = _extended(pages[-1], _footer(say, traits, words), traits)
    if not pages:
        return []
    buttons = [*say.buttons, *_details(say, words)] if traits.buttons else []
    editable = say.decision is not None or say.receipt is not None
    return [*documents, *map(Page, pages[:-1]), Page(pages[-1], buttons, editable)]


def caption(parts: list[Page | Document], traits: Traits) -> Page | None:
    """The whole message, if it is short enough to go with a file."""
    match parts:
        case [Page() as page] if traits.measure(text_of(page.segments)) <= traits.caption_limit:
            return page
    return None


def settled(say: Say, outcome: Text, traits: Traits, words: Words) -> list[Page]:
    """What replaces a decision's last page, followed by any of the outcome that does not fit on it."""
    last = _body(say, traits, words)[1][-1]
    shares_page = len(_extended(last, _footer(say, traits, words), traits)) == 1
    return [
        Page(segments, _details(say, words), editable=True)
        for segments in _extended(last if shares_page else [], styled(outcome), traits)
    ]


def _body(say: Say, traits: Traits, words: Words) -> tuple[list[Document], list[list[Segment]]]:
    pages = paginate(styled(with_jobs(without_details(say.text), words)), traits)
    if len(pages) <= MOST_PAGES:
        return [], pages or [[]]
    preview = plain(shorten(text_of(pages[0]), PREVIEW_CHARACTERS))
    notice = join([preview, words("gateway.as_file")], "\n\n")
    return [Document("message.md", flatten(say.text).encode())], paginate(styled(notice), traits)


def _extended(page: list[Segment], segments: list[Segment], traits: Traits) -> list[list[Segment]]:
    """The page with the segments if both fit; otherwise the page, untouched, and then the segments."""
    together = paginate([*page, Segment("\n\n"), *segments] if page and segments else page + segments, traits)
    return together if len(together) <= 1 else [page] * bool(page) + paginate(segments, traits)


def _details(say: Say, words: Words) -> list[Button]:
    if say.details is None:
        return []
    return [Button(label=words.line("button.details"), command=f"/details {say.details}")]


def _footer(say: Say, traits: Traits, words: Words) -> list[Segment]:
    """What to type, where there is no button that is known to work."""
    if traits.buttons and not traits.buttons_need_setup:
        return []
    details = join(map(_typed_form, _details(say, words)))
    if say.receipt is not None and not (traits.edits or traits.milestones):
        return _hint(words("progress.on_request", id=say.receipt))
    if say.decision is None:
        unsaid = [each for each in say.buttons if not traits.buttons and not _is_said(each, say.text)]
        return _hint(join([*map(_typed_form, unsaid), details]))
    if traits.buttons:
        return _hint(join([details, words("gateway.typed_form", decision=say.decision)]))
    options = [
        own(f"{number}. ") + plain(_without_breaks(each.label)) + own("\n")
        for number, each in enumerate(say.buttons, 1)
    ]
    how = words("gateway.numbered_form", decision=say.decision)
    return styled(join(options, "")) + _hint(join([how, details]))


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
