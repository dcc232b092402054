"""Word and PowerPoint files, and their OpenDocument, RTF and EPUB kin, as Markdown.

Neither library is whole. anydoc numbers clauses as Word does, and knows more formats. office-oxide has
headers, comments and slide breaks, and knows what is deleted in a .doc.
"""

import re
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import anydoc
import office_oxide

from pipeline.documents.archives import unshown_parts
from pipeline.documents.pages import Document, from_pages, paginate

MARGINS = {
    f"{pages}{part}": part.title()
    for part in ("header", "footer")
    for pages in ("", "first_page_", "even_page_")
}
WORD_MARKS = {
    rb"<w:(?:ins|del|moveFrom|moveTo) ": "It has tracked changes, and is shown as if all were accepted.",
    rb"<w:vanish ?/>": "It has hidden text, which is shown like the rest.",
    rb"<w:altChunk ": "Left out: content that it imports from another format.",
}
NO_PICTURES = "Left out: any pictures and embedded files."
PLAIN_SHEETS = "Hidden cells are left out or unmarked. Left out: any comments and uncalculated formulas."
LEFT_OUT = {
    "doc": [
        NO_PICTURES,
        "Any tracked changes are shown as accepted. Automatic numbers count within their own level, so "
        "clause 2.1 shows as 1 under 2, and may start again where Word goes on.",
    ],
    "ppt": [NO_PICTURES, "Slides are not numbered. Speaker notes are quoted after each."],
    "rtf": [NO_PICTURES, "Left out: any headers, footers and comments."],
    "odt": ["Left out: any headers and footers. Any comments are run into the text."],
    "ods": [PLAIN_SHEETS],
    "xlsx": [PLAIN_SHEETS],
}


def read(data: bytes, kind: Any, archive: ZipFile | None) -> Document:
    """`kind` is anydoc's name for the format."""
    notes = [*LEFT_OUT.get(kind, []), *(unshown_parts(archive) if archive else [])]
    if kind == "pptx":
        return from_pages(paginate(_slides(data)), notes)
    if kind == "doc":
        text = office_oxide.Document.from_bytes(data, "doc").to_markdown()
    else:
        text = anydoc.to_markdown_bytes(data, kind)
    if kind == "docx" and archive:
        notes += _word_notes(archive)
        try:
            text = "\n".join([*dict.fromkeys(_margins(data)), text])
        except office_oxide.OfficeOxideError:
            notes.append("Left out: any headers, footers and comments, as it is partly damaged.")
    return from_pages(paginate(text.split("\n")), notes)


def _word_notes(archive: ZipFile) -> list[str]:
    parts = [name for name in archive.namelist() if re.fullmatch(r"word/document\d*\.xml", name)]
    body = b"".join(map(archive.read, parts))
    return [note for mark, note in WORD_MARKS.items() if re.search(mark, body)]


def _margins(data: bytes) -> Iterator[str]:
    """A Word file's headers, footers and comments."""
    for section in office_oxide.Document.from_bytes(data, "docx").to_ir()["sections"]:
        for key, label in MARGINS.items():
            if text := _text(section.get(key)).strip():
                yield f"[{label}: {text}]"
        for element in section["elements"]:
            if element["type"] == "endnote" and (element.get("marker") or "").startswith("Comment"):
                yield f"[{element['marker']}: {_text(element).strip()}]"


def _text(node: object) -> str:
    """The words in a part of office-oxide's tree."""
    match node:
        case {"type": "text", "text": str(text)}:
            return text
        case dict():
            return "".join(map(_text, node.values())) + " " * (
                node.get("type") in ("paragraph", "line_break")
            )
        case list():
            return "".join(map(_text, node))
    return ""


def _slides(data: bytes) -> Iterator[str]:
    deck = office_oxide.Document.from_bytes(data, "pptx")
    sections = deck.to_ir()["sections"]
    # Each slide starts with a heading of this level.
    slides = re.split(r"(?m)^(?=## )", deck.to_markdown())
    slides = [slide for slide in slides if slide.strip()]
    for number, slide in enumerate(slides, 1):
        if len(slides) == len(sections):
            yield f"[Slide {number}{', hidden' * bool(sections[number - 1].get('hidden'))}]"
        yield from slide.removeprefix(f"## Slide {number}\n").split("\n")
