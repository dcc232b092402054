"""From a page to the parameters of sendMessage. No I/O.

Styles travel as entities, so nothing needs escaping. Telegram finds mentions and commands in any text by
itself, except inside code: so those that the bot did not write are shown as code.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bot.channels.protocol import Page
from bot.channels.runs import Run, merged, text_of, utf16_length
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
    triggers = _triggers(page.runs)
    runs = _as_code(page.runs, triggers)
    # Telegram ignores the entities past its limit, and the triggers under them would go live.
    if page.plain or sum(run.styles for run in runs) > MAX_ENTITIES:
        runs = list(_with_joiners(page.runs, {start for start, _ in triggers}))
    entities = list(_entities(runs))
    rendered = {
        "text": text_of(runs),
        "link_preview_options": {"is_disabled": True},
        "entities": entities or None,
    }
    rows = _keyboard(page.buttons)
    return rendered | {"reply_markup": {"inline_keyboard": rows} if rows else None}


def _triggers(runs: Sequence[Run]) -> list[tuple[int, int]]:
    safe = [run.live or run.code or run.block or run.link for run in runs for _ in run.text]
    return [found.span() for found in TRIGGER.finditer(text_of(runs)) if not safe[found.start()]]


def _as_code(runs: Sequence[Run], spans: list[tuple[int, int]]) -> list[Run]:
    pieces, offset = [], 0
    for run in runs:
        done = 0
        for start, end in [] if run.block else spans:
            start, end = max(start - offset, 0), min(end - offset, len(run.text))
            if start < end:
                pieces += [replace(run, text=run.text[done:start]), Run(run.text[start:end], code=True)]
                done = end
        pieces.append(replace(run, text=run.text[done:]))
        offset += len(run.text)
    return merged(pieces)


def _with_joiners(runs: Sequence[Run], after: set[int]) -> Iterator[Run]:
    """An invisible character after its first sign keeps a trigger from being one."""
    offset = 0
    for run in runs:
        characters = (each + WORD_JOINER * (at in after) for at, each in enumerate(run.text, offset))
        yield replace(run, text="".join(characters))
        offset += len(run.text)


def _entities(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    offset = 0
    for run in runs:
        place = {"offset": offset, "length": utf16_length(run.text)}
        offset += place["length"]
        if run.block:
            yield {"type": "pre", **place, **({"language": run.language} if run.language else {})}
        elif run.code:
            yield {"type": "code", **place}
        else:
            styles = {"bold": run.bold, "italic": run.italic, "strikethrough": run.strike}
            yield from ({"type": style, **place} for style, on in styles.items() if on)
            if run.link:
                yield {"type": "text_link", **place, "url": run.link}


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
