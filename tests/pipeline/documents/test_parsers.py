"""What a model is given for each kind of file. The parsers run in this process, with no sandbox."""

import struct
import zlib
from base64 import b64decode
from datetime import date, datetime
from io import BytesIO

import pytest
import xlwt
from fpdf import FPDF
from openpyxl import Workbook
from openpyxl.comments import Comment
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, RectangleObject, TextStringObject

from pipeline.documents import main, watched
from pipeline.documents.archives import unpack
from pipeline.documents.pages import Unreadable
from tests.support import documents as make
from tests.support.documents import saved
from tests.support.web import pdf

# A red square. pillow-heif wrote it, as no encoder is installed with the decoder.
HEIC = b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAVZtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAA"
    "ACJpbG9jAAAAAERAAAEAAQAAAAABegABAAAAAAAAABoAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRt"
    "AAAAAAABAAAA1mlwcnAAAAC3aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMA"
    "AAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xy"
    "bmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAABBwaXhpAAAAAAMICAgAAAAXaXBtYQAAAAAAAAABAAEEgQIDBAAAACJt"
    "ZGF0AAAAFigBrxmA93yFN//4oYf+a1r/r8FeLRw="
)


class Read:
    def __init__(self, data, first_page=1, chars=28_000, sees=True, draw=False):
        answer = main.read(bytes(data), first_page, chars, sees, draw)
        self.notes = " ".join(answer["notes"])
        self.text = "\n".join(part for part in answer["parts"] if isinstance(part, str))
        self.lines = self.text.split("\n")
        self.files = [b64decode(part[1]) for part in answer["parts"] if not isinstance(part, str)]
        self.pictures = [Image.open(BytesIO(data)) for data in self.files]


def is_red(picture, place=(0.5, 0.5)):
    red, green, _ = picture.getpixel((int(picture.width * place[0]), int(picture.height * place[1])))
    return red > 200 and green < 60


def test_a_contract_gives_all_its_text_and_names_what_is_not_text():
    document, seal = make.contract(), saved(Image.new("RGB", (9, 9), "red"), "PNG")
    document.add_picture(BytesIO(seal))
    read = Read(data := saved(document))
    for words in [
        *("The deposit is not refundable.", "Amount: 4800", "Signed on 2026年3月4日", "In a text box"),
        *("In a nested table", "第1条 付款", "第2条 期限", "2.1 One year"),
        *("[Header: Draft, not valid]", "[Footer: Confidential]", "[Comment (Legal): Ask the board]"),
    ]:
        assert words in read.text
    assert "tracked changes" in read.notes and "/word/media/image1.png" in read.notes
    assert unpack(data, "word/media/image1.png") == seal
    assert main.search(data, "fees are waived") == ["page 1:Late fees are **waived**"]


def test_an_old_word_file_and_rich_text_are_read():
    assert "押金不予退还" in Read(make.word_97("押金不予退还")).text
    assert Read(rb"{\rtf1\ansi\ansicpg936 \'d1\'ba\'bd\'f0\par}").lines[1:] == ["押金"]


def test_slides_are_numbered_and_keep_their_notes():
    deck = make.slides(2)
    deck.slides[1].element.set("show", "0")
    text = Read(saved(deck)).text
    first, second = text.split("[Slide 2, hidden]")
    assert "[Slide 1]\n## 季度汇报 1\n- 销量上升" in first and "Pause at 2" in second


CELLS = [
    (46085, 31, "2026年3月4日"),
    (46085, 57, "2026年3月"),
    (46085, 58, "3月4日"),
    (9.5 / 24, 32, "9时30分"),
    (46085, 14, "2026-03-04"),
    (46085, 'yyyy"年"m"月"d"日"', "2026年3月4日"),
    (0.15, "0%", "15%"),
    (123, "00000", "00123"),
    (1200.5, '"¥"#,##0.00', "¥1,200.50"),
    (1.5625, "[h]:mm", "37:30"),
    (123456789012345, "General", "123456789012345"),
    (0.1 + 0.2, "General", "0.3"),
    (7, ";;;", "7"),
    ("北京\n朝阳区", "General", "北京<br>朝阳区"),
]


