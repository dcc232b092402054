"""Parses one untrusted file, in a process of its own with limits on memory and time.

Run by `documents` with the kind and JSON options as arguments, and the bytes on standard input. It imports
only the library that it needs, and none of these stays in a worker's memory.
"""

import json
import re
import resource
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MEMORY_BYTES = 2**30
CPU_S = 30
PAGE_CHARS = 6_000
MATCHES = 60
MATCH_CHARS = 300
IMAGE_SIDE = 2_000
IMAGE_BYTES = 2_000_000
IMAGE_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")
NO_TEXT = "(No text on this page. It may be a scan or a picture.)"
SCAN = "has no text in it: it is a scan, or blank. Ask for a copy with text."
OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"

Pages = tuple[Iterable[str], int | None]
"""The text of each page from the first that is wanted, and how many the document has, if that is known."""


class Fault(Exception):
    """The rest of a sentence that begins with the file's name."""


def read(data: bytes, suffix: str, first_page: int, chars: int) -> str:
    pages, total = DOCUMENTS[suffix](data, first_page)
    text = ""
    for number, page in enumerate(pages, first_page):
        shown = f"[Page {number}{f' of {total}' if total else ''}]\n{page}\n\n"
        if text and len(text) + len(shown) > chars:
            return f"{text}[There is more: read on from page {number}.]"
        text += shown
    if not text:
        raise Fault("has no text in it." if first_page == 1 else f"has no page {first_page}.")
    return text.rstrip()


def search(data: bytes, suffix: str, pattern: str) -> list[str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise Fault(f"was not searched, as that is not a valid regular expression: {error}.") from error
    pages, _ = DOCUMENTS[suffix](data, 1)
    matches = (
        f"page {number}:{line[max(0, found.start() - MATCH_CHARS // 2) :][:MATCH_CHARS]}"
        for number, page in enumerate(pages, 1)
        for line in page.splitlines()
        if (found := expression.search(line))
    )
    shown = list(islice(matches, MATCHES))
    return [*shown, "[More lines match. Narrow the search.]"] if next(matches, None) else shown


def _pdf(data: bytes, first_page: int) -> Pages:
    from pypdf import PdfReader

    reader = PdfReader(BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise Fault("is encrypted. Ask for a copy without the password.")
    if not reader.pages:
        raise Fault("has no pages.")
    if not any(page.extract_text().strip() for page in reader.pages):
        raise Fault(SCAN)
    texts = (page.extract_text().strip() or NO_TEXT for page in reader.pages[first_page - 1 :])
    return texts, len(reader.pages)


def _docx(data: bytes, first_page: int) -> Pages:
    from docx import Document
    from docx.table import Table

    def lines() -> Iterator[str]:
        for part in Document(_office(data)).iter_inner_content():
            if isinstance(part, Table):
                yield from ("\t".join(cell.text for cell in row.cells) for row in part.rows)
            else:
                yield part.text

    return islice(_pages(lines()), first_page - 1, None), None


def _xlsx(data: bytes, first_page: int) -> Pages:
    from openpyxl import load_workbook

    def lines() -> Iterator[str]:
        sheets = load_workbook(_office(data), read_only=True, data_only=True).worksheets
        yield "Sheets: " + ", ".join(f"{sheet.title} ({sheet.max_row or '?'} rows)" for sheet in sheets)
        for sheet in sheets:
            yield f"## Sheet: {sheet.title}"
            # Some programs record a wrong size, which would hide the rows beyond it.
            sheet.reset_dimensions()
            for row in sheet.iter_rows(values_only=True):
                cells = ("" if cell is None else str(cell).removesuffix(" 00:00:00") for cell in row)
                yield "\t".join(cells).rstrip("\t")

    return islice(_pages(lines()), first_page - 1, None), None


DOCUMENTS = {".pdf": _pdf, ".docx": _docx, ".xlsx": _xlsx}


def html(data: bytes, url: str, charset: str | None) -> str:
    import trafilatura

    page = data.decode(charset, errors="replace") if charset else data
    text = trafilatura.extract(page, url=url, output_format="markdown", include_links=True, favor_recall=True)
    text = text or trafilatura.html2txt(page)
    if not text.strip():
        raise Fault("has no readable text. It may need JavaScript.")
    return text


def image(data: bytes) -> tuple[str, str]:
    from PIL import Image

    opened = Image.open(BytesIO(data), formats=IMAGE_FORMATS)
    opened.load()
    fits = max(opened.size) <= IMAGE_SIDE and len(data) <= IMAGE_BYTES
    if fits and opened.format in ("JPEG", "PNG") and not opened.getexif():
        return Image.MIME[opened.format], b64encode(data).decode()
    return "image/jpeg", _jpeg(opened)


def scan(data: bytes, first_page: int, count: int) -> tuple[dict[int, str], int]:
    """The largest picture on each of these pages of a PDF, and how many pages it has."""
    from pypdf import PdfReader

    pages, found = PdfReader(BytesIO(data)).pages, {}
    for number, page in enumerate(pages[first_page - 1 : first_page - 1 + count], first_page):
        if pictures := [each.image for each in page.images if each.image]:
            largest = max(pictures, key=lambda picture: picture.width * picture.height)
            found[number] = _jpeg(largest.rotate(-page.rotation, expand=True))
    return found, len(pages)


def _jpeg(picture: "Picture") -> str:
    from PIL import Image, ImageOps

    picture.thumbnail((IMAGE_SIDE, IMAGE_SIDE))
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    flat, out = Image.new("RGB", upright.size, "white"), BytesIO()
    flat.paste(upright, mask=upright)
    flat.save(out, "JPEG", quality=85)
    return b64encode(out.getvalue()).decode()


def _office(data: bytes) -> BytesIO:
    if data.startswith(OFFICE_CONTAINER):
        raise Fault("is encrypted, or in an old Office format. Ask for a copy saved anew without a password.")
    return BytesIO(data)


def _pages(lines: Iterable[str]) -> Iterator[str]:
    page = ""
    for line in filter(str.strip, lines):
        for start in range(0, len(line), PAGE_CHARS):
            piece = line[start : start + PAGE_CHARS]
            if page and len(page) + len(piece) > PAGE_CHARS:
                yield page.rstrip()
                page = ""
            page += piece + "\n"
    if page:
        yield page.rstrip()


def main(kind: str, options: str) -> None:
    # macOS refuses a limit on memory; the one on time still holds there.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    readers: dict[str, Callable[..., object]] = {
        each.__name__: each for each in (read, search, scan, html, image)
    }
    try:
        answer = {"value": readers[kind](sys.stdin.buffer.read(), **json.loads(options))}
    except Fault as fault:
        answer = {"fault": str(fault)}
    except MemoryError:
        answer = {"fault": "takes too much memory to read."}
    except Exception as error:
        # Parsers raise every kind of exception on a damaged file.
        answer = {"fault": f"is damaged, or is not what its name says ({type(error).__name__})."}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
