"""Reads from a command's output why it failed, and whether a test command got as far as its tests."""

import re

from config.text import one_line
from config.words import Words

CAUSE_CHARS = 200
NOT_INSTALLED = re.compile(
    r"([\w.+-]+): (?:command not found|not found)$|^(?:make.*|\S*env): \W?([\w.+-]+)\W?: No such file", re.M
)
NOT_STARTED = re.compile(
    r"python[\d.]*: (No module named|can't open file)|ImportError while loading conftest"
    r"|error: unrecognized arguments|ERROR: file or directory not found"
    r"|Missing script|Command \S+ not found|Could not read package\.json|Cannot find module '[^.]"
    r"|No rule to make target|no makefile found|-c: line \d+: (syntax error|unexpected EOF)"
    r"|line \d+: cd: |could not find `Cargo\.toml`|no such command|rustup could not choose"
    r"|go\.mod file not found|(cannot find|does not contain) main module|no POM in this directory"
    r"|offline mode|--offline was specified|dial tcp|EAI_AGAIN|(Could not|Couldn't) resolve host"
    r"|PluginValidationError|ERROR: (Missing required plugins|Unknown config option|.*'minversion' requires)"
    r"|Preset \S+ not found|failed to load config from|Cannot find package '|ERR_PNPM_UNSUPPORTED_ENGINE"
    r"|go\.mod requires go|requires rustc \d|lock file version \S+ (requires|was found)"
)
PYTEST_CRASHED = re.compile(r"^(Error while loading plugin|INTERNALERROR>)", re.M)
NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
CUT_OFF = re.compile(r"^\[?Cut off")
# The lines that name a cause, best first.
TELLING = (
    CUT_OFF,
    NO_MODULE,
    NOT_STARTED,
    re.compile(r"^(INTERNALERROR> )?[\w.]+Error: "),
    re.compile(r"\b(\w*error|fatal|err_\w+)\b(?! code \w+$| *$)(?!: subprocess-exited)", re.IGNORECASE),
)


def never_started(exit_code: int | None, output: str, named_tests: int) -> bool:
    """As against tests that ran and failed, or code that does not build, which the order may be to mend."""
    if not exit_code or named_tests:
        return False
    signs = (NOT_INSTALLED, NOT_STARTED, PYTEST_CRASHED)
    return exit_code in (126, 127) or any(sign.search(output) for sign in signs)


def lacks_dependency(output: str, manifests: str) -> bool:
    """Whether a Python package that the project asks for is not installed."""
    names = NO_MODULE.findall(output)
    return any(re.search(rf"\b(py)?{name.replace('_', '[-_]')}\b", manifests, re.I) for name in names)


def cause_of(output: str, words: Words) -> str:
    """The one line that says most."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    if (missing := NOT_INSTALLED.search(output)) and not any(map(CUT_OFF.search, lines)):
        return words.line("trial.not_installed", program=missing[1] or missing[2])
    telling = (line for pattern in TELLING for line in lines if pattern.search(line))
    line = next(telling, lines[-1] if lines else words.line("trial.no_output"))
    if hung := re.search(r"^\[?Cut off: it ran for more than ([\d.]+) s", line):
        return words.line("trial.hung", limit=words.duration(float(hung[1])))
    return one_line(re.sub(r"^(E +|INTERNALERROR> |/\S+/)", "", line), CAUSE_CHARS)
