"""Sets up logging: one rotated file in the home folder, with secrets redacted from every line."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from logging.handlers import WatchedFileHandler
from pathlib import Path
from urllib.parse import quote

MASK = "[redacted]"
SHORTEST_SECRET = 6
LARGEST_LOG_BYTES = 10_000_000
OWN_PACKAGES = ("__main__", "bot", "pipeline", "storage", "config")

# Group 1 is the context that is kept.
SHAPES = [
    re.compile(shape, re.ASCII)
    for shape in (
        r"()(?<![\w-])sk-[\w-]{16,}",
        r"()(?<!\d)\d{6,12}(?::|%3A)[\w-]{30,}",
        r"()\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w-]{16,}",
        r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"(?i)(\bbearer\s+)[\w.~+/=-]{12,}",
        r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",
        r"(?i)([?&](?:access_key|ticket|token|access_token|api_key|password)=)[^\s&\"']+",
        r"(?i)((?:x-api-key|app_secret|access_token)[\"']?\s*[:=]\s*[\"']?)[\w.~+/=-]{12,}",
    )
]

_secrets: list[str] = []
_subject: ContextVar[str] = ContextVar("subject", default="")


def conceal(secrets: Iterable[str]) -> None:
    """Have `redact` remove these values too."""
    forms = {
        form for secret in secrets if len(secret) >= SHORTEST_SECRET for form in (secret, quote(secret, ""))
    }
    _secrets[:] = sorted(forms.union(_secrets), key=len, reverse=True)


def redact(text: str) -> str:
    """The text without the configured secrets, or anything shaped like a token."""
    for secret in _secrets:
        text = text.replace(secret, MASK)
    for shape in SHAPES:
        text = shape.sub(rf"\1{MASK}", text)
    return text


@contextmanager
def about(edict: int | None, agent: str) -> Iterator[None]:
    """Name the edict and the agent on every line that this thread logs meanwhile."""
    token = _subject.set(f"[{agent}] " if edict is None else f"[edict {edict} {agent}] ")
    try:
        yield
    finally:
        _subject.reset(token)


def log_file(home: Path) -> Path:
    return home / "sansheng.log"


def start(home: Path, secrets: Iterable[str], *, screen: bool = True) -> None:
    """Send this process's log to the file and, with `screen`, to stderr."""
    conceal(secrets)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    log_file(home).touch(mode=0o600)
    handlers: list[logging.Handler] = [
        WatchedFileHandler(log_file(home), encoding="utf-8", errors="backslashreplace")
    ]
    if screen:
        handlers.append(logging.StreamHandler(sys.stderr))
    for handler in handlers:
        handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(processName)s %(subject)s%(message)s"))
    logging.basicConfig(handlers=handlers, level=logging.WARNING, force=True)
    for package in OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    logging.captureWarnings(True)
    # On a full disk logging would print each line that it could not write, unredacted.
    logging.raiseExceptions = False


def rotate(home: Path) -> None:
    """Set a large log aside, in place of the last one. Every process follows by itself."""
    path = log_file(home)
    with suppress(FileNotFoundError):
        if path.stat().st_size > LARGEST_LOG_BYTES:
            path.replace(path.with_suffix(".log.1"))
            path.touch(mode=0o600)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        record.subject = _subject.get()
        return redact(super().format(record))
