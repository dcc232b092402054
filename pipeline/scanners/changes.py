"""The scanners' input, a changed file, and their output: a hit, or a note that something went unchecked."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|spec|testdata)/"
    r"|(^|/)(test_[^/]*|tests?\.py|conftest\.py)$"
    r"|(_test|_spec|\.test|\.spec|[a-z]Tests?)\.\w+$"
)

Line = tuple[int, str]
"""Its number, from 1, and its text."""


def is_test(path: str) -> bool:
    return TEST_PATH.search(path) is not None


@dataclass(frozen=True)
class Change:
    """A file as the work left it."""

    path: str
    text: str
    added: Collection[int]
    """The numbers, from 1, of the lines that the work added."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

    @cached_property
    def lines(self) -> list[str]:
        # As git counts them: splitlines() would also break at form feeds and lone carriage returns.
        return self.text.split("\n")

    def added_lines(self) -> Iterator[Line]:
        return ((number, line) for number, line in enumerate(self.lines, 1) if number in self.added)

    def adds(self, first: int, last: int) -> bool:
        return any(number in self.added for number in range(first, last + 1))


@dataclass(frozen=True)
class Hit:
    rule: str
    path: str
    line: int
    reason: str
    """It never quotes the line, which may hold a secret."""


@dataclass(frozen=True)
class Unchecked:
    """A scanner had something to check, and could not."""

    reason: str


ScanResult = Hit | Unchecked
