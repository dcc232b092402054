"""The `run` of those who plan and review. It works in a second clone, of which no snapshot is ever taken."""

from contextlib import suppress

from config.prompting import material
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.reading import refusals
from pipeline.rules.authority import ToolRight
from pipeline.sandbox.protocol import SandboxError
from pipeline.sandbox.registry import choose
from pipeline.workspace.shell import CommandResult
from storage.records.base import Record
from storage.records.edict import Edict


class TryCommand(Record):
    command: str


def describe(done: CommandResult) -> str:
    """A command's result, as a model reads it."""
    ended = "Cut off." if done.exit_code is None else f"Exit code {done.exit_code}."
    parts = [
        "Started." if done.running else ended,
        done.output and material(done.output, "output"),
        done.background and material(done.background, "background"),
    ]
    return "\n".join(filter(None, parts))


def _is_offered(context: AgentContext) -> bool:
    with suppress(SandboxError):
        mode = context.attempt.settings.sandbox.mode
        return isinstance(context.attempt.docket, Edict) and choose(mode).confines
    return False


@tool(
    ToolRight("try", grantable=False),
    "Run a shell command, offline, in a throw-away copy of the files. read_file does not see its changes.",
    when=_is_offered,
)
@refusals()
def run(context: AgentContext, call: TryCommand) -> str:
    settings = context.attempt.settings
    # A command that hangs must leave the agent time to answer.
    seconds = min(settings.limits.command_s, settings.timeout_of(context.agent) / 2)
    return describe(context.throwaway.run(call.command, timeout=seconds))
