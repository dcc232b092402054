"""Excel workbooks: a line for each row, with tabs between the cells, and each cell as Excel shows it."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from functools import lru_cache
from itertools import islice
from typing import Any
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import ZipFile

import xlrd
from openpyxl.comments.comment_sheet import CommentSheet
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import CALENDAR_MAC_1904, to_excel
from openpyxl.xml.constants import COMMENTS_NS, SHEET_MAIN_NS
from xlfmt import format_value

from pipeline.documents.archives import unshown_parts
from pipeline.documents.pages import Document, Page, from_pages, paginate

LOCAL_FORMATS = {
    14: "yyyy-mm-dd",
    22: "yyyy-mm-dd h:mm",
    30: "yyyy-mm-dd",
    31: 'yyyy"年"m"月"d"日"',
    **dict.fromkeys((27, 36, 50, 52, 57), 'yyyy"年"m"月"'),
    **dict.fromkeys((28, 29, 51, 53, 54, 58), 'm"月"d"日"'),
    **dict.fromkeys((32, 34, 55), 'h"时"mm"分"'),
    **dict.fromkeys((33, 35, 56), 'h"时"mm"分"ss"秒"'),
}
"""Built-in formats that depend on the reader's country. These are China's, or else ISO."""
UNSURE_CODES = ("general", "通用格式", "!", "aaa")
"""With these the whole number is shown: General would round it, and xlfmt lacks Chinese Excel's codes."""
AS_SHOWN = "Numbers are rounded as Excel shows them. <br> is a line break within a cell."
UNCALCULATED = "A cell that starts with = is a formula with no saved value."
ROW, COLUMN, FORMULA, VALUE = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "col", "f", "v"))


def read_xlsx(data: bytes, archive: ZipFile) -> Document | None:
    """Rows are read only as far as they are wanted. None for what openpyxl cannot open, such as .xlsb."""
    try:
        reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        reader.read()
    except MemoryError:
        raise
    except Exception:
        return None
    if not reader.wb.worksheets:
        return None

    def pages(start: int) -> Iterable[Page]:
        return map(Page, islice(paginate(_xlsx_lines(reader)), start, None))

    return Document(pages, None, [f"{AS_SHOWN} {UNCALCULATED}", *unshown_parts(archive)])


def read_xls(data: bytes) -> Document | None:
    """None for what xlrd cannot open."""
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except MemoryError:
        raise
    except Exception:
        return None
    left_out = "Left out: any charts, pictures, text boxes, and formulas with no saved value."
    return from_pages(paginate(_xls_lines(book)), [AS_SHOWN, left_out])


@lru_cache(maxsize=10_000, typed=True)
def _shown(value: object, format_id: int, code: str, date1904: bool) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    code = LOCAL_FORMATS.get(format_id, code).replace("上午/下午", "")
    sure = not any(each in code.lower() for each in UNSURE_CODES)
    text = format_value(value, code, date1904=date1904).strip() if sure else ""
    return text if text.strip("#") else f"{value:.15g}" if isinstance(value, float) else str(value)


def _row(cells: dict[int, str], hidden: bool) -> str:
    """The cells are by column, from 0."""
    width = max((column + 1 for column, text in cells.items() if text), default=0)
    texts = ("<br>".join(cells.get(column, "").splitlines()).replace("\t", " ") for column in range(width))
    return "\t".join(texts) + (" [hidden row]" if hidden and width else "")


def _commented(text: str, comment: str) -> str:
    return f"{text} [comment: {comment.strip()}]".lstrip()


def _heading(name: str, hidden: bool) -> str:
    return f"## Sheet: {name}{' [hidden sheet]' * hidden}"


def _hidden_columns(first: int, last: int) -> str:
    """Columns count from 1."""
    return f"[hidden columns: {get_column_letter(first)} to {get_column_letter(last)}]"


@dataclass
class _RowMarks:
    """What openpyxl does not give while it streams a sheet."""

    number: int
    hidden: bool = False
    formulas: dict[int, str] = field(default_factory=dict)
    """Those with no saved value, by their place among the row's stored cells."""


