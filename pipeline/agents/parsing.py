"""Parses a model's tool arguments and forms, and words what is wrong with them so that it can try again."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from config.text import clean
from pipeline.agents.tools.protocol import AnswerTool, Phase
from pipeline.agents.tools.schema import schema_of
from storage.records.forms import Form, Prose

M = TypeVar("M", bound=BaseModel)

HOW_TO_ANSWER = "Give your answer by {ways}."
NO_ANSWER = "That was not an answer that the court can act on."
BAD_ARGUMENTS = "Nothing was done. Mend these arguments and call again:\n{problems}"
NOT_ACCEPTED = "Your answer was not accepted. Mend this, then give the whole answer again:\n{problems}"
PROBLEMS_SHOWN = 12
BARE_JSON = re.compile(r"(```\w*\s*)?\{.*\}(\s*```)?", re.DOTALL)


@dataclass(frozen=True)
class Flaw:
    """Why an answer or a call is not accepted, worded for the model."""

    text: str
    form: Form | None = None
    """The answer, if it was well typed and drew objections."""


def parse(model: type[M], arguments: dict[str, Any], notice: str) -> M | Flaw:
    try:
        return model.model_validate(_as_meant(arguments, schema_of(model)))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        return _flaw(notice, problems[:PROBLEMS_SHOWN])


def _as_meant(value: Any, schema: dict[str, Any]) -> Any:
    """Models send null for what they leave out, and a choice in the wrong case."""
    match value, schema:
        case dict(), {"properties": fields}:
            given = {name: _as_meant(each, fields.get(name, {})) for name, each in value.items()}
            return {name: each for name, each in given.items() if each is not None}
        case list(), {"items": item}:
            return [_as_meant(each, item) for each in value]
        case str(), {"enum": choices}:
            return next((choice for choice in choices if choice.lower() == value.lower()), value or None)
    return value


def from_call(phase: Phase, tool: AnswerTool, arguments: dict[str, Any]) -> Form | Flaw:
    form: Form | Flaw = parse(tool.form, arguments, NOT_ACCEPTED)
    return form if isinstance(form, Flaw) else _judged(phase, form)


def from_text(phase: Phase, text: str) -> Form | Flaw:
    """JSON in the text counts as a form. Where prose is an answer too, it must be all of the text."""
    text = text.strip()
    objects = [] if phase.prose and not BARE_JSON.fullmatch(text) else _objects(text)
    readings = [_reading(tool, found) for found in reversed(objects) for tool in phase.answers]
    if forms := [reading for reading in readings if not isinstance(reading, Flaw)]:
        return _judged(phase, max(forms, key=lambda form: len(form.model_fields_set)))
    if phase.prose and text:
        return _judged(phase, Prose(text=text))
    flaw = readings[0] if readings else None
    return Flaw(f"{flaw.text if isinstance(flaw, Flaw) else NO_ANSWER}\n{how_to_answer(phase)}")


def how_to_answer(phase: Phase) -> str:
    ways = [f"calling {tool.name}" for tool in phase.answers] + ["writing plain text"] * phase.prose
    return HOW_TO_ANSWER.format(ways=" or ".join(ways))


def _judged(phase: Phase, form: Form) -> Form | Flaw:
    objections = phase.objections(form)
    return replace(_flaw(NOT_ACCEPTED, objections), form=form) if objections else form


def _flaw(notice: str, problems: list[str]) -> Flaw:
    return Flaw(notice.format(problems="\n".join(f"- {problem}" for problem in problems)))


def _reading(tool: AnswerTool, found: dict[str, Any]) -> Form | Flaw:
    match found:
        case {"name": tool.name, "arguments": dict(fields)} | {"name": tool.name, "input": dict(fields)}:
            return parse(tool.form, fields, NOT_ACCEPTED)
    return parse(tool.form, found, NOT_ACCEPTED)


def _objects(text: str) -> list[dict[str, Any]]:
    """The outermost JSON objects in the text."""
    objects, end, decoder = [], 0, json.JSONDecoder(strict=False)
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(text, opening.start())
                objects.append(json.loads(clean(json.dumps(found, ensure_ascii=False))))
    return objects
