"""Reads a Telegram rich message, a tree of blocks, as text with light Markdown. No I/O."""

from collections.abc import Iterator
from textwrap import indent
from typing import Any

from bot.channels.wire import Json


def text_of(blocks: list[Json], separator: str = "\n\n") -> str:
    return separator.join(filter(None, map(_block, blocks)))


def walk(blocks: list[Json]) -> Iterator[Json]:
    """Every block and list item, however deep, in reading order."""
    for block in blocks:
        yield block
        yield from walk(block.get("blocks") or block.get("items") or [])


def _block(block: Json) -> str:
    """A kind that is not known here still gives up its words."""
    match block:
        case {"type": "pre"}:
            body = f"```{block.get('language') or ''}\n{_inline(block['text'])}\n```"
        case {"type": "list", "items": items}:
            body = "\n".join(map(_item, items))
        case {"type": "table", "cells": rows}:
            body = "\n".join(f"| {' | '.join(map(_inline, row))} |" for row in rows)
        case {"blocks": blocks}:
            body = text_of(blocks)
        case _:
            body = _inline(block)
    parts = [_inline(block.get("summary")), body, _inline(block.get("caption")), _inline(block.get("credit"))]
    text = "\n".join(filter(None, parts))
    return indent(text, "> ") if block.get("type", "").endswith("quote") else text


def _item(item: Json) -> str:
    box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
    return f"{item.get('label') or '-'} {box}" + text_of(item["blocks"], "\n").replace("\n", "\n  ")


def _inline(text: Any) -> str:
    """Styles are left off, as they are in an ordinary message. A hidden address is written out."""
    match text:
        case str():
            return text
        case list():
            return "".join(map(_inline, text))
        case {"text": inner, "url": str(address)} if _inline(inner) != address:
            return f"{_inline(inner)} ({address})"
        case {"text": inner} | {"expression": inner} | {"alternative_text": inner} | {"button": inner}:
            return _inline(inner)
        case _:
            return ""
