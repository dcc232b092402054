"""Translated messages from config/locales, and rich text whose spans record who wrote them."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from config.masking import Masked

LOCALES = Path(__file__).parent / "locales"


class Span(BaseModel):
    """A run of text. Only `own` spans may hold a live command or mention.

    own: the bot's words. plain: a person's or a model's words, shown letter for letter.
    markdown: a model's prose, rendered. code: a block shown verbatim.
    """

    model_config = ConfigDict(frozen=True)

    kind: Literal["own", "plain", "markdown", "code"]
    text: Masked
    bold: bool = False


Text = list[Span]


def own(text: str) -> Text:
    return [Span(kind="own", text=text)]


def plain(text: str) -> Text:
    return [Span(kind="plain", text=text)]


def markdown(text: str) -> Text:
    return [Span(kind="markdown", text=text)]


def code(text: str) -> Text:
    return [Span(kind="code", text=text)]


def join(parts: Iterable[Text], separator: str = "\n") -> Text:
    """Join the parts that are not empty."""
    joined: Text = []
    for part in filter(None, parts):
        joined += own(separator) + part if joined else part
    return joined


def bullets(items: Iterable[str]) -> Text:
    return join(own("• ") + plain(item) for item in items)


def flatten(text: Text) -> str:
    return "".join(span.text for span in text)


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.4f}"


@dataclass(frozen=True)
class Words:
    """One language. A template marks bold with `**` and values with `{name}`."""

    templates: Mapping[str, str]

    def __call__(self, key: str, /, **values: Text | str | float) -> Text:
        text: Text = []
        for index, run in enumerate(self.templates[key].split("**")):
            bold = index % 2 == 1
            for literal, name, spec, _ in Formatter().parse(run):
                if literal:
                    text.append(Span(kind="own", text=literal, bold=bold))
                if name:
                    value = values[name]
                    if isinstance(value, list):
                        text += value
                    else:
                        shown = format(value, spec or "")
                        text.append(
                            Span(kind="plain" if isinstance(value, str) else "own", text=shown, bold=bold)
                        )
        return text

    def line(self, key: str, /, **values: Text | str | float) -> str:
        """The same without styling, for a button or a terminal."""
        return flatten(self(key, **values))

    def duration(self, seconds: float) -> str:
        minutes, rest = divmod(round(seconds), 60)
        if minutes >= 60:
            return self.line("time.hours", hours=minutes // 60, minutes=minutes % 60)
        return self.line("time.minutes" if minutes else "time.seconds", minutes=minutes, seconds=rest)


@cache
def words_for(language: str) -> Words:
    table = tomllib.loads((LOCALES / f"{language}.toml").read_text(encoding="utf-8"))
    return Words(dict(_dotted(table)))


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
