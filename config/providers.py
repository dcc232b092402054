"""Providers of the Anthropic Messages API that `sansheng setup` knows."""

import tomllib
from pathlib import Path
from typing import Literal

from config.settings import Price, Section


class Provider(Section):
    label: str
    base_url: str
    key_header: Literal["authorization", "x-api-key"] = "authorization"
    model: str | None = None
    """None where the default models apply."""
    triage_model: str | None = None
    prices: dict[str, Price] = {}


def providers() -> dict[str, Provider]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: Provider.model_validate(table) for name, table in tables.items()}
