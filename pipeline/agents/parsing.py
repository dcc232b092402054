"""Parses a model's tool arguments and forms, and words what is wrong with them so that it can try again."""

import re
from dataclasses import dataclass, replace
from secrets import token_hex
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from pipeline.agents import literals, text_calls, thoughts
from pipeline.agents.text_calls import TextCall
from pipeline.agents.tools.protocol import AnswerTool, Phase
from pipeline.agents.tools.schema import schema_of
from pipeline.model.protocol import Opaque, Reply, TextPart, ToolCall
from storage.records.forms import Form, Prose

M = TypeVar("M", bound=BaseModel)

HOW_TO_ANSWER = "Give your answer by {ways}."
NO_ANSWER = "That was not an answer that the court can act on."
BAD_ARGUMENTS = "Nothing was done. Mend these arguments and call again:\n{problems}"
NOT_ACCEPTED = "Your answer was not accepted. Mend this, then give the whole answer again:\n{problems}"
UNCLEAR = "It is not clear which answer you meant, so none was taken. Give one, with no other text."
CALL_AS_TEXT = "You wrote a tool call as text, and it could not be used. Make it as a real tool call."
PROBLEMS_SHOWN = 12

VERDICT = re.compile(r"""\bapproved?\\*["']\s*:""", re.IGNORECASE)
APPROVAL = re.compile(r"approve\W+true|\bI (now )?approve\b|我批准|予以批准", re.IGNORECASE)
REFUSAL = re.compile(
    r"veto|reject|refus|disapprov|approve\W+(false|no)|(\bnot|n't|cannot|never)( \w+){0,2} (approv|pass)"
    r"|封驳|驳回|否决|拒绝|不(能|予|可)?(通过|同意|批准)",
    re.IGNORECASE,
)
ONLY_CITED = re.compile(
    r"(\b(if|unless|would|example|format|not|cannot|never)\b|n't|如果|例如|不能)[^\n.。]{0,200}\s*\Z",
    re.IGNORECASE,
)
TAKEN_BACK = re.compile(r"\A[ ,]*[a-z]|(?i:\b(no|wait|actually|however|but)\b)|但|不对|等等")


@dataclass(frozen=True)
class Flaw:
    """Why an answer or a call is not accepted, worded for the model."""

    text: str
    form: Form | None = None
    """The answer, if it was well typed and drew objections."""


def parse(model: type[M], arguments: dict[str, Any], notice: str) -> M | Flaw:
    try:
        return model.model_validate(literals.as_meant(arguments, schema_of(model)))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        return _flaw(notice, problems[:PROBLEMS_SHOWN])


def from_call(phase: Phase, tool: AnswerTool, arguments: dict[str, Any]) -> Form | Flaw:
    form = _form(tool, arguments)
    return form if isinstance(form, Flaw) else _judged(phase, form)


def with_calls_read(phase: Phase, reply: Reply) -> Reply:
    """The reply as a server that understood its model would have sent it: with its tool calls as calls.

    An answer in the text is left to `from_text`. Beside other calls it is dropped, with all that follows
    them, since the model wrote it before it had their results.
    """
    names = [tool.name for tool in phase.tools]
    if any(isinstance(part, ToolCall) for part in reply.parts):
        parts = [
            replace(part, name=text_calls.tool_name(part.name, names)) if isinstance(part, ToolCall) else part
            for part in reply.parts
        ]
        return replace(reply, parts=parts)
    text = thoughts.spoken(reply.text)
    found = text_calls.find(text, names)
    working = [tool.name for tool in phase.own_tools if not isinstance(tool, AnswerTool)]
    calls = [call for call in found if call.name in working]
    if not calls or reply.stop not in ("finished", "called") or not _are_meant(text, found, names):
        return reply
    parts = [part for part in reply.parts if isinstance(part, Opaque)]
    if before := text_calls.around(text, found)[0].strip("[ \n"):
        parts.append(TextPart(before))
    # Nine letters and digits is the one shape of id that every server takes.
    parts += [ToolCall(f"c{token_hex(4)}", c.name, c.arguments or {}, c.arguments is None) for c in calls]
    return replace(reply, parts=parts, stop="called")