def _xlsx_lines(reader: Any) -> Iterator[str]:
    book = reader.wb
    paths = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    yield "Sheets: " + ", ".join(f"{sheet.title} ({sheet.max_row or '?'} rows)" for sheet in book.worksheets)
    for sheet in book.worksheets:
        yield _heading(sheet.title, sheet.sheet_state != "visible")
        # Some programs record a wrong size, which would hide the rows beyond it.
        sheet.reset_dimensions()
        comments = _comments(reader.archive, paths[sheet.title])
        rows = enumerate(sheet.iter_rows(), 1)
        for marks in _marks(reader.archive, paths[sheet.title]):
            if isinstance(marks, str):
                yield marks
                continue
            row = next((row for number, row in rows if number >= marks.number), ())
            cells = {}
            for place, cell in enumerate(cell for cell in row if hasattr(cell, "coordinate")):
                text = marks.formulas.get(place) or _xlsx_cell(cell, book.epoch)
                comment = comments.pop(cell.coordinate, None) if comments else None
                cells[cell.column - 1] = _commented(text, comment) if comment else text
            yield _row(cells, marks.hidden)
        yield from (f"[comment on {place}: {text}]" for place, text in comments.items())


def _xlsx_cell(cell: Any, epoch: Any) -> str:
    value = cell.value
    if isinstance(value, date | time | timedelta):
        value = to_excel(value, epoch)  # type: ignore[no-untyped-call]
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    try:
        format_id, code = cell.style_array.numFmtId, cell.number_format
    except (IndexError, TypeError):
        # Some programs point at a style that they never wrote.
        format_id, code = 0, "General"
    return _shown(value, format_id, code, epoch == CALENDAR_MAC_1904)


def _marks(archive: ZipFile, path: str) -> Iterator[str | _RowMarks]:
    """A line for each range of hidden columns, then the marks of each stored row."""
    number = 0
    for _, element in iterparse(archive.open(path)):
        if element.tag not in (ROW, COLUMN):
            continue
        hidden = element.get("hidden") in ("1", "true")
        if element.tag == ROW:
            number = int(float(element.get("r", number + 1)))
            formulas = {
                place: "=" + (cell.findtext(FORMULA) or "(the formula above, filled in)")
                for place, cell in enumerate(element)
                if cell.find(FORMULA) is not None and not cell.findtext(VALUE) and cell.get("t") != "str"
            }
            yield _RowMarks(number, hidden, formulas)
            element.clear()
        elif hidden:
            yield _hidden_columns(int(element.attrib["min"]), int(element.attrib["max"]))


def _comments(archive: ZipFile, path: str) -> dict[str, str]:
    """By the cell's name."""
    relations = get_rels_path(path)  # type: ignore[no-untyped-call]
    if relations not in archive.namelist():
        return {}
    parts = [each.target for each in get_dependents(archive, relations).find(COMMENTS_NS)]
    trees: list[Any] = [fromstring(archive.read(part)) for part in parts]
    sheets: list[Any] = [CommentSheet.from_tree(tree) for tree in trees]
    return {place: comment.text for sheet in sheets for place, comment in sheet.comments}


def _xls_lines(book: Any) -> Iterator[str]:
    yield "Sheets: " + ", ".join(f"{sheet.name} ({sheet.nrows} rows)" for sheet in book.sheets())
    for sheet in book.sheets():
        yield _heading(sheet.name, sheet.visibility != 0)
        hidden = [column + 1 for column, info in sheet.colinfo_map.items() if info.hidden]
        yield from (_hidden_columns(column, column) for column in hidden if column <= sheet.ncols)
        comments = dict(sheet.cell_note_map)
        for number in range(sheet.nrows):
            cells = {}
            for column, cell in enumerate(sheet.row(number)):
                text, comment = _xls_cell(book, cell), comments.pop((number, column), None)
                cells[column] = _commented(text, comment.text) if comment else text
            info = sheet.rowinfo_map.get(number)
            yield _row(cells, bool(info and info.hidden))
        yield from (f"[comment on {xlrd.cellname(*place)}: {note.text}]" for place, note in comments.items())


def _xls_cell(book: Any, cell: Any) -> str:
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
    format_id = book.xf_list[cell.xf_index].format_key
    code = getattr(book.format_map.get(format_id), "format_str", None) or "General"
    value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
    return _shown(value, format_id, code, book.datemode == 1)
