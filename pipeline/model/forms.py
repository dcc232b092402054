"""Reads a model's answer, and words what is wrong with it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from pipeline.model import notices
from pipeline.model.content import storable
from pipeline.model.tools import AnswerTool, Phase
from storage.records.forms import Form, Prose

M = TypeVar("M", bound=BaseModel)

PROBLEMS_SHOWN = 12
BARE_JSON = re.compile(r"(```\w*\s*)?\{.*\}(\s*```)?", re.DOTALL)


@dataclass(frozen=True)
class Flaw:
    """Why an answer or a call is not accepted, worded for the model."""

    text: str
    form: Form | None = None
    """The answer, if it was well typed and drew objections."""


def parse(model: type[M], arguments: dict[str, Any], notice: str) -> M | Flaw:
    # Models send null for a field that they mean to leave out.
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        return _flaw(notice, problems[:PROBLEMS_SHOWN])


def from_call(phase: Phase, tool: AnswerTool, arguments: dict[str, Any]) -> Form | Flaw:
    form: Form | Flaw = parse(tool.form, arguments, notices.NOT_ACCEPTED)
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
    return Flaw(f"{flaw.text if isinstance(flaw, Flaw) else notices.NO_ANSWER}\n{how_to_answer(phase)}")


def how_to_answer(phase: Phase) -> str:
    ways = [f"calling {tool.name}" for tool in phase.answers] + ["writing plain text"] * phase.prose
    return notices.HOW_TO_ANSWER.format(ways=" or ".join(ways))


def _judged(phase: Phase, form: Form) -> Form | Flaw:
    objections = phase.objections(form)
    return replace(_flaw(notices.NOT_ACCEPTED, objections), form=form) if objections else form


def _flaw(notice: str, problems: list[str]) -> Flaw:
    return Flaw(notice.format(problems="\n".join(f"- {problem}" for problem in problems)))


def _reading(tool: AnswerTool, found: dict[str, Any]) -> Form | Flaw:
    match found:
        case {"name": tool.name, "arguments": dict(fields)} | {"name": tool.name, "input": dict(fields)}:
            return parse(tool.form, fields, notices.NOT_ACCEPTED)
    return parse(tool.form, found, notices.NOT_ACCEPTED)


def _objects(text: str) -> list[dict[str, Any]]:
    """The outermost JSON objects in the text."""
    objects, end, decoder = [], 0, json.JSONDecoder(strict=False)
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(text, opening.start())
                objects.append(json.loads(storable(json.dumps(found, ensure_ascii=False))))
    return objects
