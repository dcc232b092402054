"""Reads PDF, Word, Excel, HTML and image files. A `ResearchError` names the file and what is wrong."""

import json
import subprocess
import sys
from base64 import b64decode
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from config.text import clean
from pipeline.research import ResearchError, extractor

READ_S = 30
CHARS = 28_000
PATTERN_CHARS = 2_000
SCANNED_PAGES = 4
DOCUMENTS = (".pdf", ".docx", ".xlsx")
IMAGES = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff")


@dataclass(frozen=True)
class Image:
    """A picture for a model. A model that takes no images is told its name instead."""

    name: str
    media_type: str
    data: bytes


class Scanned(ResearchError):
    """A PDF with no text in it."""


def is_document(name: str) -> bool:
    return _suffix(name) in DOCUMENTS


def is_image(name: str) -> bool:
    return _suffix(name) in IMAGES


def document_text(name: str, data: bytes, first_page: int = 1, chars: int = CHARS) -> str:
    """Whole pages from `first_page` on, as many as fit `chars`. Word and Excel files are cut into pages."""
    options = {"suffix": _suffix(name), "first_page": max(first_page, 1), "chars": chars}
    return clean(_extract(name, "read", data, options))


def matches(name: str, data: bytes, pattern: str) -> list[str]:
    """`name:page N:text` for each line of a document that matches a regular expression."""
    found = _extract(name, "search", data, {"suffix": _suffix(name), "pattern": pattern[:PATTERN_CHARS]})
    return [clean(f"{name}:{line}") for line in found]


def scanned_pages(name: str, data: bytes, first_page: int) -> list[str | Image]:
    """A scan's next few pages as pictures, each after its heading. Empty if they hold none."""
    first_page = max(first_page, 1)
    pages, total = _extract(name, "scan", data, {"first_page": first_page, "count": SCANNED_PAGES})
    shown: list[str | Image] = []
    for number, encoded in pages.items():
        shown += [f"[Page {number} of {total}]", Image(name, "image/jpeg", b64decode(encoded))]
    following = first_page + SCANNED_PAGES
    return shown + [f"[There is more: read on from page {following}.]"] * (bool(shown) and following <= total)


def page_text(name: str, html: bytes, charset: str | None) -> str:
    """A web page's main text, as Markdown."""
    return clean(_extract(name, "html", html, {"url": name, "charset": charset}))


def image(name: str, data: bytes) -> Image:
    """Upright, and small enough for any provider."""
    media_type, encoded = _extract(name, "image", data, {})
    return Image(name, media_type, b64decode(encoded))


def _extract(name: str, kind: str, data: bytes, options: dict[str, Any]) -> Any:
    if not data:
        raise ResearchError(f"{name} is empty.")
    command = [sys.executable, "-P", extractor.__file__, kind, json.dumps(options)]
    try:
        done = subprocess.run(
            command, input=data, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=READ_S, env={}
        )
    except subprocess.TimeoutExpired:
        raise ResearchError(f"{name} could not be read in {READ_S} seconds.") from None
    if done.returncode != 0:
        raise ResearchError(f"{name} could not be read: it is damaged, or takes too much time or memory.")
    answer = json.loads(done.stdout)
    if "fault" in answer:
        raise (Scanned if answer["fault"] == extractor.SCAN else ResearchError)(f"{name} {answer['fault']}")
    return answer["value"]


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
