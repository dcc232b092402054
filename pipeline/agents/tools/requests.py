"""The tools with which a working ministry tells the court something, or asks it for something.

The rules decide what comes of each. A request ends the step, and the court's reply opens the next.
"""

from pydantic import Field

from config.roles import Ministry
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolResult
from pipeline.rules import events
from pipeline.rules.authority import ToolRight
from storage.records.base import Record
from storage.records.forms import Id, Level
from storage.records.tasks import DirectChannel, TestChanges, WiderPaths


class ReportProblem(Record):
    level: Level
    text: str


class MessageArguments(Record):
    # Any name is taken, so that the rules can refuse and audit a wrong recipient as R10.
    ministry: str = Field(description="gongbu, hubu, libu, bingbu, xingbu or libu_hr")
    text: str


class DisputeCheck(Record):
    criterion: Id = Field(description="Its id")
    reason: str = Field(description="Why right work cannot pass it, and what it should be")


class RequestPaths(Record):
    paths: list[str] = Field(min_length=1, description="Globs, as narrow as will do")
    reason: str


class RequestTestChanges(Record):
    paths: list[str] = Field(min_length=1, description="Existing tests, or the files that run them")
    reason: str = Field(description="What in the order makes them wrong as they are")


class RequestChannel(Record):
    ministry: Ministry
    scope: str = Field(description="What you need to agree on")


class ProposeAction(Record):
    name: str


@tool(
    "execute",
    "Tell shangshu. P0: you cannot go on, or the plan cannot work; you wait for its order. "
    "P1: serious, but you can work round it. P2: minor. All reach the emperor's report.",
)
def report_problem(context: AgentContext, call: ReportProblem) -> ToolResult | events.Stuck:
    if call.level == "P0":
        return events.Stuck(call.text)
    return context.reporting(events.ProblemNoted(call.level, call.text), "Noted for the report. Carry on.")


@tool("execute", "Send a note over an open direct channel. Any reply comes with a later tool result.")
def send_note(context: AgentContext, call: MessageArguments) -> ToolResult:
    return context.reporting(events.NoteSent(call.ministry, call.text), "Sent, with a copy to shangshu.")


@tool(
    "execute",
    "Have shangshu give another ministry a job that needs its skill, and wait for its result. "
    "It is slow, so do yourself what you can.",
)
def request_help(context: AgentContext, call: MessageArguments) -> events.Request:
    return events.HelpWanted(call.ministry, call.text)


@tool("execute", "Object that a check is itself wrong, and wait for zhongshu to rewrite it. Twice at most.")
def dispute_check(context: AgentContext, call: DisputeCheck) -> events.Request:
    return events.Disputed(call.criterion, call.reason)


@tool("execute", "Ask shangshu for leave to change more files, and wait for the answer.")
def request_paths(context: AgentContext, call: RequestPaths) -> events.Request:
    return events.LeaveAsked(WiderPaths(paths=call.paths, reason=call.reason))


@tool("execute", "Ask menxia for leave to alter or remove existing tests, and wait for the answer.")
def request_test_changes(context: AgentContext, call: RequestTestChanges) -> events.Request:
    return events.LeaveAsked(TestChanges(paths=call.paths, reason=call.reason))


@tool("execute", "Ask shangshu for leave to exchange notes with a ministry that is working alongside you.")
def request_channel(context: AgentContext, call: RequestChannel) -> events.Request:
    return events.LeaveAsked(DirectChannel(ministry=call.ministry, scope=call.scope))


@tool(
    ToolRight("execute", owner="bingbu"),
    "Propose one of the project's actions. It runs after the report, and only if the emperor agrees.",
)
def propose_action(context: AgentContext, call: ProposeAction) -> ToolResult:
    return context.reporting(events.ActionProposed(call.name), "Proposed. It has not run.")
