"""Renders a `Page` as the parameters of Telegram's sendMessage. No I/O.

Styles travel as entities, so nothing needs escaping. Telegram finds mentions and commands in any text by
itself, except inside code: so those that the bot did not write are shown as code.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bot.channels.protocol import Page
from bot.channels.segments import Segment, merged, text_of, utf16_length
from storage.records.chat import Button

MAX_ENTITIES = 100
MAX_BUTTONS = 100
CALLBACK_BYTES = 64
ROW_BYTES = 32
WORD_JOINER = "\u2060"
TRIGGER = re.compile(r"(?<![A-Za-z0-9_])@[A-Za-z0-9_]++|(?<![A-Za-z0-9_/<>])/[A-Za-z0-9_]++(?![/<>])")


def measure(text: str) -> int:
    """UTF-16 units, with room for the joiners that may be added."""
    return utf16_length(text) + text.count("@") + text.count("/")


def render(page: Page) -> dict[str, Any]:
    triggers = _triggers(page.segments)
    segments = _as_code(page.segments, triggers)
    # Telegram ignores the entities past its limit, and the triggers under them would go live.
    if page.plain or sum(segment.styles for segment in segments) > MAX_ENTITIES:
        segments = list(_with_joiners(page.segments, {start for start, _ in triggers}))
    entities = list(_entities(segments))
    rendered = {
        "text": text_of(segments),
        "link_preview_options": {"is_disabled": True},
        "entities": entities or None,
    }
    rows = _keyboard(page.buttons)
    return rendered | {"reply_markup": {"inline_keyboard": rows} if rows else None}


def _triggers(segments: Sequence[Segment]) -> list[tuple[int, int]]:
    safe = [
        segment.from_bot or segment.code or segment.block or segment.link
        for segment in segments
        for _ in segment.text
    ]
    return [found.span() for found in TRIGGER.finditer(text_of(segments)) if not safe[found.start()]]


def _as_code(segments: Sequence[Segment], spans: list[tuple[int, int]]) -> list[Segment]:
    pieces, offset = [], 0
    for segment in segments:
        done = 0
        for start, end in [] if segment.block else spans:
            start, end = max(start - offset, 0), min(end - offset, len(segment.text))
            if start < end:
                pieces += [
                    replace(segment, text=segment.text[done:start]),
                    Segment(segment.text[start:end], code=True),
                ]
                done = end
        pieces.append(replace(segment, text=segment.text[done:]))
        offset += len(segment.text)
    return merged(pieces)


def _with_joiners(segments: Sequence[Segment], after: set[int]) -> Iterator[Segment]:
    """An invisible character after its first sign keeps a trigger from being one."""
    offset = 0
    for segment in segments:
        characters = (each + WORD_JOINER * (at in after) for at, each in enumerate(segment.text, offset))
        yield replace(segment, text="".join(characters))
        offset += len(segment.text)


def _entities(segments: Sequence[Segment]) -> Iterator[dict[str, Any]]:
    offset = 0
    for segment in segments:
        place = {"offset": offset, "length": utf16_length(segment.text)}
        offset += place["length"]
        if segment.block:
            yield {"type": "pre", **place, **({"language": segment.language} if segment.language else {})}
        elif segment.code:
            yield {"type": "code", **place}
        else:
            styles = {"bold": segment.bold, "italic": segment.italic, "strikethrough": segment.strike}
            yield from ({"type": style, **place} for style, on in styles.items() if on)
            if segment.link:
                yield {"type": "text_link", **place, "url": segment.link}


def _keyboard(buttons: Sequence[Button]) -> list[list[dict[str, str]]]:
    """Short labels share a row; a long one would be cut off, so it gets its own."""
    rows: list[list[dict[str, str]]] = []
    for button in buttons[:MAX_BUTTONS]:
        if len(button.command.encode()) > CALLBACK_BYTES:
            continue
        key = {"text": button.label.strip() or button.command, "callback_data": button.command}
        row = [*rows[-1], key] if rows else []
        if row and max(len(each["text"].encode()) for each in row) * len(row) <= ROW_BYTES:
            rows[-1] = row
        else:
            rows.append([key])
    return rows
