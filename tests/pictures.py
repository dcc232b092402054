"""Redraw docs/images from a real `sansheng demo`: python -m tests.pictures

It needs Chromium, and fonts for Chinese and emoji.
"""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO, StringIO

from PIL import Image
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from tests.conftest import is_inherited
from tests.support.board import chromium
from tests.support.process import ROOT

IMAGES = ROOT / "docs/images"
LINK = re.compile(r"(http://127\.0\.0\.1:\d+)/\S+(?=\s)")
TERMINAL = """<meta charset="utf-8"><body style="margin:0;background:#1c1b19;color:#e8e4da">
<pre style="margin:0;padding:20px 24px;columns:2;column-gap:40px;column-rule:1px solid #333;
white-space:pre-wrap;font:13px/1.4 'DejaVu Sans Mono','Noto Sans CJK SC',monospace">
$ sansheng demo\n{code}</pre>"""


@contextmanager
def demo(language):
    """Yields what the demo printed on a terminal, while its board is up."""
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if not is_inherited(name)}
    command = [sys.executable, "-m", "bot", "demo", "--board", "--language", language]
    env |= {"TERM": "xterm-256color"}
    with subprocess.Popen(command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=theirs) as process:
        os.close(theirs)
        printed = b""
        try:
            while not LINK.search(printed.decode(errors="replace")):
                printed += os.read(ours, 65536)
            yield printed.decode().replace("\r\n", "\n")
        finally:
            process.send_signal(signal.SIGINT)


def as_html(printed):
    """Up to the end of the report. What follows names a temporary folder."""
    exchange = printed[: printed.index("\n", printed.index("/page 1"))]
    console = Console(file=StringIO(), record=True, soft_wrap=True)
    console.print(Text.from_ansi(exchange))
    return console.export_html(theme=MONOKAI, inline_styles=True, code_format=TERMINAL)


def save(png, name):
    Image.open(BytesIO(png)).convert("RGB").quantize(dither=Image.Dither.NONE).save(
        IMAGES / name, optimize=True
    )


def main():
    with chromium() as browser:
        for language in ("en", "zh"):
            page = browser.new_page(viewport={"width": 1200, "height": 950})
            with demo(language) as printed:
                page.set_content(as_html(printed))
                save(page.locator("pre").screenshot(), f"exchange-{language}.png")
                link = LINK.search(printed)
                page.goto(link[0])
                page.get_by_role("button").click()
                page.goto(f"{link[1]}/edicts/1")
                save(page.screenshot(), f"board-{language}.png")


if __name__ == "__main__":
    main()
