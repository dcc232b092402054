"""How the time and memory that a file takes grow with its rows or pages."""

import json
import os
import subprocess
import sys
from datetime import date
from tempfile import TemporaryFile

import xlwt
from docx import Document
from openpyxl import Workbook

from tests.bench.figures import Table
from tests.support.documents import saved, slides, table_pdf
from tests.support.process import ROOT

RUNS = 3
# The peak in `ru_maxrss` would include what this process held when it forked.
PARSER = (
    "import sys; from pipeline.documents.main import main; main();"
    "sys.stderr.writelines(line for line in open('/proc/self/status') if line.startswith('VmHWM'))"
)
READ = ["read", "", {"first_page": 1, "chars": 10**9, "sees": False, "draw": False}]


def xlsx(rows):
    book = Workbook()
    for row in range(rows):
        book.active.append([date(2026, 1, 1 + row % 28), f"客户 {row}", row, row / 7, "已付款"])
    return saved(book)


def xls(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("a")
    for row in range(rows):
        for column, value in enumerate([row, f"客户 {row}", row, row / 7, "已付款"]):
            sheet.write(row, column, value)
    return saved(book)


def docx(paragraphs):
    document = Document()
    last = document.add_paragraph()
    for number in range(paragraphs):
        last.insert_paragraph_before(f"第 {number} 条 " + "The deposit is not refundable. " * 6)
    return saved(document)


def pdf(pages):
    return bytes(table_pdf([(f"Item {row}", "500", "900") for row in range(40)], pages).output())


def csv(rows):
    return "".join(f"2026-01-01,客户 {row},{row},已付款\r\n" for row in range(rows)).encode("gbk")


KINDS = [
    (".xlsx rows", xlsx, 5_000),
    (".xls rows", xls, 5_000),
    ("GBK .csv rows", csv, 50_000),
    (".docx paragraphs", docx, 1_000),
    (".pptx slides", lambda count: saved(slides(count)), 30),
    ("PDF pages", pdf, 30),
]


def cost(data):
    """CPU seconds and peak megabytes of a parser that reads the file from its first page to its last."""
    with TemporaryFile() as request:
        request.write(json.dumps(READ).encode() + b"\n" + data)
        request.seek(0)
        before = os.times()
        done = subprocess.run([sys.executable, "-c", PARSER], stdin=request, capture_output=True, cwd=ROOT)
        after = os.times()
    assert "value" in json.loads(done.stdout), done.stdout
    return sum(after[2:4]) - sum(before[2:4]), int(done.stderr.split()[-2]) * 1024 / 1e6


def measure(scaled):
    rows = []
    for name, make, count in KINDS:
        count = scaled(count)
        small, large = (min(map(cost, [make(size)] * RUNS)) for size in (count, 10 * count))
        times = [after / before for before, after in zip(small, large, strict=True)]
        rows.append(
            [
                f"{count:,} and {10 * count:,} {name}",
                f"{small[0]:.2f} and {large[0]:.2f} s ({times[0]:.1f} times)",
                f"{small[1]:.0f} and {large[1]:.0f} MB ({times[1]:.1f} times)",
                "yes" if max(times) <= 10 else "**no**",
            ]
        )
    return [Table(["A whole file of", "CPU time", "Peak memory", "At most 10 times"], rows)]
