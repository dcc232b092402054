"""A tool's JSON schema, cut down to the subset that Gemini takes. Arguments are still validated in full."""

from typing import Any

Schema = dict[str, Any]

KEPT = {
    *("description", "title", "default", "required", "nullable", "pattern"),
    *("minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"),
}
BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def for_gemini(schema: Schema) -> Schema:
    return _plain(schema, schema.get("$defs") or schema.get("definitions") or {})


def _plain(schema: object, definitions: Schema) -> Schema:
    plain: Schema = {}
    choices: list[object] = []
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        match keyword, value:
            case "$ref", str():
                # Each definition is used once on the way down, so a recursive one ends in a plain object.
                rest = dict(definitions)
                plain = _plain(rest.pop(value.rpartition("/")[2], {"type": "object"}), rest) | plain
            case "allOf", list():
                for each in value:
                    plain = _plain(each, definitions) | plain
            case "anyOf" | "oneOf", list():
                options = [_plain(each, definitions) for each in value if each != {"type": "null"}]
                plain |= options[0] if len(options) == 1 else {"anyOf": options}
            case "properties", dict():
                plain[keyword] = {name: _plain(each, definitions) for name, each in value.items()}
            case "items", _:
                plain[keyword] = _plain(value, definitions)
            case "type", list():
                plain[keyword] = next((each for each in value if each != "null"), "string")
            case "enum" | "const", _:
                choices = value if keyword == "enum" else [value]
            case _ if keyword in BOUNDS and not isinstance(value, bool):
                plain[BOUNDS[keyword]] = value
            case _ if keyword in KEPT or keyword == "type":
                plain[keyword] = value
    if choices and all(isinstance(each, str) for each in choices):
        plain |= {"type": "string", "enum": choices}
    elif choices:
        plain["description"] = f"{plain.get('description', '')} One of {choices}.".strip()
    return {"items": {}} | plain if plain.get("type") == "array" else plain
