"""Loads the order templates for /templates: the built-in ones, and the owner's in HOME/templates."""

import re
import tomllib
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from config.settings import Section
from config.words import Text, words_for

MAX_BYTES = 100_000

_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|\{([^\W\d]\w*)\}")
_LEFT_BY_DESKTOPS = ("desktop.ini", "thumbs.db")


class Template(Section):
    title: str = ""
    order: Annotated[str, Field(min_length=1)]
    """`{name}` is a parameter, and `{{name}}` stands for the text `{name}`."""
    defaults: dict[str, str] = {}
    example: str = ""
    """What might follow the template's name in the command."""
    briefing: bool = False
    """It is not an edict, but a briefing that taizi writes now and then each morning."""

    @property
    def parameters(self) -> list[str]:
        """Those with no default first."""
        names = dict.fromkeys(found[2] for found in _PLACEHOLDER.finditer(self.order) if found[2])
        return sorted(names, key=lambda name: name in self.defaults)

    def fill(self, values: dict[str, str]) -> str:
        known = self.defaults | values
        return _PLACEHOLDER.sub(lambda found: known[found[2]] if found[2] else f"{{{found[1]}}}", self.order)


@dataclass
class Library:
    templates: dict[str, Template]
    faults: dict[str, Text] = field(default_factory=dict)
    """By template name: what is wrong with the owner's file, and the cure."""


def load_library(home: Path, language: str) -> Library:
    """The built-in templates, with the files in HOME/templates laid over them."""
    library = Library(dict(_built_in(language)))
    for path in sorted((home / "templates").glob("*")):
        if path.name.startswith((".", "~")) or path.name.lower() in _LEFT_BY_DESKTOPS or path.is_dir():
            continue
        name = "-".join(path.stem.casefold().split())
        read = _read(path, language)
        if isinstance(read, Template):
            library.templates[name] = read
        else:
            library.faults[name] = words_for(language)("template_file.fault", file=path.name, cause=read)
    return library


@cache
def _built_in(language: str) -> dict[str, Template]:
    tables = tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text(encoding="utf-8"))
    return {name: Template.model_validate(table) for name, table in tables.items()}


def _read(path: Path, language: str) -> Template | Text:
    words = words_for(language)
    if path.suffix.lower() != ".toml":
        return words("template_file.suffix")
    try:
        if path.stat().st_size > MAX_BYTES:
            return words("template_file.large", kb=MAX_BYTES // 1000)
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        return words("template_file.encoding")
    except tomllib.TOMLDecodeError as error:
        return words("template_file.syntax", detail=str(error))
    except OSError as error:
        return words("template_file.unreadable", detail=str(error.strerror))
    if unknown := [key for key in table if key not in Template.model_fields]:
        near = get_close_matches(unknown[0].lower(), Template.model_fields, n=1)
        return words("template_file.key", key=unknown[0], keys=", ".join(near or Template.model_fields))
    try:
        template = Template.model_validate(table)
    except ValidationError as error:
        return words("template_file.value", key=".".join(map(str, error.errors()[0]["loc"])))
    if unused := [name for name in template.defaults if name not in template.parameters]:
        return words("template_file.unused", name=unused[0])
    return template
