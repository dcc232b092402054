"""Tells a project's tests, and whatever runs them, from the code and data that they test."""

import configparser
import io
import json
import re
from collections.abc import Iterable, MutableMapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from pipeline.proof.syntax import rust_tests
from pipeline.scanners.changes import is_test
from pipeline.workspace import dependency_files

TEST_CASES = re.compile(r"(^|/)test[_-][^/]*\.\w+$|(_test|_spec|\.test|\.spec|[a-z]Tests?)\.\w+$")
TEST_SUPPORT = re.compile(
    r"(^|/)((__)?(fixtures|snapshots)(__)?|__mocks__|goldens?|expected|test[-_]data|\.cargo)/"
    r"|\.(snap|snapshot|ambr|golden|expected|bats|mk|t)$|(^|[/._-])(expected|golden)\.(txt|out|json)$"
    r"|(^|/)expected[._-]([^/]*\.)?(txt|out|json|csv|html|xml)$"
    r"|(^|/)((GNUm|m|M)akefile|[jJ]ustfile|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|\.npmrc"
    r"|(jest|vitest|karma|playwright|ava)\.(config|conf|setup|workspace)\.\w+|setupTests\.\w+|\.mocharc\.\w+"
    r"|nextest\.toml|\.rspec|phpunit\.xml|(run[-_]?)?tests?\.\w+|run[-_]?tests?|test-[^/]*)$"
)
# New files by these names take the place of the runner, or are loaded before it.
SHADOWS = re.compile(
    r"((?:src/)?(?:_?pytest|unittest|doctest|pluggy|(?:site|user)customize))(?:\.py$|/)|(.*\.(?:pth$|dist-info/))"
)
DRIVER = re.compile(
    r"[\w./-]*(?<![a-z])(?:(?:run|self|unit)?tests?|checks?|verify|ci)(?![a-z])"
    r"[\w-]*\.(?:sh|bash|py|[cm]?js|pl|rb)\b"
)
SCRIPT = re.compile(
    r"(?:\b(?:python[\d.]*|node|bash|sh|ruby|perl)(?: +-[^m\s]\S*)* +|(?<![\w./])\./)(\.?[\w/][\w./-]*)"
)
PROSE = re.compile(r"\.(md|markdown|rst|txt|adoc)$|(^|/)(LICEN[CS]E|README|CHANGELOG|\.gitignore)$", re.I)
# By manifest: the settings in it that belong to the tests.
TEST_SETTINGS = {
    "package.json": ("jest", "mocha", "ava", "tap", "vitest", "c8", "nyc"),
    "pyproject.toml": ("tool.pytest", "tool.coverage", "tool.tox", "project.entry-points.pytest11"),
    "setup.cfg": ("tool:pytest", "coverage:run", "coverage:report"),
    "Cargo.toml": ("test", "package.autotests", "lib.test", "lib.doctest", "lib.harness", "profile.test"),
}


def drivers(test_command: str, makefile: bytes, package_json: bytes) -> set[str]:
    """The scripts through which the test command, a Makefile or a package script runs the tests."""
    recipes = _recipes(test_command, makefile.decode(errors="replace"), package_json)
    commands = _spelled_out(test_command, recipes)
    named = [*re.findall(r"[\w./-]+\.(?:sh|bash)\b", test_command), *DRIVER.findall(commands)]
    # Whatever its name, a script is one if the exit code is its own. With arguments it may be the program.
    last = [each for each in re.split(r"&&|[;\n]", commands) if not re.fullmatch(r"(\s+-\S*)*\s*", each)][-1:]
    if last and (script := SCRIPT.fullmatch(last[0].strip("\t @"))):
        named.append(script[1])
    return {name.removeprefix("./") for name in named}


def scripts_run_by(command: str) -> set[str]:
    return {name.removeprefix("./") for name in SCRIPT.findall(command)}


