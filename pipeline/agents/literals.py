"""Reads values that a model wrote as text: JSON or Python literals, and arguments in the wrong shape."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from config.text import clean
from pipeline.model.transport import mapping

FENCED = re.compile(r"```\w*\s*(.*?)\s*```", re.DOTALL)
OBJECT_START = re.compile(r"""\{\s*["']""")
STRING_OR_BRACKET = re.compile(
    r"""\"{3}.*?\"{3}|'{3}.*?'{3}|"(?:[^"\\]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[\[\](){}]""", re.DOTALL
)
CONSTANTS = {"true": True, "false": False, "null": None}
ENVELOPES = ("arguments", "parameters", "input", "args", "params", "properties")
NO_WRAPPER = re.compile(r"think|thought|reasoning|draft|example", re.IGNORECASE)
# Each one that is left open is read to the end of the text.
MOST_UNREADABLE = 50


@dataclass(frozen=True)
class Found:
    value: dict[str, Any]
    start: int
    end: int


def decode(text: str) -> Any:
    """The text as a JSON or Python literal. Raises ValueError, also if a key has two values."""
    text = text.strip()
    text = fenced[1] if (fenced := FENCED.fullmatch(text)) else text
    try:
        try:
            value = json.loads(text, strict=False, object_pairs_hook=mapping)
        except json.JSONDecodeError:
            value = evaluate(expression(text))
        return json.loads(clean(json.dumps(value, ensure_ascii=False)))
    except (RecursionError, TypeError) as error:
        raise ValueError("Not a literal") from error


def expression(text: str) -> ast.expr:
    """Parsed, and never run. Raises ValueError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError("Not an expression") from error


def evaluate(node: ast.expr | None) -> Any:
    """Like `ast.literal_eval`, but models mix JSON's constants into Python."""
    match node:
        case ast.Name(id=name) if name in CONSTANTS:
            return CONSTANTS[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(evaluate, items))
        case ast.Dict(keys=keys, values=values):
            return mapping([(str(evaluate(k)), evaluate(v)) for k, v in zip(keys, values, strict=True)])
        case ast.Constant(value=str() | int() | float() | None as value):
            return clean(value) if isinstance(value, str) else value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
    raise ValueError("Not a literal")


def closing(text: str, start: int) -> int | None:
    """Just past the bracket that closes the one at `start`."""
    depth = 0
    for token in STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in "[({") - (token[0] in "])}")
        if depth == 0:
            return token.end()
    return None


def objects(text: str) -> Iterator[Found]:
    """The outermost objects in the text. What lies inside a broken one is no object of its own."""
    end = unreadable = 0
    while unreadable < MOST_UNREADABLE and (opening := OBJECT_START.search(text, end)):
        closed = closing(text, opening.start())
        end = closed or opening.end()
        try:
            yield Found(decode(text[opening.start() : end]), opening.start(), end)
        except ValueError:
            unreadable += 1


def as_meant(value: Any, schema: dict[str, Any] | bool) -> Any:
    """The value in the shape that the schema asks for, where there is only one way to read it.

    Models encode a list or an object as a string, give one item for a list, wrap their arguments once more,
    send null for what they leave out, and spell names and choices in another case.
    """
    if not isinstance(schema, dict):
        return value
    kind = schema.get("type")
    if isinstance(value, str) and kind in ("array", "object", "integer", "number", "boolean"):
        value = _unquoted(value, schema)
    match value, schema:
        case dict(), {"additionalProperties": True | dict()} | {"patternProperties": _}:
            # Any name may be meant as it stands.
            return value
        case dict(), {"properties": dict(fields)} if fields:
            return _fields(value, fields)
        case list(), {"items": dict(item)}:
            return [as_meant(each, item) for each in value]
        case {"item": items, **rest}, {"type": "array"} if not rest:
            return as_meant(items, schema)
        case dict(), {"items": {"properties": dict(fields)} as item} if value.keys() & fields.keys():
            return [as_meant(value, item)]
        case str(), {"enum": list(choices)} if value not in choices:
            return next((c for c in choices if str(c).lower() == value.strip().lower()), value or None)
    return value


def _unquoted(text: str, schema: dict[str, Any]) -> Any:
    wants_texts = isinstance(items := schema.get("items"), dict) and items.get("type") == "string"
    if not text.strip():
        return [] if schema["type"] == "array" else text if schema["type"] == "boolean" else None
    with suppress(ValueError):
        value = decode(text)
        if isinstance(value, str):
            return _unquoted(value, schema)
        if not wants_texts or value is None or isinstance(value, list):
            return value
    # A list that is broken is asked for again, and is not taken for its own only item.
    return [text] if wants_texts and not re.match(r"""\s*\[\s*["']""", text) else text


def _fields(given: dict[str, Any], fields: dict[str, Any]) -> Any:
    spelt = {_bare(name): name for name in fields}
    if len(given) == 1 and _bare(key := next(iter(given))) not in spelt and not NO_WRAPPER.search(key):
        inner = _unquoted(given[key], {"type": "object"}) if isinstance(given[key], str) else given[key]
        if isinstance(inner, dict) and (key in ENVELOPES or inner.keys() & fields.keys()):
            return _fields(inner, fields)
    meant: dict[str, Any] = {}
    for key, each in given.items():
        name = key if key in fields else spelt.get(_bare(key), key)
        if (value := as_meant(each, fields.get(name, {}))) is not None or _takes_null(fields.get(name)):
            # Two values for one field make one that no field takes, so the model is asked which.
            meant[name] = value if meant.get(name, value) == value else {"either": meant[name], "or": value}
    return meant


def _takes_null(schema: object) -> bool:
    """To an MCP server, null may mean "clear this field"."""
    match schema:
        case {"type": "null"} | {"nullable": True}:
            return True
        case {"type": list(kinds)}:
            return "null" in kinds
        case {"anyOf": list(options)} | {"oneOf": list(options)}:
            return any(map(_takes_null, options))
    return False


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()