def test_a_workbook_is_read_as_excel_shows_it():
    book = Workbook()
    sheet = book.active
    for row, (value, code, _) in enumerate(CELLS, 1):
        cell = sheet.cell(row, 1, value)
        cell.number_format = code if isinstance(code, str) else "0"
        if isinstance(code, int):
            cell._style.numFmtId = code
    sheet["B20"], sheet["D20"], sheet["A21"] = "total", "=SUM(A1:A2)", 999
    sheet["B20"].comment = Comment("不含税", "a")
    sheet.row_dimensions[21].hidden = sheet.column_dimensions["D"].hidden = True
    book.create_sheet("旧价格").sheet_state = "hidden"
    assert Read(saved(book)).lines[2:] == [
        "## Sheet: Sheet",
        "[hidden columns: D to D]",
        *(shown for *_, shown in CELLS),
        "\ttotal [comment: 不含税]\t\t=SUM(A1:A2)",
        "999 [hidden row]",
        "## Sheet: 旧价格 [hidden sheet]",
    ]


def test_an_old_workbook_is_read_as_excel_shows_it():
    book, cells = xlwt.Workbook(), [cell for cell in CELLS if isinstance(cell[1], str)]
    sheet = book.add_sheet("销售")
    for row, (value, code, _) in enumerate(cells):
        sheet.write(row, 0, value, xlwt.easyxf(num_format_str=code))
    sheet.write(20, 1, True)
    sheet.row(20).hidden = True
    assert Read(saved(book)).lines[3:] == [*(shown for *_, shown in cells), "\tTRUE [hidden row]"]


def test_a_long_workbook_is_read_in_pages_that_lose_nothing():
    book = Workbook()
    for row in range(600):
        book.active.append([date(2026, 1, 1), None, row, datetime(2026, 1, 1, 9, 5)])
    first, rest = Read(data := saved(book), chars=7000), Read(data, first_page=2)
    assert first.lines[-1] == "[There is more: read on from page 2.]"
    rows = [line for line in first.lines + rest.lines if "\t" in line]
    assert rows == [f"2026-01-01\t\t{row}\t2026-01-01 9:05:00" for row in range(600)]


def test_a_pdf_is_read_and_searched_by_page_even_if_it_is_locked_against_editing():
    terms = pdf("Cover", "Refunds", "", "x " * 40, password="")
    assert Read(terms, first_page=2, chars=100).lines == [
        *("[Page 2 of 4]", "Refunds", "[Page 3 of 4]", "(No text on this page.)"),
        "[There is more: read on from page 4.]",
    ]
    assert main.search(terms, "(?i)refund") == ["page 2:Refunds"]
    assert len(Read(terms, draw=True).pictures) == 4


def test_a_scan_with_a_footer_comes_as_pictures_page_by_page():
    scan = FPDF()
    scan.set_font("Helvetica", size=8)
    for _ in range(5):
        scan.add_page()
        scan.image(Image.new("RGB", (30, 40), "red"), 0, 0, 210, 280)
        scan.text(20, 290, "Scanned with a phone")
    read, blind = Read(data := bytes(scan.output())), Read(data, sees=False)
    assert len(read.pictures) == 4 and all(map(is_red, read.pictures)) and "from page 5" in read.text
    assert (
        blind.pictures == [] and blind.text.count("Scanned with a phone\n[Left out: this page is a scan") == 5
    )
    assert main.search(data, "deposit") == ["[Not searched: scanned pages.]"]


def test_a_form_keeps_its_values_and_a_table_with_no_borders_its_columns():
    rows = [("Item", "Debit", "Credit"), ("Rent", "500", ""), ("Sale", "", "900")]
    writer = PdfWriter(clone_from=BytesIO(make.table_pdf(rows).output()))
    for kind, name, value in [
        ("/Tx", "amount", TextStringObject("4800 元")),
        ("/Btn", "paid", NameObject("/Off")),
    ]:
        field = {"/Subtype": NameObject("/Widget"), "/FT": NameObject(kind), "/T": TextStringObject(name)}
        field |= {"/V": value, "/Rect": RectangleObject([0, 0, 9, 9])}
        writer.add_annotation(0, DictionaryObject({NameObject(key): each for key, each in field.items()}))
    writer.write(out := BytesIO())
    _, heading, rent, sale, *fields = Read(out.getvalue()).lines
    assert abs(rent.index("500") - heading.index("Debit")) <= 2
    assert abs(sale.index("900") - heading.index("Credit")) <= 2
    assert fields == ["[Form field amount: 4800 元]", "[Form field paid: not ticked]"]


