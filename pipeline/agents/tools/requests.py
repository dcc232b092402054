"""How a ministry speaks to the court while it works. The rules decide what comes of it."""

from pydantic import Field

from config.roles import Ministry
from pipeline.agents.context import AgentContext, AnyTool
from pipeline.agents.tools.checklist import Todo
from pipeline.agents.tools.protocol import Tool, ToolResult
from pipeline.rules import events
from storage.records.base import Record
from storage.records.forms import Id, Level
from storage.records.tasks import DirectChannel, WiderPaths


class ReportProblem(Record):
    level: Level
    text: str


class Message(Record):
    # Any name is taken, so that the rules can refuse and audit a wrong recipient as R10.
    ministry: str = Field(description="gongbu, hubu, libu, bingbu, xingbu or libu_hr")
    text: str


class DisputeCheck(Record):
    criterion: Id = Field(description="Its id")
    reason: str = Field(description="Why right work cannot pass it, and what it should be")


class RequestPaths(Record):
    paths: list[str] = Field(min_length=1, description="Globs, as narrow as will do")
    reason: str


class RequestChannel(Record):
    ministry: Ministry
    scope: str = Field(description="What you need to agree on")


class ProposeAction(Record):
    name: str


def tools(context: AgentContext) -> list[AnyTool]:
    def tell(event: events.Interim, said: str) -> ToolResult:
        return ToolResult(said, effects=lambda tx: context.attempt.report(event, tx))

    def report_problem(call: ReportProblem) -> ToolResult | events.Stuck:
        if call.level == "P0":
            return events.Stuck(call.text)
        return tell(events.ProblemNoted(call.level, call.text), "Noted for the report. Carry on.")

    everyday: list[AnyTool] = [
        Tool(
            "todo",
            "Replace your checklist. At most one item may be in progress. Send it along with other calls.",
            Todo,
            lambda call: tell(events.TodoSet(call.items), "The checklist is saved."),
        ),
        Tool(
            "report_problem",
            "Tell shangshu. P0: you cannot go on, or the plan cannot work; you wait for its order. "
            "P1: serious, but you can work round it. P2: minor. All reach the emperor's report.",
            ReportProblem,
            report_problem,
        ),
        Tool(
            "send_note",
            "Send a note over an open direct channel. Any reply comes with a later tool result.",
            Message,
            lambda call: tell(events.NoteSent(call.ministry, call.text), "Sent, with a copy to shangshu."),
        ),
    ]
    propose_action = Tool(
        "propose_action",
        "Propose one of the project's actions. It runs after the report, and only if the emperor agrees.",
        ProposeAction,
        lambda call: tell(events.ActionProposed(call.name), "Proposed. It has not run."),
    )
    return [*everyday, *_requests(), propose_action]


def _requests() -> list[AnyTool]:
    """Each ends the step, and the court's reply opens the next."""
    return [
        Tool(
            "request_help",
            "Have shangshu give another ministry a job that needs its skill, and wait for its result. "
            "It is slow, so do yourself what you can.",
            Message,
            lambda call: events.HelpWanted(call.ministry, call.text),
        ),
        Tool(
            "dispute_check",
            "Object that a check is itself wrong, and wait for zhongshu to rewrite it. Twice at most.",
            DisputeCheck,
            lambda call: events.Disputed(call.criterion, call.reason),
        ),
        Tool(
            "request_paths",
            "Ask shangshu for leave to change more files, and wait for the answer.",
            RequestPaths,
            lambda call: events.LeaveAsked(WiderPaths(paths=call.paths, reason=call.reason)),
        ),
        Tool(
            "request_channel",
            "Ask shangshu for leave to exchange notes with a ministry that is working alongside you.",
            RequestChannel,
            lambda call: events.LeaveAsked(DirectChannel(ministry=call.ministry, scope=call.scope)),
        ),
    ]
