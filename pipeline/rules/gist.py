"""A fault as a phone shows it: the cause in a few lines, and the whole text behind Details."""

import re

from config.masking import mask
from config.text import cut, one_line, shorten
from config.words import Text, Words, detail, join, plain
from storage.records.edict import Subtask

LINES = 3
LINE_CHARS = 320
NAME_CHARS = 48
DETAIL_CHARS = 3000
STACK_FRAME = re.compile(
    r'Traceback \(most recent call last\):$|^ +File ".*", line \d+.*(\n {4}.*)*|^\s+at .*(:\d+\)?|\))$', re.M
)
HOST_PATH = re.compile(r"(?<![\w:/.~*-])(?:/[\w.@+-]++){2,}+", re.ASCII)
HASH = re.compile(r" ?[(（](?=\d*[a-f]|\d{7}[)）])[0-9a-f]{7,64}[)）]| [0-9a-f]{32,64}\b(?!\.\.)")
LABEL = re.compile(r"^P\d \S+: |\bR(?:0\d|10)(?:: |：)")
"""A problem's level and subtask, or a red line's number."""
DETAILS_FOLLOW = "\n↳ "
"""A message in the locales puts this before words that were not written for the emperor."""


def gist(text: str) -> str:
    """The first line and the last ones, with no stack frame, hash or id, and paths cut to their last name."""
    text = STACK_FRAME.sub("", cut(mask(text.partition(DETAILS_FOLLOW)[0]), DETAIL_CHARS, "\n"))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return "\n".join(map(_tidied, lines[:1] + lines[1:][1 - LINES :]))


def _tidied(line: str) -> str:
    line = HOST_PATH.sub(lambda path: "…/" + path[0].rpartition("/")[2], line)
    return shorten(LABEL.sub("", HASH.sub("", line)), LINE_CHARS)


def both_ends(text: str, chars: int) -> str:
    """Masked, and cut in the middle with no words, since the chat's language may not be English."""
    return cut(mask(text), chars, " … ")


def whole(text: str) -> Text:
    """The text, to be shown behind Details."""
    return detail(cut(mask(text.strip()), DETAIL_CHARS, "\n…\n"))


def explained(text: str) -> Text:
    """Its gist, with Details only if that leaves something out."""
    short = gist(text)
    return join([plain(short) if short else [], [] if short.split() == text.split() else whole(text)])


def name_of(subtask: Subtask, words: Words) -> str:
    """What the emperor knows a subtask by, since its id says nothing."""
    description = re.sub(r"\*\*|`", "", subtask.spec.description)
    return words.line("quoted", text=one_line(description, NAME_CHARS).rstrip(".。"))
