"""The tools that write files, run commands and install packages. A change is saved with its tool result."""

from contextlib import suppress

from pydantic import Field

from config.decoding import decode
from config.text import clean
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolError, ToolResult
from pipeline.agents.tools.reading import refusals
from pipeline.agents.tools.trial import describe
from pipeline.research import trail
from pipeline.research.addresses import citations
from pipeline.rules.events import Checkpointed, GrantUsed, Interim, NeedsApproval, WritesLost
from pipeline.rules.paths import allows
from pipeline.workspace import WorkspaceError, toolbox
from storage.records.base import Record
from storage.records.docket import Permission
from storage.records.work import Snapshot
from storage.store import Tx

STRAYS_NAMED = 10
MOST_LOST = 50


class WriteFile(Record):
    path: str
    content: str


class Edit(Record):
    old: str
    new: str


class EditFile(Record):
    path: str
    old: str | None = Field(default=None, description="Text that stands once in the file; no line numbers")
    new: str | None = None
    edits: list[Edit] = Field(default=[], description="Instead, several: made in order, all or none")


class RunCommand(Record):
    command: str
    network: bool = Field(default=False, description="Only if it cannot work offline: the emperor is asked")
    timeout_s: float | None = Field(default=None, gt=0)
    background: bool = False


class InstallPackages(Record):
    packages: list[str] = Field(min_length=1, description='Names on PyPI, or "toolbox"')


@tool("execute", "Create or replace a text file, and its folders.")
@refusals()
def write_file(context: AgentContext, call: WriteFile) -> ToolResult:
    path = context.workspace.files.write(call.path, call.content)
    return save(context, f"Wrote {path}.", path)


@tool("execute", "Replace passages of a text file.")
@refusals()
def edit_file(context: AgentContext, call: EditFile) -> ToolResult:
    files = context.workspace.files
    if call.edits and not (call.old or call.new):
        path = files.edit_all(call.path, [(edit.old, edit.new) for edit in call.edits])
    elif not call.edits and call.old is not None and call.new is not None:
        path = files.edit(call.path, call.old, call.new)
    else:
        raise ToolError("Nothing was changed. Give either `old` and `new`, or `edits`.")
    return save(context, f"Edited {path}.", path)


@tool(
    "execute",
    lambda context: (
        "Run a shell command in the root of your copy, with no input, for at most "
        f"{context.attempt.settings.command_limit_s(context.attempt.queued.project):g} s. "
        "Each call is a new shell. A server (`background` or &) stays up for your offline commands until you "
        "submit or wait for an answer; its output comes with theirs."
    ),
    repeatable=False,
)
@refusals()
def run(context: AgentContext, call: RunCommand) -> ToolResult | NeedsApproval:
    workspace = context.workspace
    if call.background and call.network:
        raise ToolError("A command with the network cannot stay in the background. Drop one of the two.")
    # With no sandbox a command can reach the network anyway, so one question covers both.
    if workspace.needs_approval or call.network:
        need = Permission(need="command" if workspace.needs_approval else "network", subject=call.command)
        if not _granted(context, need):
            return NeedsApproval(need)
        if need in context.attempt.step.granted:
            context.attempt.report(GrantUsed(need))
            context.attempt.step.granted.remove(need)
    most = context.attempt.settings.command_limit_s(context.attempt.queued.project)
    seconds = min(call.timeout_s or most, most)
    # Leave to use the network is for one command, so that one gets a sandbox that ends with it.
    if call.network:
        done = workspace.run(call.command, network=True, timeout=seconds)
    else:
        done = workspace.run_in_session(call.command, timeout=seconds, background=call.background)
    return save(context, describe(done))


