"""The tool with which a ministry changes a project's dependencies."""

from pydantic import Field

from config.masking import mask
from config.prompting import material
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.editing import save
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolError, ToolResult
from pipeline.agents.tools.reading import refusals
from pipeline.engine.attempt import Unapproved
from pipeline.rules.events import NeedsApproval
from pipeline.steps.dependencies import REFUSED, Dependencies, has_setup
from pipeline.workspace.scratch_repo import Tree, open_scratch_repo
from pipeline.workspace.setups import run_package_manager
from storage.records.base import Record
from storage.records.work import Snapshot

UNCHANGED = "The dependency files ask for nothing but what the project's setup has installed."
INSTALLED = "Installed, for your next command and for the checks."
RENEWED = "Your copy was made afresh: servers have stopped, and files that git ignores are gone."


class UpdateDependencies(Record):
    command: str | None = Field(
        default=None,
        max_length=1000,
        pattern=r"^[^\x00]*$",
        description="Updates manifest and lock file: `npm install x`, `uv add x`, `go get x`, `cargo add x`. "
        "Omit it if you have edited the manifest and there is no lock file",
    )


@tool(
    "execute",
    "Change the project's dependencies: runs your command with the network in a fresh checkout, keeps what "
    "it changes, and runs the project's setup on that. The emperor is asked each time, so do it all at once.",
    when=lambda context: has_setup(context.attempt),
    repeatable=False,
)
@refusals()
def update_dependencies(context: AgentContext, call: UpdateDependencies) -> str | ToolResult | NeedsApproval:
    work, command = context.saved, (call.command or "").strip()
    assert work
    if context.unsaved:
        raise ToolError(f"Your latest changes are not saved. {context.unsaved}")
    with open_scratch_repo(context.attempt.scope) as repo:
        dependencies = Dependencies(context.attempt, repo)
        try:
            if command:
                work = _run_first(context, dependencies, work, command)
            said = _install(dependencies, work, repo.tree(work), allowed=bool(command))
        except Unapproved as error:
            return NeedsApproval(error.permission)
    context.reopen(work)
    return save(context, f"{said}\n{RENEWED}")


def _run_first(context: AgentContext, dependencies: Dependencies, work: Snapshot, command: str) -> Snapshot:
    """The work as the command leaves it. Its approval covers the setup that follows."""
    if not dependencies.ask(work, command):
        raise ToolError(REFUSED)
    done, work = run_package_manager(context.attempt.scope, work, command)
    if done.exit_code != 0:
        raise ToolError(f"It failed, and nothing was changed.\n{material(mask(done.output), 'output')}")
    return work


def _install(dependencies: Dependencies, work: Snapshot, tree: Tree, allowed: bool) -> str:
    if not dependencies.changed(tree):
        return UNCHANGED
    ruling = dependencies.ruling(tree)
    # A setup that failed may have tripped over any file, so it is offered again on the work as it is now.
    if ruling and ruling.allowed and not dependencies.install(ruling):
        return INSTALLED
    ruling = dependencies.record(work, allowed or dependencies.ask(work))
    if not ruling.allowed:
        raise ToolError(REFUSED)
    failure = dependencies.install(ruling)
    return f"The setup failed.\n{material(failure, 'setup')}" if failure else INSTALLED
