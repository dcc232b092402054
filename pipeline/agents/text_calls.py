"""Finds the tool calls that a model wrote into its text, because its server did not parse them."""

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pipeline.agents import literals
from pipeline.agents.thoughts import CODE
from pipeline.model.transport import mapping

# What chat templates put around a call. DeepSeek's bars are full-width.
MARKUP = re.compile(
    r"<[|｜/]{0,2}(?:\w+[:|｜]){0,2}(?:tool[_▁]?(?:calls?|use|code)|function_?calls?|python_tag|START_ACTION)"
    r"|<[|｜\w:]*invoke\s+name|<function[= ]"
    r"|\[TOOL_(?:CALLS?|REQUEST)\]|\bto=functions\.|```tool_(?:code|call)",
    re.IGNORECASE,
)
# Each gives a call's name and its body: MiniMax and DeepSeek; Qwen, Seed and Llama; GLM.
ELEMENTS = (
    re.compile(
        r"""<([|｜\w:]*invoke)\s+name=["']?(?P<name>[\w.-]+)["']?\s*>(?P<body>(?:(?!<\1).)*?)</\1>""",
        re.DOTALL,
    ),
    re.compile(
        r"""<function(?:=| name=)"?(?P<name>[\w.-]+)"?>(?P<body>(?:(?!<function=).)*?)</function>""",
        re.DOTALL,
    ),
    re.compile(
        r"<(\w*tool_call)>\s*(?P<name>[\w.-]+)\s*(?P<body>(?:<\w*arg_key>(?:(?!<\1).)*?)?)</\1>", re.DOTALL
    ),
)
PARAMETER = re.compile(
    r"""<(?P<tag>[|｜\w:]*param(?:eter)?)(?:\s+name)?=["']?(?P<key>[\w.-]+)[^>]*>(?P<value>.*?)</(?P=tag)>"""
    r"|<\w*arg_key>(?P<arg_key>[^<]*)</\w*arg_key>\s*<\w*arg_value>(?P<arg_value>.*?)</\w*arg_value>",
    re.DOTALL,
)
# A name that stands before its JSON, with only marks between: Mistral, Kimi, DeepSeek, gpt-oss and Llama.
NAME_BEFORE = re.compile(
    r"(?:\[TOOL_CALLS\]|<[|｜][^<>]*>|(?:commentary )?to=|<function=|<tool_call>)\s*"
    r"(?!json\b|function\b)(?P<name>[\w.-]+)(?::\d+)?"
    r"(?:\s|>|\[ARGS\]|\[CALL_ID\]\w+|<[|｜][^<>]*>|```|json|commentary)*\Z"
)
NAME_REACH = 200
NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
ARGUMENT_KEYS = (*literals.ENVELOPES, "tool_input", "action_input")


@dataclass(frozen=True)
class TextCall:
    name: str
    """Empty for an object that names no tool, and so may be a form."""
    arguments: dict[str, Any] | None
    """None if they cannot be read."""
    start: int
    end: int


def tool_name(written: str, names: Collection[str]) -> str:
    """Models add a namespace or a stray token to a tool's name, or change its case."""
    bare = re.sub(r"^(functions?|tools?|default_api)[.:/]|<\|.*|:\d+$", "", written.strip())
    return written if written in names else next((n for n in names if n.lower() == bare.lower()), written)


def has_markup(text: str, names: Collection[str]) -> bool:
    """Whether the text holds a call's marks, other than as an example in code."""
    plain = CODE.sub(lambda code: code[0] if code[0].startswith("```tool_") else "", text)
    return bool(MARKUP.search(plain)) or any(f"<{name}>" in plain for name in names)


def find(text: str, names: Collection[str]) -> list[TextCall]:
    """The calls and bare objects in the text, in order. One inside another's arguments is only data."""
    found = [*_elements(text), *_objects(text, names), *_python_calls(text, names)]
    outermost: list[TextCall] = []
    for each in sorted(found, key=lambda each: each.start):
        if not outermost or each.start >= outermost[-1].end or each.start == outermost[-1].start:
            outermost.append(TextCall(tool_name(each.name, names), each.arguments, each.start, each.end))
    return outermost


def around(text: str, calls: list[TextCall]) -> list[str]:
    """The prose before, between and after the calls, without tags or fences."""
    edges = [0, *(edge for call in calls for edge in (call.start, call.end)), len(text)]
    pieces = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return [
        re.sub(r"<[^<>\n]*>(?:function|assistant)?|```\w*|`|\[/?[A-Z_]+\]|print\(", "", piece)
        for piece in pieces
    ]


def _elements(text: str) -> Iterator[TextCall]:
    for element in (each for pattern in ELEMENTS for each in pattern.finditer(text)):
        body, arguments = element["body"], None
        with suppress(ValueError):
            if PARAMETER.sub("", body).strip():
                arguments = _object(body)
            else:
                arguments = mapping(list(map(_parameter, PARAMETER.finditer(body))))
        yield TextCall(element["name"], arguments, *element.span())


def _parameter(match: re.Match[str]) -> tuple[str, str | None]:
    """The value is text, until the tool's schema says what it is. Templates set it on lines of its own."""
    value = match["value"] if match["key"] else match["arg_value"]
    value = value[1:].removesuffix("\n") if value.startswith("\n") else value
    return match["key"] or match["arg_key"].strip(), None if value == "null" else value


def _objects(text: str, names: Collection[str]) -> Iterator[TextCall]:
    for found in literals.objects(text):
        if named := NAME_BEFORE.search(text, max(found.start - NAME_REACH, 0), found.start):
            yield TextCall(named["name"], found.value, named.start(), found.end)
            continue
        listed = found.value.get("tool_calls")
        for value in listed if isinstance(listed, list) else [found.value]:
            yield TextCall(*_named(value, names), found.start, found.end)


def _named(value: Any, names: Collection[str]) -> tuple[str, dict[str, Any] | None]:
    match value:
        case {"function": dict(inner)} | {"function_call": dict(inner)} | {"tool_call": dict(inner)}:
            return _named(inner, names)
        case dict():
            name_key = next((key for key in NAME_KEYS if isinstance(value.get(key), str)), None)
            held_in = next((key for key in ARGUMENT_KEYS if key in value), None)
            if name_key and held_in:
                return value[name_key], _object(value[held_in])
            if name_key and tool_name(value[name_key], names) in names:
                return value[name_key], {key: each for key, each in value.items() if key != name_key}
            if len(value) == 1 and (name := next(iter(value))) in names:
                return name, _object(value[name])
    return "", _object(value)


def _object(value: Any) -> dict[str, Any] | None:
    with suppress(ValueError):
        value = literals.decode(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else None


def _python_calls(text: str, names: Collection[str]) -> Iterator[TextCall]:
    """As Llama, Gemma and LFM write them: `name(key="value")`."""
    openings = re.finditer(r"""(?<![\w.])([\w.]+)\((?=\s*(?:\w+\s*=|\{\s*["']))""", text)
    for opening in (each for each in openings if tool_name(each[1], names) in names):
        end, arguments = literals.closing(text, opening.end() - 1) or len(text), None
        with suppress(ValueError):
            match literals.expression(text[opening.start() : end]):
                case ast.Call(args=[], keywords=keywords):
                    arguments = mapping([(str(k.arg), literals.evaluate(k.value)) for k in keywords])
                case ast.Call(args=[only], keywords=[]):
                    arguments = _object(literals.evaluate(only))
        yield TextCall(opening[1], arguments, opening.start(), end)
        if end == len(text):
            return
