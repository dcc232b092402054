"""Tells which files decide what a setup installs, and which parts of them do."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from fnmatch import translate
from hashlib import sha256
from typing import Any

LOCK_FILES = ("*.lock", "*.lockb", "*-lock.*", "npm-shrinkwrap.json", "go.sum", "go.work.sum", "*.lockfile")
MANIFESTS = (
    *("*requirements*.txt", "*requirements*.in", "constraints*.txt", "pyproject.toml", "Pipfile"),
    *("setup.py", "setup.cfg", "package.json", "pnpm-workspace.yaml", "go.mod", "go.work", "Cargo.toml"),
    *("Gemfile", "composer.json", "pom.xml", "*.gradle", "*.gradle.kts", "libs.versions.toml"),
)
SETTINGS = (".python-version", ".nvmrc", ".node-version", ".tool-versions", "mise.toml", "rust-toolchain*")
IS_LOCK = re.compile("|".join(map(translate, LOCK_FILES)))
IS_LISTED = re.compile("|".join(map(translate, (*LOCK_FILES, *MANIFESTS, *SETTINGS))))
IS_CODE = re.compile(r"-lock\.(?!json$|ya?ml$)")
SAMPLES = re.compile(r"(^|/)((__)?fixtures(__)?|test[-_]?data|node_modules|\.sansheng)/")
# By manifest: the settings that decide what is installed.
DECISIVE = {
    "package.json": re.compile(
        r"\w*[dD]ependencies\w*|overrides|resolutions|pnpm|workspaces|packageManager"
        r"|scripts/((pre|post)?install|prepare)"
    ),
    "pyproject.toml": re.compile(
        r"build-system|dependency-groups|project/((optional-)?dependencies|requires-python)|tool/uv"
        r"|tool/(poetry|pdm)/((dev-)?dependencies|group|extras|source)"
    ),
    "Cargo.toml": re.compile(r"(workspace/|target/[^/]*/)?((dev|build)[-_])?dependencies|patch|replace"),
    "setup.cfg": re.compile(r"options/\w+_requires?|options\.extras_require"),
}


def is_lock_file(path: str) -> bool:
    return IS_LOCK.match(path.rpartition("/")[2]) is not None and not IS_CODE.search(path)


def is_manifest_or_lock(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    if folder.endswith("requirements"):
        return name.endswith((".txt", ".in"))
    return IS_LISTED.match(name) is not None and not IS_CODE.search(name)


def read_by(setup: str) -> Callable[[str], bool]:
    """A test for the paths that this command is taken to read."""
    named = {word.removeprefix("./") for word in re.split(r"""[\s"';()=]+""", setup)}
    named |= {"Makefile", "makefile", "GNUmakefile"} if "make" in named else set()
    return lambda path: path in named or (is_manifest_or_lock(path) and not SAMPLES.search(path))


def fingerprint(files: Mapping[str, bytes]) -> str:
    """The same for two sets of dependency files that install the same."""
    parts = sorted((path, essence(path, data)) for path, data in files.items())
    return sha256(repr(parts).encode()).hexdigest()


def essence(path: str, data: bytes) -> str:
    """What matters to a setup, which may be nothing. All of a file matters if it cannot be parsed."""
    name, text = path.rpartition("/")[2], data.decode("utf-8-sig", errors="surrogateescape")
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError, configparser.Error):
        if name in DECISIVE:
            return "\n".join(sorted(_settings(parse(name, text), DECISIVE[name])))
        if name in ("package-lock.json", "npm-shrinkwrap.json", "uv.lock", "Cargo.lock"):
            return json.dumps(_without_own_version(parse(name, text)), sort_keys=True, default=str)
    if name == "go.mod" or name.endswith((".txt", ".in")):
        lines = (re.sub(r"(^|\s)(#|//).*", "", line).strip() for line in text.splitlines())
        return "\n".join(filter(None, lines))
    return text


def parse(name: str, text: str) -> dict[str, Any]:
    """A manifest or a lock file. Raises `ValueError`, `TypeError` or `configparser.Error`."""
    if name == "setup.cfg":
        parser = configparser.RawConfigParser()
        parser.read_string(text)
        return {section: dict(parser[section]) for section in parser.sections()}
    return dict(json.loads(text)) if name.endswith(".json") else tomllib.loads(text)


def _settings(table: dict[str, Any], wanted: re.Pattern[str], above: str = "") -> list[str]:
    found = []
    for key, value in table.items():
        if wanted.fullmatch(above + key):
            found += [f"{above}{key}={json.dumps(value, sort_keys=True, default=str)}"] if value else []
        elif isinstance(value, dict):
            found += _settings(value, wanted, f"{above}{key}/")
    return found


def _without_own_version(lock: dict[str, Any]) -> dict[str, Any]:
    """A release changes the project's own version in its lock file, and installs nothing new."""
    own = [lock, lock.get("packages", {}).get("", {})]
    own += [each for each in lock.get("package", []) if _is_local(each.get("source"))]
    for each in own:
        each.pop("version", None)
    return lock


def _is_local(source: object) -> bool:
    return source is None or (isinstance(source, dict) and not {"editable", "virtual"}.isdisjoint(source))
