"""Styled text in a form that every chat platform can render, and its splitting into messages."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Segment:
    """Text in one style. Layout (bullets, line breaks, table columns) is already in the text."""

    text: str
    bold: bool = False
    italic: bool = False
    strike: bool = False
    code: bool = False
    block: bool = False
    """A verbatim block, on lines of its own. The line breaks around it belong to its neighbours."""
    language: str = ""
    link: str | None = None
    """An http or https address."""
    faint: bool = False
    """A hint beside the message. A platform may ignore it."""
    from_bot: bool = False
    """The bot's own words. No other segment may become a mention or a command."""

    @property
    def styles(self) -> int:
        return sum((self.bold, self.italic, self.strike, self.code, self.block, self.link is not None))


def text_of(segments: Iterable[Segment]) -> str:
    return "".join(segment.text for segment in segments)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def utf8_length(text: str) -> int:
    return len(text.encode())


def merged(segments: Iterable[Segment]) -> list[Segment]:
    """Without empty segments, and with neighbours of one style joined."""
    result: list[Segment] = []
    for segment in segments:
        if result and replace(result[-1], text=segment.text) == segment:
            result[-1] = replace(segment, text=result[-1].text + segment.text)
        elif segment.text:
            result.append(segment)
    return result


def unstyled(segments: Iterable[Segment]) -> list[Segment]:
    return merged(Segment(segment.text, from_bot=segment.from_bot) for segment in segments)


def split(
    segments: Sequence[Segment], limit: int, measure: Callable[[str], int] = len, styles: int | None = None
) -> list[list[Segment]]:
    """Pages of at most `limit` and `styles`, cut between paragraphs, lines or words where possible.

    Only a page of nothing but white space, which no platform accepts, is left out.
    """
    text, pages, start = text_of(segments), [], 0
    rest = list(segments)
    while start < len(text):
        room = _fitting(text[start : start + limit], limit, measure)
        if styles is not None:
            room = min(room, _within_styles(rest, styles))
        length = room if start + room == len(text) else _best_cut(text[start : start + room + 1])
        page, rest = _cut(rest, length)
        start += length
        if text_of(page).strip():
            pages.append(page)
    return pages


def _fitting(text: str, limit: int, measure: Callable[[str], int]) -> int:
    if measure(text) <= limit:
        return len(text)
    used = 0
    for count, character in enumerate(text):
        used += measure(character)
        if used > limit:
            return max(count, 1)
    return len(text)


def _within_styles(segments: Sequence[Segment], styles: int) -> int:
    length = 0
    for segment in segments:
        styles -= segment.styles
        if styles < 0 and length:
            break
        length += len(segment.text)
    return length


def _best_cut(window: str) -> int:
    """Where to end a page. The window's last character is the first that does not fit."""
    room = len(window) - 1
    for boundary in (r"\n\n", r"\n", r"[。！？]|[.!?] ", r" "):
        ends = [found.end() for found in re.finditer(boundary, window[:room])]
        if ends and ends[-1] > room // 2:
            return ends[-1]
    whole = (at for at in range(room, room // 2, -1) if not _joined(window[at - 1], window[at]))
    return next(whole, room)


def _joined(before: str, after: str) -> bool:
    """Whether a cut between them would break an accented letter or a composed emoji."""
    skin_tone = "\U0001f3fb" <= after <= "\U0001f3ff"
    return "\u200d" in (before, after) or skin_tone or unicodedata.category(after).startswith("M")


def _cut(segments: list[Segment], length: int) -> tuple[list[Segment], list[Segment]]:
    for index, segment in enumerate(segments):
        if length < len(segment.text):
            head = [replace(segment, text=segment.text[:length])] if length else []
            return segments[:index] + head, [
                replace(segment, text=segment.text[length:]),
                *segments[index + 1 :],
            ]
        length -= len(segment.text)
    return segments, []
