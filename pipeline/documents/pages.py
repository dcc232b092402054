"""What every parser gives: a document as a series of pages, each with text, a picture, or both."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

PAGE_CHARS = 6_000


class Unreadable(Exception):
    """The rest of a sentence that begins with the file's name."""


ENCRYPTED = "is encrypted. Ask for a copy without the password."


@dataclass(frozen=True)
class Image:
    """A picture for a model. A model that takes no images is told its name instead."""

    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Page:
    text: str = ""
    picture: Image | None = None
    unsearched: str = ""
    """What a search of its text passes over, in a few words."""


@dataclass(frozen=True)
class Document:
    pages: Callable[[int], Iterable[Page]]
    """The pages from an index on. A long document makes each only when it is wanted."""
    total: int | None
    notes: list[str] = field(default_factory=list)
    """What the reading leaves out or changes. These are our own words, and never the file's."""
    pictures_at_once: int = 4


def from_pages(texts: Iterable[str], notes: list[str], unsearched: str = "") -> Document:
    pages = [Page(text, unsearched=unsearched) for text in texts]
    return Document(lambda start: pages[start:], len(pages), notes)


def paginate(lines: Iterable[str]) -> Iterator[str]:
    """Cut text that has no pages of its own, between lines where possible. Blank lines are dropped."""
    page = ""
    for line in filter(str.strip, lines):
        for start in range(0, len(line), PAGE_CHARS):
            piece = line[start : start + PAGE_CHARS]
            if page and len(page) + len(piece) > PAGE_CHARS:
                yield page.rstrip()
                page = ""
            page += piece + "\n"
    if page:
        yield page.rstrip()