def test_a_table_on_its_side_keeps_its_rows_and_a_watermark_stays_out_of_them():
    page = make.table_pdf([])
    with page.rotation(90, 100, 150):
        for x, y, text in [(20, 100, "Rent"), (20, 106, "Sale"), (90, 100, "500"), (90, 106, "900")]:
            page.text(x, y, text)
    with page.rotation(45, 100, 150):
        page.text(60, 150, "DRAFT")
    rows = [line.split() for line in Read(page.output()).lines[1:]]
    assert rows == [["Rent", "500"], ["Sale", "900"], ["DRAFT"]]


def test_a_small_picture_is_kept_and_a_large_photo_is_scaled_and_turned_upright():
    small = saved(Image.new("RGB", (8, 8)), "PNG")
    assert Read(small).files == [small]
    sideways = Image.Exif()
    sideways[0x0112] = 6
    assert Read(saved(Image.new("RGB", (2400, 1200)), "JPEG", exif=sideways)).pictures[0].size == (1000, 2000)


def test_an_iphone_photo_and_each_page_of_a_fax_are_shown():
    [photo] = Read(HEIC).pictures
    assert photo.format == "JPEG" and is_red(photo)
    white, red = (Image.new("RGB", (9, 9), colour) for colour in ("white", "red"))
    fax, film = (Read(saved(white, kind, save_all=True, append_images=[red])) for kind in ("TIFF", "GIF"))
    assert list(map(is_red, fax.pictures)) == [False, True] and "first of its 2 frames" in film.notes


def test_a_long_screenshot_is_cut_into_pieces_of_its_full_width():
    shot = Image.new("RGB", (540, 7000), "white")
    shot.paste("red", (0, 6950, 540, 7000))
    read = Read(saved(shot, "PNG"))
    assert [picture.width for picture in read.pictures] == [540] * 4 and "top to bottom" in read.notes
    assert sum(picture.height for picture in read.pictures) > 7000 and is_red(read.pictures[-1], (0.5, 0.99))


def test_an_archive_is_listed_with_its_true_names_and_its_files_are_read():
    inner = make.zipped_by_chinese_windows("合同/报价.csv", "城市,销量\n北京,12\n".encode("gbk"))
    assert Read(inner).lines[1:] == ["合同/报价.csv (18 bytes)"]
    outer = make.zipped({"资料.zip": inner})
    assert Read(unpack(outer, "资料.zip/合同/报价.csv")).lines[1:] == ["城市,销量", "北京,12"]
    with pytest.raises(Unreadable, match="is not in the archive"):
        unpack(outer, "absent")


def test_an_atom_feed_with_only_times_of_update_is_dated_and_comes_newest_first():
    entries = (f"<entry><id>{n}</id><title>v{n}</title><updated>2026-03-0{n}</updated></entry>" for n in "12")
    data = f'<feed xmlns="http://www.w3.org/2005/Atom">{"".join(entries)}</feed>'.encode()
    items = [text.split("\n")[:2] for _, text in watched.feed(data, None)]
    assert items == [["v2", "2026-03-02"], ["v1", "2026-03-01"]]


def vast_picture():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: pdf("", ""), "has no text in it: it is a scan"),
        (lambda: pdf("Secret", password="pw"), "is encrypted"),
        (lambda: make.compound_file({"EncryptionInfo": b"", "EncryptedPackage": b""}), "is encrypted"),
        (lambda: unpack(make.with_zip_field(make.zipped({"a": "b"}), 8, "<H", 1), "a"), "is encrypted"),
        (
            lambda: make.with_zip_field(make.zipped({"a": "b"}), 24, "<I", 2**31),
            "2048 MB, over the limit of 500",
        ),
        (
            lambda: unpack(make.with_zip_field(make.zipped({"a": "b"}), 24, "<I", 2**26), "a"),
            "limit of 50 MB",
        ),
        (vast_picture, "60000 by 60000 pixels, over the limit"),
        (lambda: b"\x7fELF" + bytes(100), "binary data of a kind that cannot be read"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(data, cause):
    with pytest.raises(Unreadable, match=cause):
        Read(data())
