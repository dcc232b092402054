"""The one place where a file's bytes become text. File tools, searches, diffs and scanners all use it."""

from dataclasses import dataclass

LIKELY_ENCODINGS = {
    "UTF-8": "utf-8",
    "UTF-8-SIG": "utf-8",
    "UTF-16LE": "utf-16-le",
    "UTF-16BE": "utf-16-be",
    "GBK": "gb18030",
    "Big5": "cp950",
    "Shift_JIS": "cp932",
    "windows-1251": "cp1251",
    "windows-1252": "cp1252",
}
"""The detector's names, and Python's. Each further one makes a short Chinese text likelier to be misread."""
BOM = "\ufeff"
SNIFFED_BYTES = 8000


@dataclass(frozen=True)
class Decoded:
    text: str
    """Without its byte order mark. A byte that the encoding lacks is U+FFFD."""
    codec: str


def decode(data: bytes, declared: str | None = None) -> Decoded:
    """`declared` is a codec that came with the data, as in an HTTP header."""
    # It takes 4 MB, which an idle process should not hold.
    from turbohtml.detect import Detection, detect

    name = detect(data, Detection(allowed=frozenset(LIKELY_ENCODINGS))).encoding
    codec = declared or LIKELY_ENCODINGS[name or "UTF-8"]
    return Decoded(data.decode(codec, errors="replace").removeprefix(BOM), codec)


def is_text(data: bytes) -> bool:
    """Git's test for a binary file, made on characters so that UTF-16 passes."""
    return "\0" not in decode(data[:SNIFFED_BYTES]).text
