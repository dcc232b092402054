"""From a page or a file to what the bridge sends."""

import base64
import mimetypes
import re
from collections.abc import Sequence
from typing import Literal

from bot.channels.runs import Run, merged, text_of

TEXT_BYTES = 6000
"""Past 2,000 bytes signal-cli sends a long message, which the apps fold behind "Read more"."""

MARKUP = re.compile(r"[*~`\\]|\|\|")


def message(runs: Sequence[Run]) -> tuple[str, Literal["normal", "styled"]]:
    """The text and its mode.

    In styled mode the bridge deletes stray markers, even inside code, and its versions differ on how to
    escape them. So a text that holds any goes unstyled, letter for letter.
    """
    text = text_of(runs)
    if MARKUP.search(text):
        return text, "normal"
    marked = ""
    for run in merged(map(_one_style, runs)):
        mark = "`" if run.code else "**" * run.bold + "*" * run.italic + "~" * run.strike
        core = run.text.strip()
        # Markers must touch their words, and must not touch other markers.
        touching = marked.endswith(tuple("*~`")) and run.text.startswith(core)
        marked += run.text.replace(core, mark + core + mark, 1) if core and not touching else run.text
    return marked, "normal" if marked == text else "styled"


def _one_style(run: Run) -> Run:
    if run.code or run.block:
        return Run(run.text, code=True)
    if run.strike:
        return Run(run.text, strike=True)
    return Run(run.text, bold=run.bold, italic=run.italic and not run.bold)


def attachment(name: str, data: bytes) -> str:
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    # The bridge splits these fields at semicolons, and has no way to quote one.
    return f"data:{kind};filename={name.replace(';', '_')};base64,{base64.b64encode(data).decode()}"
