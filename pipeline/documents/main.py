"""The program that parses one untrusted file, within limits on memory and time.

Standard input holds a line of JSON, with the action and its options, and then the file. It answers in JSON.
"""

import json
import re
import resource
import sys
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from config.decoding import decode
from config.text import cut
from pipeline.documents import archives, watched
from pipeline.documents.formats import open_document
from pipeline.documents.pages import Unreadable

MEMORY_BYTES = 2**30
CPU_S = 30
MATCHES = 60
MATCH_CHARS = 300
MARKUP = re.compile(r"\*\*|\\(?=\W)")


def read(data: bytes, first_page: int, chars: int, sees: bool, draw: bool) -> dict[str, Any]:
    """Whole pages, as many as fit. A part is text, or a picture's media type and base64."""
    document = open_document(data, sees=sees, draw=draw, layout=True)
    parts: list[str | tuple[str, str]] = []
    chars_left, pictures_left = chars, document.pictures_at_once
    for number, page in enumerate(document.pages(first_page - 1), first_page):
        heading = f"[Page {number}{f' of {document.total}' if document.total else ''}]"
        text = f"{heading}\n{cut(page.text, chars)}".rstrip()
        chars_left -= len(text) + 2
        pictures_left -= page.picture is not None
        if parts and min(chars_left, pictures_left) < 0:
            parts.append(f"[There is more: read on from page {number}.]")
            break
        parts += [text] if page.text or document.total != 1 else []
        parts += [(page.picture.media_type, b64encode(page.picture.data).decode())] if page.picture else []
    if not parts and first_page > 1:
        raise Unreadable(f"has no page {first_page}.")
    if not parts:
        raise Unreadable(" ".join(["has no text in it.", *document.notes]))
    return {"notes": document.notes, "parts": parts}


def search(data: bytes, pattern: str) -> list[str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise Unreadable(f"was not searched, as that is not a valid regular expression: {error}.") from error
    shown: list[str] = []
    unsearched: set[str] = set()
    for number, page in enumerate(open_document(data).pages(0), 1):
        unsearched.add("pictures" if page.picture else page.unsearched)
        for line in page.text.splitlines():
            if found := expression.search(line) or expression.search(MARKUP.sub("", line)):
                shown.append(
                    f"page {number}:{line[max(0, found.start() - MATCH_CHARS // 2) :][:MATCH_CHARS]}"
                )
            if len(shown) > MATCHES:
                return [*shown[:MATCHES], "[More lines match. Narrow the search.]"]
    return shown + [f"[Not searched: {what}.]" for what in sorted(unsearched) if what]


def html(data: bytes, url: str, charset: str | None) -> str:
    import trafilatura

    page = decode(data, charset).text
    text = trafilatura.extract(page, url=url, output_format="markdown", include_links=True, favor_recall=True)
    text = text or trafilatura.html2txt(page)
    if not text.strip():
        raise Unreadable("has no readable text. It may need JavaScript.")
    return text


ACTIONS: dict[str, Callable[..., object]] = {
    "read": read,
    "search": search,
    "html": html,
    "visible": watched.visible,
    "feed": watched.feed,
}


def main() -> None:
    # macOS refuses a limit on memory; the one on time still holds there.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    action, member, options = json.loads(sys.stdin.buffer.readline())
    try:
        data = sys.stdin.buffer.read()
        answer = {"value": ACTIONS[action](archives.unpack(data, member) if member else data, **options)}
    except Unreadable as fault:
        answer = {"fault": str(fault)}
    except MemoryError:
        answer = {"fault": f"takes more than {MEMORY_BYTES >> 20} MB of memory to read."}
    except Exception as error:
        # Parsers raise every kind of exception on a damaged file.
        answer = {"fault": f"is damaged ({type(error).__name__}). Ask for another copy."}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
