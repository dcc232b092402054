"""The tools that change a ministry's files. Each change is saved with the result that reports it."""

from contextlib import suppress

from pydantic import Field

from config.prompting import material
from pipeline.agents.context import AgentContext, AnyTool
from pipeline.agents.tools.protocol import Tool, ToolError, ToolResult
from pipeline.agents.tools.reading import refusals
from pipeline.research import trail
from pipeline.research.addresses import citations
from pipeline.rules.events import Checkpointed, GrantUsed, NeedsApproval
from pipeline.rules.paths import allows
from pipeline.workspace import toolbox
from pipeline.workspace.errors import WorkspaceError
from storage.records.base import Record
from storage.records.docket import Permission
from storage.records.edict import Subtask

STRAYS_NAMED = 10


class WriteFile(Record):
    path: str
    content: str


class EditFile(Record):
    path: str
    old: str = Field(description="Text that stands exactly once in the file")
    new: str


class RunCommand(Record):
    command: str
    network: bool = Field(default=False, description="Only if it cannot work offline: the emperor is asked")


class InstallPackages(Record):
    packages: list[str] = Field(min_length=1, description='Names on PyPI, or "toolbox"')


class EditingTools:
    def __init__(self, context: AgentContext, subtask: Subtask) -> None:
        self._context = context
        self._attempt = context.attempt
        self._subtask = subtask
        self._saved = context.tree
        self._unsaved: str | None = None

    def tools(self) -> list[AnyTool]:
        seconds = self._attempt.settings.limits.command_s
        return [
            Tool("write_file", "Create or replace a text file, and its folders.", WriteFile, self._write),
            Tool("edit_file", "Replace one passage of a text file.", EditFile, self._edit),
            Tool(
                "run",
                f"Run a shell command in the root of your copy, with no input, for at most {seconds:g} s. "
                "Each call is a new shell, and whatever it started ends with it.",
                RunCommand,
                self._command,
                repeatable=False,
            ),
            Tool(
                "install_packages",
                "Add Python packages to every sandbox, checks included; the emperor is asked first. "
                f'"toolbox" brings {", ".join(toolbox.CONTENTS)}. Use this, never pip.',
                InstallPackages,
                self._install,
            ),
        ]

    def objections(self) -> list[str]:
        return [f"Your latest changes are not saved. {self._unsaved}"] if self._unsaved else []

    @refusals()
    def _write(self, call: WriteFile) -> ToolResult:
        path = self._context.workspace.files.write(call.path, call.content)
        return self._save(f"Wrote {path}.", path)

    @refusals()
    def _edit(self, call: EditFile) -> ToolResult:
        path = self._context.workspace.files.edit(call.path, call.old, call.new)
        return self._save(f"Edited {path}.", path)

    @refusals()
    def _command(self, call: RunCommand) -> ToolResult | NeedsApproval:
        workspace = self._context.workspace
        # With no sandbox a command can reach the network anyway, so one question covers both.
        if workspace.needs_approval or call.network:
            need = Permission(need="command" if workspace.needs_approval else "network", subject=call.command)
            if not self._granted(need):
                return NeedsApproval(need)
            if need in self._attempt.step.granted:
                self._attempt.report(GrantUsed(need))
                self._attempt.step.granted.remove(need)
        done = workspace.run(call.command, network=call.network)
        outcome = "Cut off." if done.exit_code is None else f"Exit code {done.exit_code}."
        return self._save(f"{outcome}\n{material(done.output, 'output')}" if done.output else outcome)

    @refusals()
    def _install(self, call: InstallPackages) -> str | NeedsApproval:
        attempt = self._attempt
        wanted = sorted({toolbox.requirement(package) for package in call.packages})
        new = [each for each in wanted if each not in toolbox.approved(attempt.store)]
        further = [each for each in new if each != toolbox.TOOLBOX]
        needs = [Permission(need="package", subject=" ".join(further))] if further else []
        if toolbox.TOOLBOX in new:
            needs.insert(0, Permission(need="toolbox", subject=" ".join(toolbox.CONTENTS)))
        for need in needs:
            if not self._granted(need):
                return NeedsApproval(need)
        for each in wanted:
            toolbox.install(attempt.store, attempt.settings, each, attempt.stop)
        return f"Installed, for your next command and for the checks: {', '.join(wanted)}."

    def _granted(self, need: Permission) -> bool:
        """False if the emperor has yet to be asked. A denial is raised, for the model to read."""
        verdict = self._attempt.verdict(need)
        if verdict is False:
            raise ToolError("The emperor refused this. Manage without it, or use report_problem.")
        return bool(verdict)

    def _save(self, said: str, written: str | None = None) -> ToolResult:
        workspace, before = self._context.workspace, self._saved
        try:
            self._saved = now = workspace.snapshot()
        except WorkspaceError as error:
            self._unsaved = str(error)
            return ToolResult(f"{said}\nYour changes could not be saved. {error}", error=True)
        self._unsaved = None
        if written and not workspace.holds(written):
            said += (
                "\nWarning: it will not be kept: git ignores it, or it lies in a tool cache or a submodule."
            )
        if now == before:
            return ToolResult(said)
        if written or not before:
            touched = [written] if written else []
        else:
            touched = workspace.git("diff", "--name-only", "-z", "--diff-filter=d", before.commit).split("\0")
        strays = [path for path in touched if path and not allows(self._subtask.paths, path)]
        if strays:
            said += (
                f"\nWarning: outside your paths: {', '.join(strays[:STRAYS_NAMED])}. Work that leaves "
                "a change there is rejected, so undo it or use request_paths."
            )
        if unread := [url for path in touched for url in self._unfetched(path)]:
            said += (
                f"\nWarning: cited but never fetched: {' '.join(unread[:STRAYS_NAMED])} . The result would "
                "count as partial. Fetch each page or drop its link; a mere example goes in backticks."
            )
        return ToolResult(said, effects=lambda tx: self._attempt.report(Checkpointed(now), tx))

    def _unfetched(self, path: str) -> list[str]:
        """Told now, while it can be mended: the check on the merged work comes too late for that."""
        attempt, workspace, start = self._attempt, self._context.workspace, self._subtask.start
        text = before = ""
        with suppress(WorkspaceError):
            if path.lower().endswith(trail.WRITINGS):
                text = workspace.files.read_bytes(path).decode(errors="replace")
            if start and citations(text):
                before = workspace.git("cat-file", "blob", f"{start.commit}:{path}")
        return trail.unfetched(attempt.store, attempt.docket.key, text, before)
