"""What runners say, test by test: pytest, unittest, TAP, Node, Jest, Vitest, Go, Cargo and JUnit XML.

A test is named `file::test` where its file is known. A file or package that did not load is `broken`.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from xml.etree import ElementTree

from storage.records.work import TestState

Result = tuple[str, TestState]

WORST_FIRST: tuple[TestState, ...] = ("failed", "broken", "passed", "skipped")
MOST_SELECTED_IN_GO = 200
RUNNER = re.compile(
    r"\b(pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|prove|bats|node +--test"
    r"|(go|cargo|deno|bun|dotnet|mix|swift|mvn|gradlew?|make|just|npm|pnpm|yarn)\b[^;&|\n]*\b(test|check))\b"
)
# Flags that make a runner name each test, and go on after a failure.
FLAGS = {r"-m +unittest(?: +discover)?\b": " -v", r"\bcargo +test\b(?!.*--no-fail-fast)": " --no-fail-fast"}
RESULTS_FILE = ".results"
"""In $TMPDIR, for the runners that write their results as JSON."""
SCRIPT_FLAGS = {
    "jest": f' --json --outputFile="$TMPDIR/{RESULTS_FILE}"',
    "vitest": f' --reporter=default --reporter=json --outputFile="$TMPDIR/{RESULTS_FILE}"',
    "mocha": " --reporter=tap",
}
SCRIPT_RUNNER = re.compile(r"(?:\w+=\S* +)*(?:npx +)?(jest|vitest|mocha)\b[^;&|<>#\n]*")
PACKAGE_SCRIPT = re.compile(
    r"(?P<manager>npm|pnpm|yarn)(?: +run)? +(?P<name>test[\w:-]*)(?: +(?:-s|--silent))?"
)
NOT_BUILT = re.compile(r"could not compile|\[build failed]|\.go:\d+:\d+: |error TS\d+|^\s*SyntaxError", re.M)
COLOUR = re.compile(r"\x1b\[[\d;]*m")
TAP_LINE = re.compile(
    r"^( *)(?:# Subtest: (.*)|(not )?ok\b *(\d*)(?: -)? *(.*?)(?: *# *(?:((?i:skip|todo)).*|time=.*))?)$",
    re.M,
)
SCRIPT_FILE = re.compile(r"\S+\.[cm]?[jt]sx?")


def talkative(command: str, package_json: bytes = b"") -> str:
    """The command with those flags. A package script gets them only if it is nothing but the runner."""
    runs, separator = command, ""
    if script := PACKAGE_SCRIPT.fullmatch(command):
        with suppress(ValueError, LookupError, TypeError):
            runs = str(json.loads(package_json)["scripts"][script["name"]])
            separator = " --" if script["manager"] == "npm" else ""
    if (runner := SCRIPT_RUNNER.fullmatch(runs)) and not re.search(r"--(reporter|json|outputFile)| -R", runs):
        return command + separator + SCRIPT_FLAGS[runner[1]]
    for pattern, flag in FLAGS.items():
        command = re.sub(pattern, rf"\g<0>{flag}", command)
    return command


def go_flags(only: Sequence[str]) -> str:
    names = sorted({name.rpartition("::")[2] for name in only})
    selects = 0 < len(names) <= MOST_SELECTED_IN_GO and all(name.isidentifier() for name in names)
    return f"-v -run=^({'|'.join(names)})$" if selects else "-v"


def read_results(output: str, results_file: bytes, xml_files: Iterable[bytes]) -> dict[str, TestState]:
    """Empty if no runner named its tests."""
    output = COLOUR.sub("", output).replace("\r\n", "\n")
    results = [*_pytest(results_file), *_numbered(_jest(results_file))]
    for reader in (_tap, _node, _go, _cargo, _unittest):
        results += _numbered(reader(output))
    tests: dict[str, TestState] = {}
    # XML that a run wrote is likely to be a second account of the same tests.
    for name, state in results or _numbered(each for file in xml_files for each in _junit(file)):
        tests[name] = min(state, tests.get(name, state), key=WORST_FIRST.index)
    return tests


def _numbered(results: Iterable[Result]) -> Iterator[Result]:
    seen: Counter[str] = Counter()
    for name, state in results:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}", state


def _pytest(lines: bytes) -> Iterator[Result]:
    for line in lines.splitlines():
        with suppress(ValueError, TypeError):
            name, state = json.loads(line)
            if state in WORST_FIRST:
                yield str(name), state


def _jest(report: bytes) -> Iterator[Result]:
    """Vitest writes the same."""
    states: dict[str, TestState] = {"passed": "passed", "failed": "failed"}
    with suppress(ValueError, LookupError, TypeError):
        for file in json.loads(report)["testResults"]:
            if file["status"] == "failed" and not file["assertionResults"]:
                yield str(file["name"]), "broken"
            for test in file["assertionResults"]:
                yield f"{file['name']}::{test['fullName']}", states.get(test["status"], "skipped")


def _tap(output: str) -> Iterator[Result]:
    if not re.search(r"^1\.\.\d+", output, re.M):
        return
    groups: dict[int, str] = {}
    deeper, failures = -1, list[str]()
    for indent, group, failed, number, name, skipped in TAP_LINE.findall(output):
        if group:
            groups[len(indent)] = group
            continue
        # The line of a group follows those of its tests, and counts only if it failed for its own reasons.
        is_group, deeper = len(indent) < deeper, len(indent)
        path = " > ".join([*(groups[at] for at in sorted(groups) if at < deeper), name or f"test {number}"])
        if not is_group or (failed and not any(each.startswith(f"{path} > ") for each in failures)):
            failures += [path] * bool(failed)
            yield path, _script_state(name, bool(failed), bool(skipped), is_group)


def _node(output: str) -> Iterator[Result]:
    """The default reporter from Node 23 on."""
    listing, summary, _ = output.partition("ℹ tests ")
    groups: dict[int, str] = {}
    for indent, mark, name, skipped in re.findall(
        r"^( *)([▶✔✖﹣⚠]) (.*?)(?: \([\d.]+ms\))?( # .*)?$", listing if summary else "", re.M
    ):
        if groups.get(len(indent)) == name:
            del groups[len(indent)]
        elif mark == "▶":
            groups[len(indent)] = name
        else:
            yield " > ".join([*groups.values(), name]), _script_state(name, mark == "✖", bool(skipped))


def _script_state(name: str, failed: bool, skipped: bool, is_group: bool = False) -> TestState:
    if skipped or not failed:
        return "skipped" if skipped else "passed"
    return "broken" if is_group or SCRIPT_FILE.fullmatch(name) else "failed"


def _go(output: str) -> Iterator[Result]:
    """The text of `go test -v`, which `-json` wraps line by line. A subtest counts towards its test."""
    for_each_package: dict[str, list[str]] = {"": []}
    for line in output.splitlines():
        event = {"Output": line}
        if line.startswith('{"'):
            with suppress(ValueError):
                event = json.loads(line)
        for_each_package.setdefault(str(event.get("Package", "")), []).append(str(event.get("Output", "")))
    states: dict[str, TestState] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
    waiting: list[Result] = []
    for line in (line for lines in for_each_package.values() for line in lines):
        if test := re.match(r"--- (PASS|FAIL|SKIP): (\S+) \(", line):
            waiting.append((test[2], states[test[1]]))
        elif package := re.match(r"(ok  |FAIL)\t(\S+)", line):
            yield from ((f"{package[2]}::{name}", state) for name, state in waiting)
            if package[1] == "FAIL" and all(state != "failed" for _, state in waiting):
                yield package[2], "broken"
            waiting = []


def _cargo(output: str) -> Iterator[Result]:
    states: dict[str, TestState] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
    target = ""
    for running, name, state in re.findall(
        r"^ +(?:Running(?: unittests)?|Doc-tests) (\S+)|^test (.+?) \.\.\. (ok|FAILED|ignored)\b",
        output if "test result: " in output else "",
        re.M,
    ):
        target = running or target
        if name:
            yield f"{target} > " + re.sub(r" \(line \d+\)| - should panic", "", name), states[state]


def _unittest(output: str) -> Iterator[Result]:
    if not re.search(r"^Ran \d+ tests? in ", output, re.M):
        return
    failed = set(re.findall(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+ \([\w.]+\))", output, re.M))
    begun = re.findall(r"^(\w+ \([\w.]+\))(?:\n.*)?? \.\.\. (skipped|expected failure)?", output, re.M)
    for name, skipped in begun:
        unloaded = "_FailedTest" in name or name.startswith("setUp")
        yield (
            name,
            "skipped" if skipped else "passed" if name not in failed else "broken" if unloaded else "failed",
        )


def _junit(file: bytes) -> Iterator[Result]:
    with suppress(ElementTree.ParseError, ValueError, LookupError):
        for case in ElementTree.fromstring(file).iter("testcase"):
            tags = {child.tag for child in case}
            name = f"{case.get('classname', '')}::{case.get('name', '')}".removeprefix("::")
            failed: TestState = "failed" if case.get("classname") or "failure" in tags else "broken"
            yield (
                name,
                failed if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed",
            )
