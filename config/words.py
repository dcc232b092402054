"""Translated messages from config/locales, and rich text whose spans record who wrote them."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from string import Formatter
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from config.masking import Masked

LOCALES = Path(__file__).parent / "locales"


class Span(BaseModel):
    """A run of text. Only `own` spans may hold a live command or mention.

    own: the bot's words. plain: a person's or a model's words, shown letter for letter.
    markdown: a model's prose, rendered. code: a block shown verbatim. detail: a block that a chat
    shows only when Details is tapped.
    """

    model_config = ConfigDict(frozen=True)

    kind: Literal["own", "plain", "markdown", "code", "detail"]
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


def detail(text: str) -> Text:
    return [Span(kind="detail", text=text)] if text.strip() else []


def join(parts: Iterable[Text], separator: str = "\n") -> Text:
    """Join the parts that are not empty."""
    joined: Text = []
    for part in filter(None, parts):
        joined += own(separator) + part if joined else part
    return joined


def bullets(items: Iterable[str]) -> Text:
    """A list of things that a model wrote."""
    return join(own("• ") + markdown(item) for item in items)


def flatten(text: Text) -> str:
    return "".join(span.text for span in text)


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.4f}"


class Translatable(str):
    """A message from code that does not know the reader's language, such as an error's.

    It is its English text, for logs, models and JSON. `Words.translate` gives it in another language.
    """

    key: str
    values: dict[str, str | float]

    def __new__(cls, key: str, /, **values: str | float) -> Self:
        message = super().__new__(cls, words_for("en").templates[key].format(**values))
        message.key, message.values = key, values
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, str | float]]:
        return (self.key,), self.values


def message_of(error: BaseException) -> str:
    """As `str(error)`, but a `Translatable` stays one."""
    only = error.args[0] if len(error.args) == 1 else None
    return only if isinstance(only, Translatable) else str(error)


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
                        text += [span.model_copy(update={"bold": True}) for span in value] if bold else value
                    else:
                        said = self.translate(value) if isinstance(value, Translatable) else value
                        shown = format(said, spec or "")
                        text.append(
                            Span(kind="plain" if isinstance(value, str) else "own", text=shown, bold=bold)
                        )
        return text

    def line(self, key: str, /, **values: Text | str | float) -> str:
        """The same without styling, for a button or a terminal."""
        return flatten(self(key, **values))

    def translate(self, message: str | BaseException) -> str:
        """A `Translatable`, or an error that holds one, in this language.

        In other text, the phrases listed under `[library]` are translated. That stops at the first line,
        since any more are a program's own output.
        """
        if isinstance(message, BaseException):
            message = message_of(message)
        if isinstance(message, Translatable):
            values = message.values.items()
            translated = {name: self.translate(each) for name, each in values if isinstance(each, str)}
            return self.templates[message.key].format_map(message.values | translated)
        line, newline, rest = message.partition("\n")
        for english, template in self._library_phrases:
            line = english.sub(partial(_filled, template), line)
        return line + newline + rest

    @cached_property
    def _library_phrases(self) -> list[tuple[re.Pattern[str], str]]:
        """Longest first, since one phrase may hold another."""
        english = words_for("en").templates
        keys = [key for key in english if key.startswith("library.") and english[key] != self.templates[key]]
        keys.sort(key=lambda key: -len(english[key]))
        return [(_pattern(english[key]), self.templates[key]) for key in keys]

    def duration(self, seconds: float) -> str:
        minutes, rest = divmod(round(seconds), 60)
        hours, minutes = divmod(minutes, 60)
        if hours:
            return self.line("time.hours" if minutes else "time.whole_hours", hours=hours, minutes=minutes)
        if minutes:
            return self.line("time.minutes" if rest else "time.whole_minutes", minutes=minutes, seconds=rest)
        return self.line("time.seconds", seconds=rest)

    def cost(self, usd: float, unpriced_tokens: int) -> str:
        """In dollars, and in tokens for the models whose price is not known."""
        tokens = self.line("cost.unpriced", tokens=unpriced_tokens) if unpriced_tokens else ""
        return " + ".join(filter(None, [dollars(usd) if usd or not tokens else "", tokens]))


def _pattern(template: str) -> re.Pattern[str]:
    """Matches what the template gives. A value at its end is one word."""
    pattern = ""
    for literal, name, _, _ in Formatter().parse(template):
        value = r"\S+" if template.endswith(f"{{{name}}}") else ".{1,200}?"
        pattern += re.escape(literal) + (f"(?P<{name}>{value})" if name else "")
    return re.compile(pattern)


def _filled(template: str, match: re.Match[str]) -> str:
    return template.format_map(match.groupdict())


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
