"""A pydantic model's JSON schema, made short and plain enough for any provider: no titles or references."""

from functools import cache
from typing import Any

from pydantic import BaseModel


@cache
def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    full = model.model_json_schema()
    definitions = full.pop("$defs", {})
    # A class's docstring is written for programmers. Only the descriptions of fields are for the model.
    for schema in (full, *definitions.values()):
        schema.pop("description", None)
    return _compact(full, definitions)


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    compact: dict[str, Any] = {}
    for keyword, value in schema.items():
        match keyword:
            case "$ref":
                compact |= _compact(definitions[value.rpartition("/")[2]], definitions)
            case "anyOf" | "oneOf":
                # A field that may be null may also be left out, which is all that the model needs to know.
                options = [_compact(option, definitions) for option in value if option != {"type": "null"}]
                compact |= options[0] if len(options) == 1 else {"anyOf": options}
            case "properties":
                compact[keyword] = {name: _compact(field, definitions) for name, field in value.items()}
            case "items" | "additionalProperties" if isinstance(value, dict):
                compact[keyword] = _compact(value, definitions)
            case "const":
                compact["enum"] = [value]
            case "title" | "discriminator":
                pass
            case "default" if value in (None, "", []):
                pass
            case _:
                compact[keyword] = value
    return compact
