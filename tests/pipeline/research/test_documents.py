import struct
import zlib
from io import BytesIO

import pytest

from pipeline.research import ResearchError
from pipeline.research.documents import document_text, image, matches
from tests.support.web import pdf


def saved(thing, *arguments, **options):
    out = BytesIO()
    thing.save(out, *arguments, **options)
    return out.getvalue()


def test_a_pdf_is_read_by_page():
    text = document_text("Terms.PDF", pdf("Cover", "Refunds", "", "x" * 200), first_page=2, chars=200)
    assert text.startswith("[Page 2 of 4]\nRefunds\n\n[Page 3 of 4]\n(No text")
    assert text.endswith("read on from page 4.]")


@pytest.mark.parametrize(
    ("name", "make", "fault"),
    [
        ("a.pdf", lambda: pdf("", ""), "a.pdf has no text in it: it is a scan"),
        ("a.pdf", lambda: pdf("Secret", password="pw"), "a.pdf is encrypted"),
        ("a.pdf", lambda: pdf("Whole")[:200], "a.pdf is damaged"),
        ("a.pdf", lambda: b"", "a.pdf is empty"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0" + bytes(100), "a.docx is encrypted"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_its_fault(name, make, fault):
    with pytest.raises(ResearchError, match=fault):
        document_text(name, make())


def test_word_and_excel_files_give_their_text_in_order():
    from docx import Document
    from openpyxl import Workbook

    document, book = Document(), Workbook()
    document.add_paragraph("退款")
    document.add_table(1, 2).cell(0, 1).text = "30 days"
    document.add_paragraph("End")
    assert document_text("a.docx", saved(document)) == "[Page 1]\n退款\n\t30 days\nEnd"
    for row in range(1000):
        book.active.append(["一月", None, row])
    text = document_text("a.xlsx", saved(book), chars=7000)
    assert text.startswith("[Page 1]\nSheets: Sheet (1000 rows)\n## Sheet: Sheet\n一月\t\t0\n")
    assert text.endswith("from page 2.]")


def test_a_small_image_is_kept_and_a_large_photo_is_scaled_and_turned_upright():
    from PIL import Image

    small = saved(Image.new("RGB", (8, 8)), "PNG")
    assert (kept := image("misnamed.jpg", small)).data == small and kept.media_type == "image/png"
    sideways = Image.Exif()
    sideways[0x0112] = 6
    photo = image("a.jpg", saved(Image.new("RGB", (9000, 90)), "JPEG", exif=sideways))
    assert Image.open(BytesIO(photo.data)).size == (20, 2000)


def test_a_tiny_file_that_claims_a_vast_image_is_refused():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    with pytest.raises(ResearchError, match="DecompressionBomb"):
        image("a.png", b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))


def test_a_document_is_searched_by_page_even_if_it_is_locked_against_editing():
    terms = pdf("Cover", "Refunds take a week", password="")
    assert matches("a.pdf", terms, "(?i)refund") == ["a.pdf:page 2:Refunds take a week"]
    with pytest.raises(ResearchError, match="not a valid regular expression"):
        matches("a.pdf", terms, "(")
