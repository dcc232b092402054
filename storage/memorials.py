"""Full-text search of the memorials (奏折), the Markdown write-ups of closed edicts."""

import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import count as counting
from itertools import islice

from storage import dockets
from storage.dockets import MEMORIALS
from storage.records.report import Memorial
from storage.store import Reader

_BATCH = 500


def search(
    reader: Reader, query: str = "", *, count: int, skip: int = 0, owner: str | None = None
) -> list[Memorial]:
    """The newest memorials whose title or content holds every word of the query, in any case.

    A word matches anywhere, so Chinese needs no spaces. `owner` is a person's key, and keeps to theirs.
    """
    terms = terms_of(query)
    if not terms and owner is None:
        return reader.many(MEMORIALS, dockets.closed_ids(reader, count, skip))
    return list(islice(_matches(reader, terms, owner), skip, skip + count))


def newest_first(reader: Reader, owner: str | None = None) -> Iterator[Memorial]:
    return _matches(reader, [], owner)


def terms_of(query: str) -> list[set[str]]:
    """Each word of the query, in lower case: as typed, and with full-width letters made plain."""
    words = filter(None, re.split(r"[\s,，、]+", query))
    return [{word.lower(), unicodedata.normalize("NFKC", word).lower()} for word in words]


def _matches(reader: Reader, terms: list[set[str]], owner: str | None) -> Iterator[Memorial]:
    # Most records are ruled out on their stored bytes, which is several times faster than parsing them.
    # Bytes fold only ASCII, so a word with other cased letters (é, ж) is left to the exact test.
    sieve = [
        [json.dumps(spelling, ensure_ascii=False)[1:-1].encode() for spelling in term]
        for term in [*terms, *([{owner.lower()}] if owner else [])]
        if all(character.isascii() or character == character.upper() for character in min(term))
    ]
    for id, raw in _stored(reader):
        lowered = raw.lower()
        if all(any(spelling in lowered for spelling in term) for term in sieve):
            memorial = MEMORIALS.parse(id, raw)
            text = f"{memorial.title}\n{memorial.content}".lower()
            if owner in (None, memorial.owner) and all(any(s in text for s in term) for term in terms):
                yield memorial


def _stored(reader: Reader) -> Iterator[tuple[int, bytes]]:
    for skip in counting(0, _BATCH):
        if not (ids := dockets.closed_ids(reader, _BATCH, skip)):
            return
        raws = reader.read_many([MEMORIALS.key(id) for id in ids])
        yield from ((id, raw) for id, raw in zip(ids, raws, strict=True) if raw)
