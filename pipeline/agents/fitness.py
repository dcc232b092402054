"""Whether a model can serve as an agent: a short tool loop for `sansheng doctor`, which needs no store."""

import time
from secrets import randbelow
from threading import Event

from config.roles import AgentId
from config.settings import Settings
from pipeline.agents import capacity, parsing
from pipeline.agents.tools.function import FunctionTool
from pipeline.agents.tools.protocol import AnswerTool, Phase, ToolError
from pipeline.model import client
from pipeline.model.endpoint import endpoint_of
from pipeline.model.protocol import (
    Message,
    ModelError,
    ModelRequest,
    Part,
    Reply,
    TextPart,
    ToolCall,
    ToolOutput,
    ToolSpec,
)
from pipeline.rules.authority import ToolRight
from storage.records.base import Record
from storage.records.forms import Form, WorkForm

CALLS = 4
BRIEFING_TOKENS = 9_000
"""A briefing with its tools and a few results. It is just past 8,192, a common window that is too small."""
SYSTEM = "You work by calling tools, one at a time."
TASK = "Read the file code.txt with read_file. Then call submit_work, with the number in it as the summary."
WRONG = "That is not the number in code.txt. Read the file first."


class FileName(Record):
    path: str


def tool_loop(settings: Settings, agent: AgentId) -> bool | ModelError:
    """Whether the model calls a tool and hands in what it returned. It is read as leniently as an agent."""
    number = str(10_000 + randbelow(90_000))
    read = FunctionTool("read_file", "Read a file.", FileName, lambda _: number, ToolRight("read"))
    phase = Phase(
        "probe",
        SYSTEM,
        [read, AnswerTool("submit_work", "Hand in the result.", WorkForm)],
        lambda: TASK,
        objections=lambda form: [] if number in form.model_dump_json() else [WRONG],
    )
    tools = [ToolSpec(tool.name, tool.description, tool.schema) for tool in phase.tools]
    messages = [Message("user", [TextPart(TASK)])]
    for _ in range(CALLS):
        reply = _send(settings, ModelRequest(agent, phase.name, list(messages), SYSTEM, tools))
        if isinstance(reply, ModelError):
            return reply
        reply = parsing.with_calls_read(phase, reply)
        if (response := _respond(phase, reply)) is None:
            return True
        messages += [Message("assistant", reply.parts)] if reply.parts else []
        messages.append(Message("user", response))
    return False


def window_fault(settings: Settings, agent: AgentId) -> ModelError | None:
    """For the owner's own server: whether a briefing fits. A hosted model's window is known."""
    endpoint = endpoint_of(settings, agent)
    if not endpoint.self_hosted:
        return None
    return capacity.try_window(endpoint, agent, BRIEFING_TOKENS, lambda request: _send(settings, request))


def _send(settings: Settings, request: ModelRequest) -> Reply | ModelError:
    deadline = time.monotonic() + min(client.PING_S, settings.timeout_of(request.agent))
    return client.send(settings, request, deadline, Event())[0]


def _respond(phase: Phase, reply: Reply) -> list[Part] | None:
    """What to tell the model next. None if it has answered rightly."""
    calls = [part for part in reply.parts if isinstance(part, ToolCall)]
    if not calls:
        answer = parsing.from_text(phase, reply.text)
        return [TextPart(answer.text)] if isinstance(answer, parsing.Flaw) else None
    outputs: list[Part] = []
    for call in calls:
        match result := _result(phase, call):
            case str(text) | parsing.Flaw(text):
                outputs.append(ToolOutput(call.id, [TextPart(text)], isinstance(result, parsing.Flaw)))
            case _:
                return None
    return outputs


def _result(phase: Phase, call: ToolCall) -> str | Form | parsing.Flaw:
    tool = phase.tool(call.name)
    if isinstance(tool, AnswerTool):
        return parsing.from_call(phase, tool, call.arguments)
    try:
        return str(tool.call(call.arguments)) if tool else parsing.Flaw(TASK)
    except ToolError as error:
        return parsing.Flaw(str(error))
