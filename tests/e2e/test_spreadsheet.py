"""A spreadsheet becomes a chart with the real toolbox, and the chart is then changed."""

import os
import shutil
import sysconfig
import tempfile
from contextlib import suppress
from datetime import date
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from threading import Event
from zipfile import ZipFile

import pytest
from openpyxl import Workbook
from PIL import Image

from pipeline.sandbox.registry import choose
from pipeline.workspace import toolbox
from tests.fakes.anthropic import call, calls, say
from tests.support.documents import saved
from tests.support.household import household
from tests.support.scripts import DONE, audit, criterion, fast_track, plan, subtask, turns
from tests.support.waiting import until

# A glyph that no font has is a warning, and so an error here.
CHART = """\
import warnings
import docx, pptx, pypdf, reportlab, xlrd, fpdf, pandas, matplotlib.font_manager, matplotlib.pyplot as plt

warnings.filterwarnings("error", "Glyph")
orders = pandas.read_excel("销售 2026.xlsx")
totals = orders.groupby(orders["日期"].dt.month)["金额"].sum()
totals.plot.bar(color="#ff0000", title="每月销售额")
plt.savefig("sales.png")
open("result.md", "w").write(f"Sales came to {totals.sum()}.")

report = fpdf.FPDF()
report.add_font("noto", fname=matplotlib.font_manager.findfont("Noto Sans CJK SC"))
report.set_font("noto")
report.add_page()
report.cell(text=f"销售总额 {totals.sum()} 元")
report.output("report.pdf")
deck = pptx.Presentation()
deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "季度汇报"
deck.save("slides.pptx")
"""
INSTALL = call("install_packages", packages=["pandas", "matplotlib"])
READ_REPORTS = calls(
    ("read_file", {"path": "report.pdf", "as_pictures": True}), ("read_file", {"path": "slides.pptx"})
)


@pytest.fixture
def kept_toolbox(settings, monkeypatch):
    """The product installs the toolbox on the first run. Later runs reuse that, until its recipe changes."""
    monkeypatch.setenv("PIP_RETRIES", "0")
    recipe = sha256(Path(toolbox.__file__).read_bytes() + toolbox.ADD_FONT.read_bytes()).hexdigest()[:12]
    name = f"sansheng-toolbox-{os.getuid()}-{sysconfig.get_config_var('SOABI')}-{recipe}"
    kept, layer = Path(tempfile.gettempdir(), name), toolbox.layers_folder(settings) / toolbox.TOOLBOX
    if kept.exists() and kept.stat().st_uid == os.getuid():
        layer.symlink_to(kept)
    yield layer
    if not layer.is_symlink():
        with suppress(OSError):
            layer.rename(kept)
        shutil.rmtree(layer, ignore_errors=True)


def spreadsheet():
    book, data = Workbook(), BytesIO()
    book.active.append(["日期", "金额"])
    for number in range(60):
        book.active.append([date(2026, 1 + number % 3, 1), 10])
    book.save(data)
    return data.getvalue()


def colours(message):
    return {colour for _, colour in Image.open(BytesIO(message.data)).convert("RGB").getcolors(2**16)}


