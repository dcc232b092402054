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
    """UTF-16 units, with room for the joiners of a plain page."""
    return utf16_length(text) + text.count("@") + text.count("/")


def render(page: Page) -> dict[str, Any]:
    text, triggers = text_of(page.runs), _triggers(page.runs)
    entities: list[dict[str, Any]] = []
    if page.plain:
        for start, _ in reversed(triggers):
            text = text[: start + 1] + WORD_JOINER + text[start + 1 :]
    else:
        entities = list(_entities(_as_code(page.runs, triggers)))
        if len(entities) > MAX_ENTITIES:
            # Telegram would ignore the rest, and the triggers under them would go live.
            entities = list(_entities(_as_code(page.runs, [(triggers[0][0], triggers[-1][1])])))
    rendered = {"text": text, "link_preview_options": {"is_disabled": True}, "entities": entities or None}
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
