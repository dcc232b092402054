"""Renders styled text and files in the form that signal-cli-rest-api sends. No I/O."""

import base64
import mimetypes
import re
from collections.abc import Sequence
from typing import Literal

from bot.channels.segments import Segment, merged, text_of

TEXT_BYTES = 6000
"""Past 2,000 bytes signal-cli sends a long message, which the apps fold behind "Read more"."""

MARKUP = re.compile(r"[*~`\\]|\|\|")


def message(segments: Sequence[Segment]) -> tuple[str, Literal["normal", "styled"]]:
    """The text and its mode.

    In styled mode the bridge deletes stray markers, even inside code, and its versions differ on how to
    escape them. So a text that holds any goes unstyled, letter for letter.
    """
    text = text_of(segments)
    if MARKUP.search(text):
        return text, "normal"
    marked = ""
    for segment in merged(map(_one_style, segments)):
        mark = "`" if segment.code else "**" * segment.bold + "*" * segment.italic + "~" * segment.strike
        core = segment.text.strip()
        # Markers must touch their words, and must not touch other markers.
        touching = marked.endswith(tuple("*~`")) and segment.text.startswith(core)
        marked += segment.text.replace(core, mark + core + mark, 1) if core and not touching else segment.text
    return marked, "normal" if marked == text else "styled"


def _one_style(segment: Segment) -> Segment:
    if segment.code or segment.block:
        return Segment(segment.text, code=True)
    if segment.strike:
        return Segment(segment.text, strike=True)
    return Segment(segment.text, bold=segment.bold, italic=segment.italic and not segment.bold)


def attachment(name: str, data: bytes) -> str:
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    # The bridge splits these fields at semicolons, and has no way to quote one.
    return f"data:{kind};filename={name.replace(';', '_')};base64,{base64.b64encode(data).decode()}"
