"""Spaces out a PDF page's text as it is placed, so that a table with no borders keeps its columns.

pypdf has a mode for this, but it garbles the Chinese fonts that LibreOffice embeds.
"""

import cmath
import math
from collections import Counter
from ctypes import c_double
from dataclasses import dataclass
from statistics import median

import pypdfium2 as pdfium
from pypdfium2 import raw

# These are shares of the height of a line.
COLUMN_GAP = 0.7
SAME_LINE = 0.45
CHAR_WIDTH = 0.42
WIDEST = 300
HYPHENS = {0x2: "-", 0xFFFE: "-"}
"""PDFium's stand-ins for a hyphen at the end of a line."""


@dataclass
class _Phrase:
    """Coordinates run along the page's main direction of writing."""

    text: str
    left: float
    right: float
    baseline: float
    height: float


def laid_out(page: pdfium.PdfTextPage) -> str:
    """Text at another angle than the rest, such as a watermark, comes last."""
    phrases, slanted = _phrases(page)
    rows: list[list[_Phrase]] = []
    for phrase in sorted(phrases, key=lambda phrase: -phrase.baseline):
        if rows and rows[-1][0].baseline - phrase.baseline < SAME_LINE * phrase.height:
            rows[-1].append(phrase)
        else:
            rows.append([phrase])
    lines = []
    if phrases:
        margin = min(phrase.left for phrase in phrases)
        breadth = max(phrase.right for phrase in phrases) - margin
        unit = max(CHAR_WIDTH * median(phrase.height for phrase in phrases), breadth / WIDEST)
        lines = [_line(row, margin, unit) for row in rows]
    return "\n".join([*lines, slanted]).strip("\n")


def _line(row: list[_Phrase], margin: float, unit: float) -> str:
    line = ""
    for phrase in sorted(row, key=lambda phrase: phrase.left):
        line = (line + " " * bool(line)).ljust(round((phrase.left - margin) / unit)) + phrase.text.strip()
    return line


def _phrases(page: pdfium.PdfTextPage) -> tuple[list[_Phrase], str]:
    """Runs of characters with no wide gap in them, and the text at other angles."""
    chars = [chr(raw.FPDFText_GetUnicode(page, index)) for index in range(page.count_chars())]
    angles = {index: _angle(page, index) for index, char in enumerate(chars) if not char.isspace()}
    main = Counter(angles.values()).most_common(1)[0][0] if angles else 0
    turn = cmath.rect(1, -math.radians(main))
    phrases: list[_Phrase] = []
    slanted = space = ""
    for index, char in enumerate(chars):
        if index not in angles:
            space = " "
            continue
        if angles[index] != main:
            slanted += space + char
        else:
            new = _placed(page, index, char.translate(HYPHENS), turn)
            if phrases and _continues(last := phrases[-1], new):
                last.text += space + new.text
                last.left, last.right = min(last.left, new.left), max(last.right, new.right)
            else:
                phrases.append(new)
        space = ""
    return phrases, slanted.strip()


def _continues(last: _Phrase, new: _Phrase) -> bool:
    height = max(last.height, new.height)
    gap = max(new.left - last.right, last.left - new.right)
    return abs(new.baseline - last.baseline) < SAME_LINE * height and gap < COLUMN_GAP * height


def _angle(page: pdfium.PdfTextPage, index: int) -> int:
    """To ten degrees, as the lines that OCR lays over a scan are never quite level."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(page, index, matrix)
    return int(round(math.degrees(math.atan2(matrix.b, matrix.a)), -1)) % 360


def _placed(page: pdfium.PdfTextPage, index: int, char: str, turn: complex) -> _Phrase:
    x, y = c_double(), c_double()
    raw.FPDFText_GetCharOrigin(page, index, x, y)
    left, bottom, right, top = page.get_charbox(index, loose=True)
    one, other = complex(left, bottom) * turn, complex(right, top) * turn
    baseline, height = (complex(x.value, y.value) * turn).imag, max(abs(one.imag - other.imag), 1)
    return _Phrase(char, min(one.real, other.real), max(one.real, other.real), baseline, height)
