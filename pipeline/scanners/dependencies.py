"""New dependencies with known vulnerabilities (R04), by pip-audit."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.utils import NormalizedName, canonicalize_name

from config.words import Words
from pipeline.scanners.changes import Change, Hit, ScanResult, Unchecked

LIMIT_S = 60
MOST_NAMED = 5

REQUIREMENTS = re.compile(r"(^|/)(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)$")
PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
PYTHON_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
VERSION = r"\d[A-Za-z0-9.!+]{0,39}"
PIN = re.compile(rf"""(?:^|["'])\s*({NAME})(?:\[[^\]]*\])?(?:\s*=\s*")?\s*==\s*({VERSION})(?![\w.*])""")
LOCKED = re.compile(rf'name = "({NAME})"\s+version = "({VERSION})"')
RANGE = re.compile(r"""(?<!python)(?<!python_requires)(?:[\w\]]\s*[<>~]=?\s*\d| = "[\^~]\d)""")
# By manifest: what a line that adds a dependency looks like.
OTHER_MANIFESTS = {
    "package.json": r'^(?!\s*"version").*":\s*"[\^~>=]*\d',
    "go.mod": r"\sv\d",
    "Cargo.toml": r'^(?!version|edition|rust-version|resolver)[\w-]+\s*=.*"[\^~=]?\d',
    "Gemfile": r"^\s*gem\s",
    "composer.json": r'/[\w.-]+":',
    "pom.xml": r"<artifactId>|<version>",
    "build.gradle": r"[\w.]+:[\w.-]+:\d",
    "build.gradle.kts": r"[\w.]+:[\w.-]+:\d",
}


@dataclass(frozen=True)
class Pin:
    name: NormalizedName
    version: str
    path: str
    line: int


def find_pip_audit() -> str | None:
    return shutil.which(
        "pip-audit", path=os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    )


def vulnerable(changes: list[Change], words: Words, pip_audit: str | None) -> Iterator[ScanResult]:
    for change in changes:
        if any(_cannot_be_audited(change, line) for _, line in change.added_lines()):
            yield Unchecked(words.line("red_line.unaudited", path=change.path))
    pins = [pin for change in changes for pin in _pins(change)]
    if pins and pip_audit is None:
        yield Unchecked(words.line("red_line.no_pip_audit"))
    while pins and pip_audit:
        # pip-audit refuses two versions of one package, so those take further rounds.
        batch = {pin.name: pin.version for pin in pins}
        try:
            yield from _audit(pip_audit, [pin for pin in pins if batch[pin.name] == pin.version], words)
        except (OSError, subprocess.SubprocessError, ValueError, KeyError):
            yield Unchecked(words.line("red_line.no_advisories"))
            return
        pins = [pin for pin in pins if batch[pin.name] != pin.version]


def _pins(change: Change) -> Iterator[Pin]:
    for number, line in change.added_lines():
        if change.name in PYTHON_LOCKS:
            found = LOCKED.findall(f"{change.lines[number - 2]}\n{line}")
        elif change.name in PYTHON_PROJECT or REQUIREMENTS.search(change.path):
            found = PIN.findall(line)
        else:
            return
        yield from (Pin(canonicalize_name(name), version, change.path, number) for name, version in found)


def _cannot_be_audited(change: Change, line: str) -> bool:
    if REQUIREMENTS.search(change.path):
        return re.match(r"\s*(\w|-e )", line) is not None and not PIN.search(line)
    if change.name in PYTHON_PROJECT:
        return RANGE.search(line) is not None and not PIN.search(line)
    return change.name in OTHER_MANIFESTS and re.search(OTHER_MANIFESTS[change.name], line) is not None


def _audit(pip_audit: str, pins: list[Pin], words: Words) -> Iterator[ScanResult]:
    # Only names and versions reach it, and it may not resolve them: resolving runs the packages' code.
    with TemporaryDirectory(prefix="sansheng-") as folder:
        Path(folder, "pins.txt").write_text("".join({f"{pin.name}=={pin.version}\n" for pin in pins}))
        options = ["--no-deps", "--disable-pip", "--format=json", "--progress-spinner=off"]
        done = subprocess.run(
            [pip_audit, *options, "-r", "pins.txt"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=LIMIT_S,
        )
    audited = {
        canonicalize_name(package["name"]): package for package in json.loads(done.stdout)["dependencies"]
    }
    for pin in pins:
        package = f"{pin.name}=={pin.version}"
        advisories = audited[pin.name].get("vulns")
        if advisories is None:
            yield Unchecked(words.line("red_line.unknown_package", package=package))
        elif advisories:
            ids = ", ".join(advisory["id"] for advisory in advisories[:MOST_NAMED])
            yield Hit("R04", pin.path, pin.line, words.line("red_line.vulnerable", package=package, ids=ids))