def _recipes(command: str, makefile: str, package_json: bytes) -> dict[str, str]:
    """What each make target, make variable or package script stands for. Plain `make` is the first target."""
    recipes: dict[str, str] = {}
    if re.search(r"\bmake\b", command):
        rules = re.findall(r"^(\w[\w./-]*) *:(?!=)(.*(?:\n\t.*)*)", makefile, re.M)
        recipes |= dict(re.findall(r"^(\w+) *[:?]?=(.*)", makefile, re.M)) | dict(rules)
        recipes |= {"make": rules[0][0]} if rules and command.split()[-1] == "make" else {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if re.search(r"\b(p?npm|yarn|bun)\b", "\n".join([command, *recipes.values()])):
            recipes |= {name: str(text) for name, text in json.loads(package_json)["scripts"].items()}
    return recipes


def _spelled_out(command: str, recipes: dict[str, str]) -> str:
    """With each name replaced by its recipe. Each is used once, as a recipe may call itself."""

    def replace(word: re.Match[str]) -> str:
        name = word[1] or word[0]
        if name not in recipes:
            return word[0]
        if word[1]:
            return recipes[name].strip()
        return f"\n{_spelled_out(recipes.pop(name), recipes)}\n"

    return re.sub(r"\$[({](\w+)[)}]|[\w./:-]+", replace, command)


def belongs_to_tests(path: str, at_start: Iterable[str]) -> bool:
    if shadow := SHADOWS.match(path):
        return not any(known.startswith(shadow[1] or shadow[2]) for known in at_start)
    return is_test(path) or TEST_SUPPORT.search(path) is not None


def holds_both(path: str) -> bool:
    """Whether one file of this name may be part tests and part not."""
    return path.endswith(".rs") or PurePosixPath(path).name in TEST_SETTINGS


def with_tests_of(path: str, host: bytes, donor: bytes) -> bytes:
    """One version of such a file, with the tests of another. It is `host` itself if their tests are alike."""
    if path.endswith(".rs"):
        (code, own), (_, wanted) = _split_rust(host), _split_rust(donor)
        return host if own == wanted else code + b"\n" + wanted
    name = PurePosixPath(path).name
    with suppress(ValueError, TypeError, AttributeError, configparser.Error, TOMLKitError):
        into, source = _load(name, host), _load(name, donor)
        settings = [setting.split(".") for setting in TEST_SETTINGS[name]]
        settings += [["scripts", script] for script in _test_scripts(into) | _test_scripts(source)]
        copied = [_copy_setting(setting, source, into) for setting in settings]
        return _dump(name, into) if any(copied) else host
    return host


def _split_rust(source: bytes) -> tuple[bytes, bytes]:
    code, tests = source, b""
    for span in reversed(rust_tests(source)):
        tests = source[span.start : span.stop] + b"\n" + tests
        code = code[: span.start] + code[span.stop :]
    return code, tests


def _load(name: str, data: bytes) -> MutableMapping[str, Any]:
    return dependency_files.parse(name, data.decode("utf-8-sig")) if data else {}


def _dump(name: str, manifest: MutableMapping[str, Any]) -> bytes:
    if name == "setup.cfg":
        parser, text = configparser.RawConfigParser(), io.StringIO()
        parser.read_dict(manifest)
        parser.write(text)
        return text.getvalue().encode()
    return (json.dumps(manifest, indent=2) if name.endswith(".json") else tomlkit.dumps(manifest)).encode()


def _test_scripts(manifest: MutableMapping[str, Any]) -> set[str]:
    """The package scripts that are named for tests, and those that they call."""
    scripts = manifest.get("scripts", {})
    found = [name for name in scripts if "test" in name]
    for name in found:
        found += [word for word in str(scripts[name]).split() if word in scripts and word not in found]
    return set(found)


def _copy_setting(keys: list[str], source: Any, into: Any) -> bool:
    """Whether that changed anything."""
    own = into
    for key in keys:
        source, own = ({} if source is None else source).get(key), ({} if own is None else own).get(key)
    if source == own:
        return False
    for key in keys[:-1]:
        into = into.setdefault(key, {})
    if source is None:
        del into[keys[-1]]
    else:
        into[keys[-1]] = source
    return True