@pytest.mark.downloads
@pytest.mark.timeout(900)
def test_a_spreadsheet_is_charted_and_the_chart_is_made_blue(store, settings, kept_toolbox):
    sheet = spreadsheet()
    checks = [
        criterion("intact", f'python -c "{_has_digest("销售 2026.xlsx", sheet)}"'),
        criterion("tools", "test -s sales.png && python -c 'import openpyxl'"),
    ]
    files = ("chart.py", "sales.png", "result.md", "report.pdf", "slides.pptx")
    tamper = f"touch {kept_toolbox.resolve()}/lib/planted"
    draw = calls(
        ("write_file", {"path": "chart.py", "content": CHART}),
        ("run", {"command": "python chart.py"}),
        ("run", {"command": "false" if choose(settings.sandbox.mode).name in ("ask", "none") else tamper}),
    )
    job = subtask("T1", *files, assigned_to="hubu", acceptance_criteria=checks)
    with household(store, settings) as home:
        owner = home.owner
        home.script(
            plan=turns(call("read_file", path="销售 2026.xlsx", lines=4), plan(job)),
            work=turns(INSTALL, draw, DONE),
            audit=turns(READ_REPORTS, audit()),
        )
        owner.send_file("..\\../etc/销售 2026.xlsx", sheet)
        owner.wait_for("Got 销售 2026.xlsx")
        assert home.seen() == []
        owner.say("chart sales by month")
        owner.press(owner.wait_for("asks to install the toolbox"), "Allow")
        installed = until(lambda: home.results(phase="work"), timeout=800)[0]
        if "No matching distribution found for pandas" in installed:
            pytest.skip("No package index can be reached, so the toolbox cannot be installed.")
        assert "Installed" in installed
        assert (255, 0, 0) in colours(owner.wait_for(lambda message: message.photo, timeout=180))
        assert until(lambda: owner.files.get("result.md")) == b"Sales came to 600."
        assert (
            "Sales came to 600." in owner.wait_for("#1 delivered").text
            and home.edict().report.status == "delivered"
        )
        assert home.results(phase="plan")[0].endswith(
            "日期\t金额\n2026-01-01\t10\n[There is more.]\n</material>"
        )
        audited = "".join(home.results(phase="audit"))
        assert "销售总额 600 元" in audited and "季度汇报" in audited
        assert next(iter(owner.files)) == "report.pdf" and "chart.py" not in owner.files
        assert not (kept_toolbox / "lib" / "planted").exists()

        redraw = calls(
            ("edit_file", {"path": "chart.py", "old": "#ff0000", "new": "#0000ff"}),
            ("run", {"command": "python chart.py"}),
        )
        home.script(
            triage=call("amend_edict", id=1, text="Make the bars blue"),
            plan=plan(subtask("T1", *files, assigned_to="hubu")),
            work=turns(INSTALL, redraw, DONE),
        )
        owner.say("make the chart blue")
        blue = colours(owner.wait_for(lambda message: message.photo, timeout=180))
        assert (0, 0, 255) in blue and (255, 0, 0) not in blue
        assert home.edict(2).follows == 1 and "chart.py (" in home.seen(phase="work", edict=2)[0].text
        assert sum("asks to install" in text for text in owner.texts) == 1

        home.script(
            triage=call("look_into", question="Which colour?"),
            answer=turns(call("read_file", path="edict-2/chart.py"), say("Pure blue.")),
        )
        owner.ask("which blue is that?", "Pure blue.")
        assert "#0000ff" in home.results(phase="answer")[0]


def _has_digest(path, data):
    digest = sha256(data).hexdigest()
    return f"import hashlib; assert hashlib.sha256(open('{path}', 'rb').read()).hexdigest() == '{digest}'"


def offer_wheel(index, name, monkeypatch):
    """Make this folder pip's only source, with one package in it."""
    index.mkdir()
    with ZipFile(index / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "print('Hello from a package')")
        wheel.writestr(
            f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        )
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))


def test_a_further_package_takes_one_approval_and_is_kept(store, settings, tmp_path, monkeypatch):
    offer_wheel(index := tmp_path / "index", "greeter", monkeypatch)
    use = calls(
        ("install_packages", {"packages": ["Greeter"]}), ("run", {"command": "python -m greeter > hello.txt"})
    )
    with household(store, settings) as home:
        home.script(triage=fast_track(), work=turns(use, DONE))
        home.owner.say("Write a greeting")
        home.owner.press(home.owner.wait_for("asks to install:\ngreeter"), "Allow")
        assert home.owner.wait_for("#1 delivered", timeout=120)
        shutil.rmtree(index)
        home.owner.say("And another")
        home.owner.wait_for("#2 delivered")
        assert home.owner.files["hello.txt"] == b"Hello from a package\n"


def test_a_picture_comes_with_the_report_and_its_original_and_script_on_request(store, settings):
    picture = saved(Image.new("RGB", (9, 9), "red"), "PNG")
    script = f"open('chart.png', 'wb').write({picture})  # draws the chart"
    draw = calls(
        ("write_file", {"path": "draw.py", "content": script}), ("run", {"command": "python draw.py"})
    )
    with household(store, settings) as home:
        owner = home.owner
        home.script(plan=plan(subtask("T1", "chart.png", "draw.py")), work=turns(draw, DONE))
        owner.say("Chart the sales")
        report = owner.wait_for("under Details: draw.py", timeout=120)
        owner.wait_for(lambda message: message.photo)
        owner.press(report, "Details")
        assert b"draws the chart" in until(lambda: owner.files.get("edict-1.html"))
        assert "draw.py" not in owner.files
        owner.press(report, "Original files")
        original = owner.wait_for(lambda message: message.data == picture and not message.photo)
        assert original and until(lambda: owner.files.get("draw.py")) == script.encode()


def test_a_toolbox_from_an_earlier_version_gets_what_it_lacks(store, settings, tmp_path, monkeypatch):
    for name in set(toolbox.CONTENTS) - {"xlrd"}:
        record = f"{name.replace('-', '_')}-1.0.dist-info"
        (toolbox.layers_folder(settings) / "toolbox/lib" / record).mkdir(parents=True)
    offer_wheel(tmp_path / "index", "xlrd", monkeypatch)
    toolbox.install(store, settings, "toolbox", Event())
    assert (toolbox.layers(store, settings)[-1] / "lib/xlrd.py").exists()
