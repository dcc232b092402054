"""PDF files. PDFium gives the text and draws pages; pypdf gives form values and comments."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from io import BytesIO
from typing import Any

import pypdfium2 as pdfium
from pypdf import PdfReader
from pypdfium2 import raw

from pipeline.documents import columns, pictures
from pipeline.documents.pages import ENCRYPTED, Document, Image, Page, Unreadable

SCAN_COVER = 0.4
"""A page is a scan if pictures cover this share of it, and it has no more text than a header or a stamp."""
SCAN_CHARS = 400
DRAWN_SIDE = 1_800
PUSH_BUTTON = 1 << 16
NO_TEXT = "has no text in it: it is a scan, or blank. Ask for a copy with text."
SCAN_SHOWN = "[This page is a scan or a drawing, so a picture of it follows.]"
SCAN_UNSEEN = "[Left out: this page is a scan or a drawing, and only text laid over it can be read.]"


def read(data: bytes, *, sees: bool, draw: bool, layout: bool) -> Document:
    """With `draw`, every page comes as a picture too. Without `layout`, it is quicker and loses columns."""
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable(ENCRYPTED) from error
        raise
    pdf.init_forms()
    reader = _Reader(pdf, data, sees, draw, layout)
    if not any(map(reader.has_content, range(len(pdf)))):
        raise Unreadable(NO_TEXT)
    notes = [f"Left out: attached files ({count})."] if (count := pdf.count_attachments()) else []
    if pdf.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND):
        notes.append("It is an XFA form, whose values may be left out.")
    return Document(lambda start: map(reader.page, range(start, len(pdf))), len(pdf), notes)


class _Reader:
    def __init__(self, pdf: pdfium.PdfDocument, data: bytes, sees: bool, draw: bool, layout: bool) -> None:
        self._pdf, self._data = pdf, data
        self._sees, self._draw, self._layout = sees, draw, layout

    @cached_property
    def _structure(self) -> PdfReader:
        return PdfReader(BytesIO(self._data))

    def has_content(self, index: int) -> bool:
        with closing(self._pdf[index]) as page:
            drawn = self._sees and raw.FPDFPage_CountObjects(page) > _count(page, raw.FPDF_PAGEOBJ_TEXT)
            return bool(drawn or _plain_text(page) or raw.FPDFPage_GetAnnotCount(page))

    def page(self, index: int) -> Page:
        with closing(self._pdf[index]) as page:
            text, images = _plain_text(page), list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
            cover = sum(map(_area, images)) / max(page.get_width() * page.get_height(), 1)
            drawn = bool(images) or _count(page, raw.FPDF_PAGEOBJ_PATH) > 0
            scan = (cover >= SCAN_COVER and len(text) <= SCAN_CHARS) or (drawn and not text)
            lines = [_with_columns(page) if self._layout and text else text]
            lines += self._annotations(index) if raw.FPDFPage_GetAnnotCount(page) else []
            shown = self._sees and (scan or self._draw)
            if scan:
                lines.append(SCAN_SHOWN if shown else SCAN_UNSEEN)
            elif images and not shown:
                how = " Read with as_pictures to see them." if self._sees else ""
                lines.append(f"[Left out: pictures on this page ({len(images)}).{how}]")
            text = "\n".join(filter(None, lines)) or "(No text on this page.)"
            return Page(text, _drawing(page) if shown else None, "scanned pages" if scan else "")

    def _annotations(self, index: int) -> list[str]:
        try:
            notes: Any = self._structure.pages[index].annotations or []
            return list(dict.fromkeys(line for note in notes for line in _describe(note.get_object())))
        except Exception:
            return ["[Left out: form values or comments on this page, which are damaged.]"]


def _plain_text(page: pdfium.PdfPage) -> str:
    with closing(page.get_textpage()) as text:
        return str(text.get_text_bounded()).translate(columns.HYPHENS).replace("\r\n", "\n").strip()


def _with_columns(page: pdfium.PdfPage) -> str:
    with closing(page.get_textpage()) as text:
        return columns.laid_out(text)


def _count(page: pdfium.PdfPage, kind: int) -> int:
    return sum(1 for _ in page.get_objects([kind]))


def _area(image: pdfium.PdfObject) -> float:
    """On the page. Bounds are in the units of the form that holds the picture, if one does."""
    left, bottom, right, top = image.get_bounds()
    area = (right - left) * (top - bottom)
    while image := image.container:
        matrix = image.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
    return float(area)


def _drawing(page: pdfium.PdfPage) -> Image:
    return pictures.as_jpeg(page.render(scale=DRAWN_SIDE / max(page.get_size())).to_pil())


def _describe(note: Any) -> Iterator[str]:
    if note.get("/Subtype") == "/Widget":
        value = note.get_inherited("/V")
        value = value.get_object() if value is not None else ""
        name = note.get_inherited("/TU") or note.get_inherited("/T") or ""
        if note.get_inherited("/FT") == "/Sig":
            value = "signed, which is not verified" if value else ""
        elif int(note.get_inherited("/Ff") or 0) & PUSH_BUTTON:
            return
        elif note.get_inherited("/FT") == "/Btn":
            value = "not ticked" if value in ("", "/Off") else f"ticked ({str(value).removeprefix('/')})"
        elif isinstance(value, list):
            value = ", ".join(map(str, value))
        yield f"[Form field {name}: {value or 'empty'}]"
    elif note.get("/Subtype") not in ("/Link", "/Popup") and "/Contents" in note and note["/Contents"]:
        yield f"[Comment: {note['/Contents']}]"
    elif note.get("/Subtype") in ("/StrikeOut", "/Ink", "/Stamp"):
        yield "[Left out: a stamp, a pen mark or a striking-out, which a picture of the page shows.]"
