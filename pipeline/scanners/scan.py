"""Runs every security scanner over one subtask's changed files, and merges their hits into findings."""

import time
from collections.abc import Iterable, Iterator

from config.masking import mask
from config.words import Words
from pipeline.scanners.changes import Change, Hit, ScanResult, Unchecked
from pipeline.scanners.dependencies import vulnerable
from pipeline.scanners.keys import credentials, known_keys
from pipeline.scanners.patterns import pattern_findings
from pipeline.scanners.python import ruff_findings
from storage.records.forms import Finding
from storage.records.work import Scan

MOST_LINES = 20_000
LONGEST_LINE = 500
PATTERNS_LIMIT_S = 20
BATCH = 50
MOST_FINDINGS = 40


def scan(changes: list[Change], words: Words, pip_audit: str | None = None) -> Scan:
    """`pip_audit` is that program's path, where it is installed."""
    changes = [change for change in changes if change.added]
    certain = [hit for change in changes for hit in known_keys(change, words)]
    outcomes = list(_evidence(changes, words, pip_audit))
    settled = {(hit.path, hit.line) for hit in certain}
    possible = [
        hit
        for hit in outcomes
        if isinstance(hit, Hit) and not (hit.rule in ("R02", "R03") and (hit.path, hit.line) in settled)
    ]
    gaps = list(dict.fromkeys(outcome.reason for outcome in outcomes if isinstance(outcome, Unchecked)))
    return Scan(
        certain=_findings(certain, words),
        possible=_findings(possible, words),
        not_checked=gaps[:MOST_FINDINGS],
    )


def _evidence(changes: list[Change], words: Words, pip_audit: str | None) -> Iterator[ScanResult]:
    texts: list[Change] = []
    budget = MOST_LINES
    # Smallest first, so that one table of data cannot use up the lines meant for code.
    for change in sorted(changes, key=lambda change: len(change.added)):
        if "\0" in change.text:
            continue
        budget -= len(change.added)
        if budget < 0:
            yield Unchecked(words.line("red_line.too_long", path=change.path))
        else:
            texts.append(change)
    yield from ruff_findings(texts, words)
    deadline = time.monotonic() + PATTERNS_LIMIT_S
    for change in texts:
        # Patterns backtrack, and a minified file is one enormous line.
        lines = [(number, line[:LONGEST_LINE]) for number, line in change.added_lines()]
        for first in range(0, len(lines), BATCH):
            if time.monotonic() > deadline:
                yield Unchecked(words.line("red_line.too_long", path=change.path))
                break
            yield from pattern_findings(change, lines[first : first + BATCH], words)
            yield from credentials(change, lines[first : first + BATCH], words)
    yield from vulnerable(texts, words, pip_audit)


def _findings(hits: Iterable[Hit], words: Words) -> list[Finding]:
    """One finding for each reason in each file, naming its lines. The first scanner to flag a line has it."""
    lines: dict[tuple[str, str, str], list[int]] = {}
    seen = set()
    for hit in hits:
        if (hit.rule, hit.path, hit.line) not in seen:
            seen.add((hit.rule, hit.path, hit.line))
            lines.setdefault((hit.rule, hit.path, hit.reason), []).append(hit.line)
    findings = []
    for (rule, path, reason), numbers in sorted(lines.items())[:MOST_FINDINGS]:
        named = ", ".join(map(str, numbers[:10])) + ("…" if len(numbers) > 10 else "")
        findings.append(
            Finding(rule=rule, path=path, reason=mask(words.line("red_line.at", lines=named, reason=reason)))
        )
    return findings
