"""Parses one untrusted file, in a process of its own with limits on memory and time.

Run by `documents` with the kind and JSON options as arguments, and the bytes on standard input. It imports
only the library that it needs, and none of these stays in a worker's memory.
"""

import json
import resource
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import islice

MEMORY_BYTES = 2**30
CPU_S = 30
PAGE_CHARS = 6_000
IMAGE_SIDE = 2_000
IMAGE_BYTES = 2_000_000
IMAGE_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")
NO_TEXT = "(No text on this page. It may be a scan or a picture.)"
OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"


class Fault(Exception):
    """The rest of a sentence that begins with the file's name."""


def pdf(data: bytes, first_page: int, chars: int) -> str:
    from pypdf import PdfReader

    reader = PdfReader(BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise Fault("is encrypted. Ask for a copy without the password.")
    if not reader.pages:
        raise Fault("has no pages.")
    if first_page == 1 and not any(page.extract_text().strip() for page in reader.pages):
        raise Fault(
            "has no text in it: it is a scan, or blank. Ask for a copy with text, or for pictures of it."
        )
    pages = (page.extract_text().strip() or NO_TEXT for page in reader.pages[first_page - 1 :])
    return _paged(pages, first_page, chars, f" of {len(reader.pages)}")


def docx(data: bytes, first_page: int, chars: int) -> str:
    from docx import Document
    from docx.table import Table

    def lines() -> Iterator[str]:
        for part in Document(_office(data)).iter_inner_content():
            if isinstance(part, Table):
                yield from ("\t".join(cell.text for cell in row.cells) for row in part.rows)
            else:
                yield part.text

    return _paged(islice(_pages(lines()), first_page - 1, None), first_page, chars)


def xlsx(data: bytes, first_page: int, chars: int) -> str:
    from openpyxl import load_workbook

    def lines() -> Iterator[str]:
        for sheet in load_workbook(_office(data), read_only=True, data_only=True).worksheets:
            yield f"## Sheet: {sheet.title}"
            for row in sheet.iter_rows(values_only=True):
                yield "\t".join("" if cell is None else str(cell) for cell in row).rstrip("\t")

    return _paged(islice(_pages(lines()), first_page - 1, None), first_page, chars)


def html(data: bytes, url: str, charset: str | None) -> str:
    import trafilatura

    page = data.decode(charset, errors="replace") if charset else data
    text = trafilatura.extract(page, url=url, output_format="markdown", include_links=True, favor_recall=True)
    text = text or trafilatura.html2txt(page)
    if not text.strip():
        raise Fault("has no readable text. It may need JavaScript.")
    return text


def image(data: bytes) -> tuple[str, str]:
    from PIL import Image, ImageOps

    opened = Image.open(BytesIO(data), formats=IMAGE_FORMATS)
    opened.load()
    fits = max(opened.size) <= IMAGE_SIDE and len(data) <= IMAGE_BYTES
    if fits and opened.format in ("JPEG", "PNG") and not opened.getexif():
        return Image.MIME[opened.format], b64encode(data).decode()
    opened.thumbnail((IMAGE_SIDE, IMAGE_SIDE))
    upright = ImageOps.exif_transpose(opened).convert("RGBA")
    flat, out = Image.new("RGB", upright.size, "white"), BytesIO()
    flat.paste(upright, mask=upright)
    flat.save(out, "JPEG", quality=85)
    return "image/jpeg", b64encode(out.getvalue()).decode()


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


def _paged(pages: Iterable[str], first_page: int, chars: int, total: str = "") -> str:
    text = ""
    for number, page in enumerate(pages, first_page):
        shown = f"[Page {number}{total}]\n{page}\n\n"
        if text and len(text) + len(shown) > chars:
            return f"{text}[There is more: read on from page {number}.]"
        text += shown
    if not text:
        raise Fault("has no text in it." if first_page == 1 else f"has no page {first_page}.")
    return text.rstrip()


def main(kind: str, options: str) -> None:
    # macOS refuses a limit on memory; the one on time still holds there.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    readers: dict[str, Callable[..., object]] = {
        read.__name__: read for read in (pdf, docx, xlsx, html, image)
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
