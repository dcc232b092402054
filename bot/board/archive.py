"""Data for the web board's pages that search and show memorials, the write-ups of closed edicts."""

import re
from dataclasses import dataclass

from config.text import shorten
from storage import memorials
from storage.records.report import Memorial
from storage.store import Reader

PAGE = 25
BEFORE_CHARS = 40
AFTER_CHARS = 140
HEADING = re.compile(r"\n\n## ([^\n]+)\n\n")


@dataclass(frozen=True)
class SearchHit:
    memorial: Memorial
    excerpt: tuple[str, str, str]
    """What comes before the first word that matched, that word, and what follows."""


@dataclass(frozen=True)
class SearchResults:
    query: str
    page: int
    hits: list[SearchHit]
    more: bool


def read(reader: Reader, query: str, page: int) -> SearchResults:
    found = memorials.search(reader, query, count=PAGE + 1, skip=(page - 1) * PAGE)
    spellings = [re.escape(spelling) for term in memorials.terms_of(query) for spelling in term]
    pattern = re.compile("|".join(spellings), re.IGNORECASE)
    shown = [SearchHit(each, _excerpt(each, pattern)) for each in found[:PAGE]]
    return SearchResults(query, page, shown, len(found) > PAGE)


def parts(memorial: Memorial) -> list[tuple[str, str]]:
    """Its sections, by heading. They hold people's words and commands, so they are not read as Markdown."""
    opening, *rest = HEADING.split(memorial.text.rstrip())
    return [("", opening.rpartition("\n\n")[2]), *zip(rest[::2], rest[1::2], strict=True)]


def _excerpt(memorial: Memorial, pattern: re.Pattern[str]) -> tuple[str, str, str]:
    text = " ".join(" ".join(body for _, body in parts(memorial)[1:]).split())
    start, end = match.span() if (match := pattern.search(text)) else (0, 0)
    before = "…" * (start > BEFORE_CHARS) + text[max(0, start - BEFORE_CHARS) : start]
    return before, text[start:end], shorten(text[end:], AFTER_CHARS)
