"""The tool with which a ministry has code examine its work, exactly as a submission would."""

from config.prompting import material
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolError
from pipeline.agents.tools.reading import refusals
from pipeline.engine.attempt import Unapproved
from pipeline.rules.events import NeedsApproval
from pipeline.rules.gates import faults_in
from pipeline.steps.verify import verify
from storage.records.base import Record


class RunGates(Record):
    pass


@tool(
    "execute",
    "Run all that a submission must pass, on a fresh checkout of your files: your checks, the project's "
    "tests and the scanners. Files that pass here are not run again when you submit them.",
)
@refusals()
def run_gates(context: AgentContext, call: RunGates) -> str | NeedsApproval:
    if context.subtask.helps:
        return "Your files meet the gates as part of the subtask that asked for your help."
    if context.unsaved:
        raise ToolError(f"Your latest changes are not saved. {context.unsaved}")
    # A submission takes the last checkpoint, whatever a server has written since.
    as_now = context.subtask.model_copy(update={"work": context.saved, "inspection": None})
    try:
        found = verify(context.attempt, as_now).verification
    except Unapproved as error:
        return NeedsApproval(error.permission)
    doubts = "\n".join(f"{each.rule} in {each.path}: {each.reason}" for each in found.scan.possible)
    faults = "\n".join(faults_in(found))
    parts = [
        f"This would be sent back:\n{material(faults, 'gates')}" if faults else "Every gate passes.",
        f"xingbu will be shown these suspicions:\n{material(doubts, 'scanners')}" if doubts else "",
        "" if found.changed else "You have changed no file.",
    ]
    return "\n".join(filter(None, parts))
