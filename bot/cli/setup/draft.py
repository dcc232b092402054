"""config.toml while it is being edited. Whatever is not changed stays as it was, comments included."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import tomlkit

from config.loading import PREFIX, settings_from
from config.settings import Settings


class ConfigDraft:
    def __init__(self, path: Path) -> None:
        # Resolved, so that a link into someone's dotfiles stays a link.
        self.path = path.resolve()
        self._document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
        self.overruled: set[str] = set()
        """Variables in the environment that win over something that was set here."""

    @property
    def settings(self) -> Settings:
        return settings_from(self._document.unwrap())

    def get(self, *location: str) -> Any:
        """The value in the file itself, or None."""
        value = self._document.unwrap()
        for name in location:
            value = value.get(name, {})
        return None if value in ({}, [], "") else value

    def set(self, *location: str, to: object) -> None:
        """None removes the key."""
        if self.get(*location) == to:
            return
        *tables, key = location
        table: Any = self._document
        for name in tables:
            if name not in table:
                inline = isinstance(table, tomlkit.items.InlineTable)
                table[name] = tomlkit.inline_table() if inline else tomlkit.table(name != tables[-1])
            table = table[name]
        if to is None:
            del table[key]
        else:
            table[key] = to
        if os.environ.get(variable := PREFIX + "__".join(location).upper(), "").strip():
            self.overruled.add(variable)

    def save(self) -> None:
        """In one step, and readable by its owner alone from the first byte."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", encoding="utf-8", dir=self.path.parent, delete=False) as file:
            file.write(self._document.as_string())
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(self.path)