@tool(
    "execute",
    "Add Python packages to every sandbox, checks included; the emperor is asked first. "
    f'"toolbox" brings {", ".join(toolbox.CONTENTS)}. Use this, never pip.',
)
@refusals()
def install_packages(context: AgentContext, call: InstallPackages) -> str | NeedsApproval:
    attempt = context.attempt
    wanted = sorted({toolbox.requirement(package) for package in call.packages})
    new = [each for each in wanted if each not in toolbox.approved(attempt.store)]
    further = [each for each in new if each != toolbox.TOOLBOX]
    needs = [Permission(need="package", subject=" ".join(further))] if further else []
    if toolbox.TOOLBOX in new:
        needs.insert(0, Permission(need="toolbox", subject=" ".join(toolbox.CONTENTS)))
    for need in needs:
        if not _granted(context, need):
            return NeedsApproval(need)
    for each in wanted:
        toolbox.install(attempt.store, attempt.settings, each, attempt.stop)
    advice = f" {toolbox.CHINESE_IN_PDF}" if toolbox.TOOLBOX in wanted else ""
    return f"Installed, for your next command and for the checks: {', '.join(wanted)}.{advice}"


def _granted(context: AgentContext, need: Permission) -> bool:
    """False if the emperor has yet to be asked. A denial is raised, for the model to read."""
    verdict = context.attempt.verdict(need)
    if verdict is False:
        raise ToolError("The emperor refused this. Manage without it, or use report_problem.")
    return bool(verdict)


def save(context: AgentContext, said: str, written: str | None = None) -> ToolResult:
    """Checkpoint the workspace, and add to what is `said` any warning about the files that changed."""
    workspace, before = context.workspace, context.saved
    context.written |= {written} if written else set()
    try:
        now = workspace.snapshot()
        lost = _lost(context)
    except WorkspaceError as error:
        context.unsaved = str(error)
        return ToolResult(f"{said}\nYour changes could not be saved. {error}", error=True)
    events: list[Interim] = [Checkpointed(now)] if now != before else []
    events += [WritesLost(lost)] if lost != context.lost else []
    if unkept := [path for path in lost if path == written or path not in context.lost]:
        said += (
            f"\nWarning: {', '.join(unkept[:STRAYS_NAMED])} will not be kept: git ignores it, or it lies in "
            "a tool cache or a submodule. The emperor is told, unless you delete it."
        )
    said += _warnings(context, before, written) if now != before else ""
    context.saved, context.lost, context.unsaved = now, lost, None

    def report(tx: Tx) -> str | None:
        refused = [context.attempt.report(event, tx) for event in events]
        return next(filter(None, refused), None)

    return ToolResult(said, effects=report)


def _lost(context: AgentContext) -> list[str]:
    """What an earlier attempt lost was never in this clone, so its absence is no sign of deletion."""
    workspace = context.workspace
    here = workspace.lost(context.written)
    context.written |= here
    known = set(map(clean, context.written))
    earlier = {path for path in context.lost if path not in known and not workspace.holds(path)}
    return sorted({*earlier, *map(clean, here)})[:MOST_LOST]


def _warnings(context: AgentContext, before: Snapshot | None, written: str | None) -> str:
    workspace, said = context.workspace, ""
    if written or not before:
        touched = [written] if written else []
    else:
        touched = workspace.git("diff", "--name-only", "-z", "--diff-filter=d", before.commit).split("\0")
    strays = [path for path in touched if path and not allows(context.subtask.paths, path)]
    if strays:
        said += (
            f"\nWarning: outside your paths: {', '.join(strays[:STRAYS_NAMED])}. Work that leaves "
            "a change there is rejected, so undo it or use request_paths."
        )
    if unread := [url for path in touched for url in _unfetched(context, path)]:
        said += (
            f"\nWarning: cited but never fetched: {' '.join(unread[:STRAYS_NAMED])} . The result would "
            "count as partial. Fetch each page or drop its link; a mere example goes in backticks."
        )
    return said


def _unfetched(context: AgentContext, path: str) -> list[str]:
    """The pages that the file newly cites but nobody fetched. The check after the merge would be too late."""
    attempt, workspace, start = context.attempt, context.workspace, context.subtask.start
    text = before = ""
    with suppress(WorkspaceError):
        if path.lower().endswith(trail.WRITINGS):
            text = decode(workspace.files.read_bytes(path)).text
        if start and citations(text):
            before = workspace.git("cat-file", "blob", f"{start.commit}:{path}")
    if not (text and trail.is_research(attempt.store, attempt.edict, path, text)):
        return []
    return trail.unfetched(attempt.store, attempt.docket.key, text, before)
