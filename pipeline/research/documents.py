"""Reads files that are not plain text. Each function raises `ToolError`, naming the file and its fault."""

import json
import subprocess
import sys
from base64 import b64decode
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.model.content import storable
from pipeline.model.tools import Image, ToolError

EXTRACTOR = Path(__file__).with_name("extractor.py")
READ_S = 30
DOCUMENTS = (".pdf", ".docx", ".xlsx")
IMAGES = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff")


def is_document(name: str) -> bool:
    return _suffix(name) in DOCUMENTS


def is_image(name: str) -> bool:
    return _suffix(name) in IMAGES


def document_text(name: str, data: bytes, first_page: int = 1, chars: int = 28_000) -> str:
    """Whole pages from `first_page` on, as many as fit `chars`. Word and Excel files are cut into pages."""
    options = {"first_page": max(first_page, 1), "chars": chars}
    return storable(_extract(name, _suffix(name).lstrip("."), data, options))


def page_text(name: str, html: bytes, charset: str | None) -> str:
    """A web page's main text, as Markdown."""
    return storable(_extract(name, "html", html, {"url": name, "charset": charset}))


def image(name: str, data: bytes) -> Image:
    """Upright, and small enough for any provider."""
    media_type, encoded = _extract(name, "image", data, {})
    return Image(name, media_type, b64decode(encoded))


def _extract(name: str, kind: str, data: bytes, options: dict[str, Any]) -> Any:
    if not data:
        raise ToolError(f"{name} is empty.")
    command = [sys.executable, "-P", str(EXTRACTOR), kind, json.dumps(options)]
    try:
        done = subprocess.run(
            command, input=data, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=READ_S, env={}
        )
    except subprocess.TimeoutExpired:
        raise ToolError(f"{name} could not be read in {READ_S} seconds.") from None
    if done.returncode != 0:
        raise ToolError(f"{name} could not be read: it is damaged, or takes too much time or memory.")
    answer = json.loads(done.stdout)
    if "fault" in answer:
        raise ToolError(f"{name} {answer['fault']}")
    return answer["value"]


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