def from_text(phase: Phase, text: str) -> Form | Flaw:
    """A call or an object in the text counts as a form, if it is clear that the model meant it as its answer.

    Where prose is an answer too, the form must be all of the text, or be marked as a call.
    """
    text, names = thoughts.spoken(text), [tool.name for tool in phase.tools]
    found = text_calls.find(text, names)
    taken = found if not phase.prose or _are_meant(text, found, names) else []
    readings = [reading for call in taken if (reading := _reading(phase, call))]
    if forms := [reading for reading in readings if not isinstance(reading, Flaw)]:
        if any(form != forms[0] for form in forms) or _is_in_doubt(forms[0], text, found):
            return Flaw(f"{UNCLEAR}\n{how_to_answer(phase)}")
        return _judged(phase, forms[0])
    is_call = text_calls.has_markup(text, names) or any(call.name in names for call in found)
    if phase.prose and text and not is_call and not _is_broken_call(text, names):
        return _judged(phase, Prose(text=text))
    flaw = readings[-1] if readings else None
    why = flaw.text if isinstance(flaw, Flaw) else CALL_AS_TEXT if is_call else NO_ANSWER
    return Flaw(f"{why}\n{how_to_answer(phase)}")


def how_to_answer(phase: Phase) -> str:
    ways = [f"calling {tool.name}" for tool in phase.answers] + ["writing plain text"] * phase.prose
    return HOW_TO_ANSWER.format(ways=" or ".join(ways))


def _judged(phase: Phase, form: Form) -> Form | Flaw:
    objections = phase.objections(form)
    return replace(_flaw(NOT_ACCEPTED, objections), form=form) if objections else form


def _flaw(notice: str, problems: list[str]) -> Flaw:
    return Flaw(notice.format(problems="\n".join(f"- {problem}" for problem in problems)))


def _form(tool: AnswerTool, arguments: dict[str, Any]) -> Form | Flaw:
    """A form's texts go to the chat, so one that opens with a thought loses it."""
    said = {
        name: thoughts.spoken(each) or each if isinstance(each, str) and thoughts.MARK.match(each) else each
        for name, each in arguments.items()
    }
    return parse(tool.form, said, NOT_ACCEPTED)


def _reading(phase: Phase, call: TextCall) -> Form | Flaw | None:
    """The form that the call names, or else the one that it fills best. None if it is no answer."""
    if call.arguments is None:
        return None
    readings = [_form(tool, call.arguments) for tool in phase.answers if call.name in ("", tool.name)]
    forms = [reading for reading in readings if not isinstance(reading, Flaw)]
    return max(forms, key=lambda form: len(form.model_fields_set)) if forms else next(iter(readings), None)


def _are_meant(text: str, calls: list[TextCall], names: list[str]) -> bool:
    """As against an example or a quotation, which has prose around it and no marks of a call."""
    return text_calls.has_markup(text, names) or not re.search(r"\w", "".join(text_calls.around(text, calls)))


def _is_broken_call(text: str, names: list[str]) -> bool:
    named = re.findall(r"""["'](?:name|tool)["']\s*:\s*["']([\w.]+)|^\W*(?:call:)?(\w+)\W*[{(]""", text)
    return any(name in names for pair in named for name in pair)


def _is_in_doubt(form: Form, text: str, found: list[TextCall]) -> bool:
    """Whether a verdict has another beside it, or the prose only cites it or takes it back."""
    if "approve" not in type(form).model_fields:
        return False
    verdicts = [call for call in found if call.arguments is None or VERDICT.search(str(call.arguments))]
    if any(call.arguments != verdicts[0].arguments for call in verdicts):
        return True
    prose = text_calls.around(text, verdicts)
    opposite = REFUSAL if form.model_dump()["approve"] else APPROVAL
    if ONLY_CITED.search(prose[0][-400:]) or any(map(opposite.search, prose)):
        return True
    return opposite is REFUSAL and bool(TAKEN_BACK.search(prose[-1]))
