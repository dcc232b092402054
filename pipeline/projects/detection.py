"""Finds a repository's setup and test commands from its lock files and manifests. It runs nothing.

Each setup fetches all that its test command needs, since tests run with no network.
"""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from config.decoding import decode

TEST_EXTRAS = ("test", "tests", "testing", "dev")
PYTHON_TESTS = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
REQUIREMENTS = re.compile(
    r"((dev|tests?)[-_])?requirements([-_.](dev|tests?|testing))?\.txt|requirements/(base|dev|tests?)\.txt"
)
NOT_A_PART = re.compile(
    r"[._-].*|docs?|examples?|samples?|demos?|tests?|testdata|fixtures|bench\w*|scripts|tools|templates?"
    r"|vendor|third.?party|node_modules"
)
MOST_PARTS = 4
PNPM_OF_LOCK_FILE = {"5": "7", "6": "8", "9": "10"}


@dataclass(frozen=True)
class Folder:
    """The top of a repository, or a folder in it."""

    name: str
    """Empty for the top."""
    paths: Collection[str]
    """Of its files, from the folder itself."""
    read: Callable[[str], bytes]
    """Takes a path from the top."""
    installed: Collection[str]
    """The programs that the host has."""

    def text(self, path: str) -> str:
        if path not in self.paths:
            return ""
        return decode(self.read(f"{self.name}/{path}".lstrip("/"))).text

    def table(self, path: str, *keys: str) -> dict[str, Any]:
        """A table in a JSON or TOML file. Empty if it is missing, or the file does not parse."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            found = (json.loads if path.endswith(".json") else tomllib.loads)(self.text(path))
            for key in keys:
                found = found[key]
            return found if isinstance(found, dict) else {}
        return {}

    def unless_installed(self, program: str, install: str) -> str:
        return "" if program in self.installed else f"{install} && "


Commands = tuple[str | None, str | None]
"""The setup, and the tests."""


def _python_tests(folder: Folder, own_environment: bool = False) -> str | None:
    # Only an environment at the top of the repository goes on the PATH.
    python = ".venv/bin/python" if own_environment and folder.name else "python"
    if not any(map(PYTHON_TESTS.search, folder.paths)):
        return None
    if "manage.py" in folder.paths and not _uses_pytest(folder):
        return f"{python} manage.py test -v 2"
    return f"{python} -m pytest -q"


def _uses_pytest(folder: Folder) -> bool:
    shared = map(folder.text, ("pyproject.toml", "setup.cfg", "tox.ini"))
    return "pytest.ini" in folder.paths or any("pytest" in text for text in shared)


def _for_tests(folder: Folder, *table: str) -> list[str]:
    return [name for name in TEST_EXTRAS if name in folder.table("pyproject.toml", *table)]


def _uv(folder: Folder) -> Commands:
    flags = [f" --extra {name}" for name in _for_tests(folder, "project", "optional-dependencies")]
    flags += [f" --group {name}" for name in _for_tests(folder, "dependency-groups") if name != "dev"]
    flags += [" --all-packages"] if folder.table("pyproject.toml", "tool", "uv", "workspace") else []
    sync = "uv sync --locked" if "uv.lock" in folder.paths else "uv sync"
    setup = folder.unless_installed("uv", "pip install -q uv") + sync + "".join(flags)
    return setup, _python_tests(folder, own_environment=True)


def _poetry(folder: Folder) -> Commands:
    install = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"
    flags = "".join(f" -E {name}" for name in _for_tests(folder, "project", "optional-dependencies"))
    setup = folder.unless_installed("poetry", "pip install -q poetry") + install + flags
    return setup, _python_tests(folder, own_environment=True)


def _pip(folder: Folder) -> Commands:
    wanted = [f"-r {path}" for path in sorted(filter(REQUIREMENTS.fullmatch, folder.paths))]
    manifest = folder.table("pyproject.toml")
    is_package = "setup.py" in folder.paths or "build-system" in manifest
    extras = ",".join(_for_tests(folder, "project", "optional-dependencies"))
    needs_packages = extras or folder.table("pyproject.toml", "project").get("dependencies")
    if is_package or (needs_packages and not wanted):
        wanted.append(f"-e '.[{extras}]'" if extras else "-e .")
    groups = [f"--group {name}" for name in _for_tests(folder, "dependency-groups")]
    pip = "pip install -qU pip && pip" if groups else "pip"
    setup = f"{pip} install {' '.join(wanted + groups)}" if wanted or groups else None
    return setup, _python_tests(folder)


def _script_tests(folder: Folder, manager: str) -> str | None:
    script = str(folder.table("package.json", "scripts").get("test") or "")
    if not script.strip() or "no test specified" in script:
        return None
    # That runner waits for changes unless it is told that nobody is watching.
    return f"CI=true {manager} test" if "react-scripts" in script else f"{manager} test"


def _pinned(folder: Folder, manager: str) -> str | None:
    """The version that package.json asks for."""
    found = re.match(rf"{manager}@(\d+(\.\d+)*)", str(folder.table("package.json").get("packageManager")))
    return found[1] if found else None


def _pnpm(folder: Folder) -> Commands:
    lock = re.match(r"""lockfileVersion: ['"]?(\d+)""", folder.text("pnpm-lock.yaml"))
    version = _pinned(folder, "pnpm") or PNPM_OF_LOCK_FILE.get(lock[1] if lock else "9", "latest")
    install = "pnpm install --frozen-lockfile" if "pnpm-lock.yaml" in folder.paths else "pnpm install"
    setup = folder.unless_installed("pnpm", f"npm install -g pnpm@{version}") + install
    return setup, _script_tests(folder, "pnpm")


def _yarn(folder: Folder) -> Commands:
    classic = ".yarnrc.yml" not in folder.paths and (_pinned(folder, "yarn") or "1").split(".")[0] == "1"
    setup = folder.unless_installed("yarn", "npm install -g yarn") if classic else "corepack enable && "
    flag = " --frozen-lockfile" if classic else " --immutable"
    return setup + "yarn install" + flag * ("yarn.lock" in folder.paths), _script_tests(folder, "yarn")


def _npm(folder: Folder) -> Commands:
    manifest, setup = folder.table("package.json"), None
    if "package-lock.json" in folder.paths or "npm-shrinkwrap.json" in folder.paths:
        setup = "npm ci"
    elif manifest:
        setup = "npm install --no-package-lock"
    return setup, _script_tests(folder, "npm")


def _cargo(folder: Folder) -> Commands:
    members = " --workspace" if "workspace" in folder.table("Cargo.toml") else ""
    return "cargo fetch", f"cargo test --offline{members}"


def _go(folder: Folder) -> Commands:
    setup = None if "vendor/modules.txt" in folder.paths else "go mod download"
    return setup, "go test -v ./..." if folder.name else "go test ./..."


def _maven(folder: Folder) -> Commands:
    # Java takes no notice of $HOME. Maven fetches its test runner only when it has tests to run.
    program = "sh mvnw" if "mvnw" in folder.paths and "mvn" not in folder.installed else "mvn"
    maven = f'{program} -B -Dmaven.repo.local="$HOME/.m2/repository"'
    return f"{maven} -q -Dmaven.test.failure.ignore test clean", f"{maven} -o -fae test"


def _gradle(folder: Folder) -> Commands:
    # Gradle writes to its cache even offline, so the cache lies where each clone gets a copy.
    gradle = f"{'sh gradlew' if 'gradlew' in folder.paths else 'gradle'} --no-daemon -g .gradle/home"
    return (
        f"({gradle} test || {gradle} testClasses) && {gradle} clean",
        f"{gradle} --offline --continue --no-build-cache test",
    )


def _make(folder: Folder) -> Commands:
    rules = "\n".join(map(folder.text, ("GNUmakefile", "Makefile", "makefile")))
    targets = [name for name in ("test", "tests", "check") if re.search(rf"^{name} *:(?!:?=)", rules, re.M)]
    return None, f"make {targets[0]}" if targets else None


@dataclass(frozen=True)
class Tool:
    name: str
    ecosystem: str
    """A folder gets the first tool that fits, of each ecosystem."""
    files: str
    """A pattern for the files that show it to be in use."""
    needs: str
    """The program that the host must have, since the setup cannot fetch it."""
    commands: Callable[[Folder], Commands]
    mention: tuple[str, str] = ("", "")
    """A manifest, and a pattern in it that shows the same where there is no lock file."""
    wrapper: str = ""
    """A script in the repository that fetches the tool, and needs only Java."""

    def fits(self, folder: Folder) -> bool:
        manifest, pattern = self.mention
        mentioned = manifest and re.search(pattern, folder.text(manifest), re.M)
        return bool(mentioned) or any(map(re.compile(self.files).fullmatch, folder.paths))

    def lacks(self, folder: Folder) -> str | None:
        program = "java" if self.wrapper in folder.paths else self.needs
        return None if program in folder.installed else program


PIP_FILES = rf"pyproject\.toml|setup\.py|{REQUIREMENTS.pattern}"
PIN = r'"packageManager"\s*:\s*"'
TOOLS = (
    Tool("uv", "python", r"uv\.lock", "python", _uv, ("pyproject.toml", r"^\[tool\.uv\b")),
    Tool("poetry", "python", r"poetry\.lock", "python", _poetry, ("pyproject.toml", r"^\[tool\.poetry\b")),
    Tool("pip", "python", PIP_FILES, "python", _pip),
    Tool("pnpm", "node", r"pnpm-(lock|workspace)\.yaml", "node", _pnpm, ("package.json", PIN + "pnpm@")),
    Tool("yarn", "node", r"yarn\.lock", "node", _yarn, ("package.json", PIN + "yarn@")),
    Tool("npm", "node", r"package\.json", "npm", _npm),
    Tool("cargo", "rust", r"Cargo\.toml", "cargo", _cargo),
    Tool("go", "go", r"go\.mod", "go", _go),
    Tool("Maven", "java", r"pom\.xml", "mvn", _maven, wrapper="mvnw"),
    Tool("Gradle", "java", r"(build|settings)\.gradle(\.kts)?", "gradle", _gradle, wrapper="gradlew"),
    Tool("make", "make", r"GNUmakefile|[Mm]akefile", "make", _make),
)
PROGRAMS = sorted({"java", "uv", "poetry", "pnpm", "yarn", *(tool.needs for tool in TOOLS)})
"""Whether these are installed decides the commands."""


@dataclass
class Detection:
    tools: list[str] = field(default_factory=list)
    setup: str | None = None
    test: str | None = None
    missing: list[str] = field(default_factory=list)
    """The programs that this host lacks. The commands leave out whatever needs one."""


def detect(
    paths: Collection[str], read: Callable[[str], bytes], installed: Collection[str] = PROGRAMS
) -> Detection:
    """`tools` is empty if nothing was found."""
    found, setups, tests = Detection(), list[str](), list[str]()
    for tool, folder in _parts(paths, read, installed):
        setup, test = tool.commands(folder)
        # A Makefile's tests are likely to be the same ones again.
        if not (setup or test) or (tool.ecosystem == "make" and tests):
            continue
        found.tools.append(f"{tool.name} ({folder.name}/)" if folder.name else tool.name)
        if program := tool.lacks(folder):
            found.missing += [] if program in found.missing else [program]
            continue
        setups += [_inside(folder, setup)] if setup else []
        tests += [_inside(folder, test)] if test else []
    found.setup, found.test = " && ".join(setups) or None, _all_of(tests)
    return found


def _parts(
    paths: Collection[str], read: Callable[[str], bytes], installed: Collection[str]
) -> list[tuple[Tool, Folder]]:
    """The tools at the top; then, for other ecosystems, those one folder down, as in `frontend/`."""
    below: dict[str, set[str]] = {}
    for name, _, rest in (path.partition("/") for path in paths):
        if rest and name.isprintable() and not NOT_A_PART.fullmatch(name.lower()):
            below.setdefault(name, set()).add(rest)
    top = Folder("", paths, read, installed)
    at_top = _tools_of(top)
    parts = [(tool, top) for ecosystem, tool in at_top.items() if ecosystem != "make"]
    for folder in (Folder(name, below[name], read, installed) for name in sorted(below)):
        parts += [
            (tool, folder)
            for ecosystem, tool in _tools_of(folder).items()
            if ecosystem not in (*at_top, "make")
        ]
    return parts[:MOST_PARTS] + ([(at_top["make"], top)] if "make" in at_top else [])


def _tools_of(folder: Folder) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in TOOLS:
        if tool.ecosystem not in tools and tool.fits(folder):
            tools[tool.ecosystem] = tool
    return tools


def _inside(folder: Folder, command: str) -> str:
    return f"(cd {shlex.quote(folder.name)} && {command})" if folder.name else command


def _all_of(tests: Sequence[str]) -> str | None:
    """One command. A suite that already fails must not keep the next from running."""
    if len(tests) < 2:
        return next(iter(tests), None)
    return "; ".join(["failed=0", *(f"{test} || failed=$?" for test in tests), "exit $failed"])
