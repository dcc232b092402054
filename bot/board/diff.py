"""Parses a git diff into files and numbered lines, for the web board's edict page."""

import re
from dataclasses import dataclass, field
from typing import Literal

HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
NAMES = re.compile(r'diff --git "?a/(.*?)"? "?b/(.*?)"?')
PLUMBING = ("index ", "--- ", "+++ ", "new file mode 100644")

Kind = Literal["added", "removed", "same", "note"]
KINDS: dict[str, Kind] = {"+": "added", "-": "removed", " ": "same"}


@dataclass(frozen=True)
class DiffLine:
    kind: Kind
    text: str
    number: int | None = None
    """In the new file."""


@dataclass
class FileDiff:
    name: str
    lines: list[DiffLine] = field(default_factory=list)

    def count(self, kind: Kind) -> int:
        return sum(line.kind == kind for line in self.lines)


def parse(diff: str) -> list[FileDiff]:
    """The stored diff may have pieces cut out. Lines after a cut have no number until the next hunk."""
    files: list[FileDiff] = []
    number: int | None = None
    in_header = False
    for text in filter(None, diff.split("\n")):
        if names := NAMES.fullmatch(text):
            files.append(FileDiff(" → ".join(dict.fromkeys(names.groups()))))
            in_header = True
        elif not files or (in_header and text.startswith(PLUMBING)):
            continue
        elif kind := KINDS.get(text[0]):
            files[-1].lines.append(DiffLine(kind, text, None if kind == "removed" else number))
            if number is not None and kind != "removed":
                number += 1
        else:
            files[-1].lines.append(DiffLine("note", text))
            if hunk := HUNK.match(text):
                number, in_header = int(hunk[1]), False
            elif not text.startswith("\\"):
                number = None
    return files
