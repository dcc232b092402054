"""Printing a chat: styled on a terminal, plain into a pipe."""

from collections.abc import Sequence
from typing import TextIO

from rich.console import Console
from rich.style import Style
from rich.text import Text

from bot.channels.segments import Segment

# Control characters in a model's words could move the cursor and repaint a command awaiting approval.
VISIBLE = {code: 0x2400 + code for code in range(32) if chr(code) not in "\n\t"}
VISIBLE |= dict.fromkeys(range(0x7F, 0xA0), 0xFFFD)
PROMPT = "› "
CLEAR_LINE = "\r\x1b[K"


class Screen:
    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._console = Console(file=out, soft_wrap=True) if out.isatty() else None
        self._prompting = False

    def show(self, segments: Sequence[Segment]) -> None:
        shown = [(segment.text.replace("\r\n", "\n").translate(VISIBLE), segment) for segment in segments]
        if self._console is None:
            self._write("".join(text for text, _ in shown) + "\n\n")
            return
        self._write(CLEAR_LINE)
        self._console.print(Text.assemble(*((text, _style(segment)) for text, segment in shown)), end="\n\n")
        if self._prompting:
            self._write(PROMPT)

    def echo(self, line: str) -> None:
        """Show a line as if it had been typed."""
        self.show([Segment(PROMPT + line, bold=True)])

    def prompt(self, on: bool) -> None:
        self._prompting = on
        if self._console:
            self._write(CLEAR_LINE + PROMPT * on)

    def _write(self, text: str) -> None:
        self._out.write(text)
        self._out.flush()


def _style(segment: Segment) -> Style:
    colour = (
        "cyan" if segment.code or segment.block else "yellow" if segment.bold and segment.from_bot else None
    )
    return Style(
        dim=segment.faint,
        bold=segment.bold,
        italic=segment.italic,
        strike=segment.strike,
        underline=bool(segment.link),
        color=colour,
    )
