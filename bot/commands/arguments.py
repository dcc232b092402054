"""Reads a chat command's arguments word by word, allowing for typos and full-width characters."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

_WORD = re.compile(r"\s*(\S+)")
_GAP = re.compile(r"[^\S\n]*\n?")
# A number may run straight into Chinese, but "3rd" and "3.5" are not the number 3.
_NUMBER = re.compile(r"\s*[#＃]?\s*(\d{1,15})(?:[,，、:：]|[.。](?!\d)|(?![!-~]))")
# "1,000" is a thousand and "1,5" is one and a half; no budget has three decimals.
_AMOUNT = re.compile(r"\$?(\d{1,3}(?:,\d{3})+|\d{1,12}|)(?:\.(\d{1,6})|,(\d{1,2}))?(?:\$|usd|美元|美金)?")


def fold(word: str) -> str:
    """The word without what a keyboard adds: full width, capitals, a closing mark."""
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".,:;!?。、")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {fold(choice): choice for choice in choices}
    matches = get_close_matches(fold(word[:200]), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def amount_in(text: str) -> float:
    """The number in `30`, `$2.50` or `1,000 美元`; 0 if the text is no amount."""
    found = _AMOUNT.fullmatch(fold(re.sub(r"(?<!\d)\s+|\s+(?!\d)", "", text)))
    return float(f"0{found[1].replace(',', '')}.{found[2] or found[3] or 0}") if found else 0


def after_gap(text: str) -> str:
    """The text without the blanks that set it off from the word before. A new line keeps its indent."""
    return _GAP.sub("", text, count=1) if text.strip() else ""


class Arguments:
    def __init__(self, text: str) -> None:
        self.typed = text
        self._left = text

    def __bool__(self) -> bool:
        return bool(self.rest)

    @property
    def rest(self) -> str:
        """All that has not been taken, exactly as typed."""
        return after_gap(self._left)

    def peek(self) -> str:
        """The next word as typed, or "" at the end."""
        found = _WORD.match(self._left)
        return found[1] if found else ""

    def word(self) -> str:
        return self.take(_WORD) or ""

    def keyword(self, *choices: str) -> str | None:
        """Take the next word if it is one of these."""
        return fold(self.word()) if fold(self.peek()) in choices else None

    def prefix(self, text: str) -> bool:
        """Take this text if it comes next, even with no space after it."""
        return self.take(re.compile(rf"\s*({re.escape(text)})[:：,，]?")) is not None

    def number(self) -> int | None:
        """Take the next word if it is a number: `3`, `#3` or `３`."""
        digits = self.take(_NUMBER)
        return None if digits is None else int(digits)

    def take(self, pattern: re.Pattern[str]) -> str | None:
        """Take what the pattern matches at the start, and return its first group."""
        found = pattern.match(self._left)
        if found is None:
            return None
        self._left = self._left[found.end() :]
        return found[1]
