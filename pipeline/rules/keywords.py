"""Keyword search in English and Chinese: a query's terms, ranking by rarity, and excerpts."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

MOST_TERMS = 40
EXCERPT_CHARS = 240
EXCERPTS = 2
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"([{IDEOGRAPHS}]+)|([^\W_{IDEOGRAPHS}]+)")
ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ies|ed|es|e|s|y)$|(?<=[a-z]{2}[^\Ws])s$")
STOP_WORDS = re.compile(
    r"an?|about|and|are|at|did|do|for|how|i|in|is|it|my|of|on|or|our|that|the|to|was|we|what|when|which|with|you"
)


def fold(text: str) -> str:
    """In lower case, with full-width letters made plain."""
    return unicodedata.normalize("NFKC", text).lower()


class Keywords:
    """A word matches by its stem, so "pricing" finds "prices". Chinese matches by pairs of characters."""

    def __init__(self, query: str) -> None:
        terms: list[str] = []
        for run, word in WORD.findall(fold(query)):
            if run:
                terms += [run[at : at + 2] for at in range(max(1, len(run) - 1))]
            elif not STOP_WORDS.fullmatch(word):
                terms.append(ENDING.sub("", word))
        self._patterns = {term: re.compile(_pattern(term)) for term in terms[:MOST_TERMS]}

    def __bool__(self) -> bool:
        return bool(self._patterns)

    @property
    def pattern(self) -> str:
        """A regular expression for any of the terms."""
        return "(?i)" + "|".join(each.pattern for each in self._patterns.values())

    def found_in(self, text: str) -> frozenset[str]:
        folded = fold(text)
        return frozenset(t for t, pattern in self._patterns.items() if t in folded and pattern.search(folded))

    def excerpt(self, text: str) -> str:
        """The passages that hold the most terms, in their order. With no terms, the start."""
        flat = " ".join(text.split())
        half = EXCERPT_CHARS // 2
        counts = {at: len(self.found_in(flat[at : at + EXCERPT_CHARS])) for at in range(0, len(flat), half)}
        starts: list[int] = []
        for at in sorted(counts, key=lambda at: -counts[at]):
            if len(starts) == EXCERPTS or (starts and not counts[at]):
                break
            if all(abs(at - other) > EXCERPT_CHARS for other in starts):
                starts.append(at)
        # What follows a term is often the answer, and the window may end just there.
        return " … ".join(flat[at : at + EXCERPT_CHARS + half] for at in sorted(starts))


def scores(matches: Sequence[frozenset[str]]) -> list[float]:
    """For each text's matched terms. A term counts for more the fewer texts hold it."""
    holders = Counter(term for terms in matches for term in terms)
    return [math.fsum(math.log(1 + len(matches) / holders[term]) for term in terms) for terms in matches]


def _pattern(term: str) -> str:
    """A Latin term must begin a word, or "art" would find "start"."""
    return rf"(?<![a-z0-9]){term}" if term.isascii() else term
