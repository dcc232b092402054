"""Telling a command from a message that happens to start with a slash."""

import re
from dataclasses import dataclass

from bot.commands.arguments import fold, nearest
from bot.commands.registry import commands

# Copied text brings zero-width marks along, which `\s` does not cover.
_SLASHED = re.compile(r"[\s\u200b-\u200f\ufeff]*[/／]([^\S\n]*)([A-Za-zＡ-Ｚａ-ｚ_]{1,32}+)(.*)", re.DOTALL)
_PATH = re.compile(r"\d*(?:[/\\=]|[.?-]?[A-Za-z_]|[.-]\d)")
_CLOSING_MARK = re.compile(r"\A(?:[.!?。！？]+(?=\s|\Z)|[:：,，])")
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True)
class Invocation:
    name: str
    """In lower case, without the slash. It may name no command: `execute` then suggests one."""
    argument: str = ""
    """Everything after the name, as typed."""


def parse(text: str) -> Invocation | None:
    """None for an ordinary message, such as "/etc/hosts is wrong" or "/tmp is full"."""
    found = _SLASHED.match(text)
    if found is None or _PATH.match(found[3]):
        return None
    name, argument = fold(found[2]), _CLOSING_MARK.sub("", found[3]).lstrip(" ")
    if name not in commands():
        sentence = found[1] or _LETTER.search(argument)
        if sentence and nearest(name, commands(), cutoff=0.75) is None:
            return None
    return Invocation(name, argument)
