"""Makes the files that people send: Word, Excel, PowerPoint, PDF, pictures and archives."""

import struct
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from docx import Document
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from fpdf import FPDF
from pptx import Presentation

W = nsdecls("w")


def saved(thing, *arguments, **options):
    out = BytesIO()
    thing.save(out, *arguments, **options)
    return out.getvalue()


def zipped(files):
    out = BytesIO()
    with ZipFile(out, "w", ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def zipped_by_chinese_windows(name, data):
    """`zipfile` flags a name that is not ASCII as UTF-8, so the GBK goes in afterwards."""
    stand_in = "N" * len(name.encode("gbk"))
    return zipped({stand_in: data}).replace(stand_in.encode(), name.encode("gbk"))


def with_zip_field(data, offset, layout, value):
    """Change a field in the central directory's first entry."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, data.index(b"PK\x01\x02") + offset, value)
    return bytes(changed)


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def contract():
    document = Document()
    document.sections[0].header.paragraphs[0].text = "Draft, not valid"
    document.sections[0].footer.paragraphs[0].text = "Confidential"
    levels = "".join(
        f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="decimal"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for level, label in enumerate(["第%1条", "%1.%2"])
    )
    numbering = document.part.numbering_part.element
    numbering.insert(0, parse_xml(f'<w:abstractNum {W} w:abstractNumId="90">{levels}</w:abstractNum>'))
    numbering.append(parse_xml(f'<w:num {W} w:numId="90"><w:abstractNumId w:val="90"/></w:num>'))

    def clause(level, text):
        return f'<w:pPr><w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="90"/></w:numPr></w:pPr>{run(text)}'

    box = f"<v:textbox><w:txbxContent><w:p>{run('In a text box')}</w:p></w:txbxContent></v:textbox>"
    for paragraph in [
        clause(0, "付款"),
        run("The deposit is ")
        + '<w:del w:id="1" w:author="a"><w:r><w:delText>fully </w:delText></w:r></w:del>'
        + f'<w:ins w:id="2" w:author="a">{run("not ")}</w:ins>{run("refundable.")}',
        clause(0, "期限"),
        clause(1, "One year"),
        f"{run('Amount: ')}<w:sdt><w:sdtContent>{run('4800')}</w:sdtContent></w:sdt>",
        f'{run("Signed on ")}<w:fldSimple w:instr="DATE">{run("2026年3月4日")}</w:fldSimple>',
        f'<w:r><w:pict><v:shape xmlns:v="urn:schemas-microsoft-com:vml">{box}</v:shape></w:pict></w:r>',
    ]:
        document.element.body.sectPr.addprevious(parse_xml(f"<w:p {W}>{paragraph}</w:p>"))
    document.add_table(1, 2).cell(0, 1).add_table(1, 1).cell(0, 0).text = "In a nested table"
    last = document.add_paragraph("Late fees are ")
    document.add_comment(last.add_run("waived"), "Ask the board", author="Legal")
    last.runs[1].bold = True
    return document


def slides(count):
    deck = Presentation()
    for number in range(1, count + 1):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = f"季度汇报 {number}", "销量上升"
        slide.notes_slide.notes_text_frame.text = f"Pause at {number}"
    return deck


def table_pdf(rows, pages=1):
    """With no borders, and drawn a column at a time."""
    pdf = FPDF()
    pdf.set_font("Helvetica", size=10)
    for _ in range(pages):
        pdf.add_page()
        for column, cells in enumerate(zip(*rows, strict=True)):
            for row, cell in enumerate(cells):
                pdf.text(20 + 50 * column, 20 + 6 * row, cell)
    return pdf


def compound_file(streams):
    """The container of the old Office formats. Each stream is padded to 4,096 bytes, and may be no longer."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF

    def entry(name, kind, right, child, start, size):
        encoded = (name + "\0").encode("utf-16-le")
        return struct.pack("<64sHBBIII36xIQ", encoded, len(encoded), kind, 1, free, right, child, start, size)

    table, directory = [0xFFFFFFFD, end], entry("Root Entry", 5, free, 1, end, 0)
    for number, name in enumerate(streams, 1):
        directory += entry(name, 2, number + 1 if number < len(streams) else free, free, len(table), 4096)
        table += [*range(len(table) + 1, len(table) + 8), end]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10I", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    sectors = header.ljust(512, b"\xff") + struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff")
    return sectors + directory.ljust(512, b"\0") + b"".join(s.ljust(4096, b"\0") for s in streams.values())


def word_97(text):
    """The least that [MS-DOC] allows: the file information block, the text, and a table of one piece."""
    text += "\r"
    pieces = struct.pack("<BIIIHIH", 2, 16, 0, len(text), 0, 1024, 0)
    block = bytearray(1024)
    struct.pack_into("<HH6xH", block, 0, 0xA5EC, 0xC1, 0x1204)
    for offset, count in ((32, 14), (62, 22), (152, 93)):
        struct.pack_into("<H", block, offset, count)
    struct.pack_into("<I", block, 76, len(text))
    struct.pack_into("<II", block, 418, 0, len(pieces))
    return compound_file({"1Table": pieces, "WordDocument": bytes(block) + text.encode("utf-16-le")})
