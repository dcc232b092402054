"""The one way to shorten a text, to make it storable, and to make a file name safe."""

import re
import unicodedata
from pathlib import PurePosixPath

from config.masking import mask

COUNTED_GAP = "\n[… {} characters cut …]\n"
STEM_BYTES = 180
SUFFIX_CHARS = 12


def cut(text: str, limit: int, gap: str = COUNTED_GAP, dropped: int = 0) -> str:
    """At most `limit` characters: both ends of the text, and between them `gap` with the number cut.

    `dropped` counts what the caller has already taken from the middle.
    """
    total = len(text) + dropped
    if total <= limit:
        return text
    half = (limit - len(gap.format(total))) // 2
    return text[:half] + gap.format(total - 2 * half) + text[-half:] if half > 0 else text[:limit]


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters: the start of the text, and an ellipsis if there was more.

    It is for showing, so keys are masked.
    """
    text = mask(text)
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def one_line(text: str, limit: int = 50) -> str:
    """The text as a label: shortened, and on one line."""
    return shorten(" ".join(text.split()), limit)


def clean(text: str) -> str:
    """Replace lone surrogates, which JSON and file names can carry but nothing can store or send."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def safe_name(name: str) -> str:
    """The last part of a path, without what a file system, git or a shell command would trip on."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", clean(name)))[-1]
    visible = "".join("_" if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp") else c for c in last)
    path = PurePosixPath(re.sub(r'^-|[<>:"|?*]', "_", visible.strip().rstrip(". ")) or "file")
    stem = "_git" if path.stem.lower() == ".git" else path.stem
    return stem.encode()[:STEM_BYTES].decode(errors="ignore") + path.suffix[:SUFFIX_CHARS]
