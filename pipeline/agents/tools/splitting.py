"""`split_messages`, by which taizi takes apart messages that came together and are not one request."""

from pydantic import BaseModel, Field

from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolError
from pipeline.rules.authority import ToolRight
from pipeline.rules.events import MessagesSplit
from storage.records.tasks import Triage


class SplitMessages(BaseModel):
    starts: list[int] = Field(description="The number of each message that begins a new request")


def _parts(context: AgentContext) -> int:
    task = context.attempt.step.task
    return len(task.message.parts) if isinstance(task, Triage) else 0


@tool(
    ToolRight("read", owner="taizi", grantable=False),
    "Have each separate request put to you in turn.",
    when=lambda context: _parts(context) > 1,
)
def split_messages(context: AgentContext, call: SplitMessages) -> MessagesSplit:
    starts, last = frozenset(call.starts) - {1}, _parts(context)
    if not starts or not all(1 < number <= last for number in starts):
        raise ToolError(f"Give numbers from 2 to {last}. If it is all one request, answer it as usual.")
    return MessagesSplit(starts)
