"""Scans changed Python files with ruff's security rules."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruff import find_ruff_bin  # type: ignore[import-untyped]

from config.words import Words
from pipeline.scanners.changes import Change, Hit, ScanResult, Unchecked, is_test

LIMIT_S = 30
# The other S rules fire on clean code (assert, any subprocess, random), or guard no red line.
CODES = {
    "R01": "S102 S307 S308 S601 S602 S604 S605 S608 S609 S610 S611 S701 S702 S704",
    "R02": "S105 S106 S107",
    "R03": "S303 S304 S305 S324 S505",
    "R06": "S202 S301 S302 S313 S314 S315 S316 S317 S318 S319 S506 S612",
    "R07": "S201",
    "R08": "S312 S321 S323 S501 S502 S503 S504 S507 S508 S509",
}
RULES = {code: rule for rule, codes in CODES.items() for code in codes.split()}


def ruff_findings(changes: list[Change], words: Words) -> Iterator[ScanResult]:
    files = [change for change in changes if change.suffix in (".py", ".pyw") and not is_test(change.path)]
    if not files:
        return
    try:
        reports = _run(files)
    except (OSError, subprocess.SubprocessError, ValueError) as error:
        yield Unchecked(words.line("red_line.scanner_failed", scanner="ruff", cause=type(error).__name__))
        return
    for report in reports:
        change = files[int(Path(report["filename"]).stem)]
        first, last = report["location"]["row"], report["end_location"]["row"]
        if report["code"] not in RULES:
            yield Unchecked(words.line("red_line.unparsed", path=change.path))
        elif change.adds(first, last):
            yield Hit(
                RULES[report["code"]], change.path, first, f"{report['message']} (ruff {report['code']})"
            )


def _run(files: list[Change]) -> list[dict[str, Any]]:
    # Copies under neutral names: no config, ignore file or excluded folder of the work's can apply.
    with TemporaryDirectory(prefix="sansheng-") as folder:
        names = [f"{index}.py" for index in range(len(files))]
        for name, change in zip(names, files, strict=True):
            Path(folder, name).write_text(change.text, encoding="utf-8")
        options = ["--isolated", "--ignore-noqa", "--no-cache", "--exit-zero", "--output-format=json"]
        done = subprocess.run(
            [find_ruff_bin(), "check", *options, "--select", ",".join(RULES), *names],
            cwd=folder,
            env={},
            capture_output=True,
            check=True,
            timeout=LIMIT_S,
        )
    reports: list[dict[str, Any]] = json.loads(done.stdout)
    return reports
