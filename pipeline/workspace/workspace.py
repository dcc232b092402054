"""A private clone in a sandbox: the one way in which agents and code steps touch the work."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pipeline.projects.sources import without_credentials
from pipeline.sandbox.process import Bounds, execute
from pipeline.sandbox.protocol import View
from pipeline.sandbox.registry import choose
from pipeline.workspace import WorkspaceError, toolbox
from pipeline.workspace.clone import Clone
from pipeline.workspace.files import Files
from pipeline.workspace.folders import command_slot, private_folder, sandbox_dir
from pipeline.workspace.history import History
from pipeline.workspace.scope import Scope
from pipeline.workspace.setups import apply_setup
from pipeline.workspace.shell import CommandResult, Shell
from pipeline.workspace.spares import Spares
from storage.records.work import Snapshot

MAX_COMMAND_BYTES = 100_000
WHOLE_OUTPUT_CHARS = 8_000_000


class Workspace:
    """Every method may raise `WorkspaceError`, and raises `Aborted` once `scope.stop` is set."""

    def __init__(self, scope: Scope, folder: Path, start: Snapshot | None) -> None:
        self._scope = scope
        read_only, limits = scope.project.read_only if scope.project else None, scope.settings.limits
        self._directory = sandbox_dir(scope.settings, folder, scope.stop, read_only)
        self.project_env = self._directory.project_env = scope.project.env if scope.project else {}
        self._source = (scope.mirror(start.base), start.base) if start and start.base else None
        self._spares = None
        if self._source and self._directory.sandbox.ends_every_process:
            self._spares = Spares(scope.settings, self._source[0], self._directory.work)
        self._clone = Clone(self._directory, self._source, limits.file_mb, self._spares)
        self._history = History(scope, self._clone, start)
        self._shell = Shell(self._directory, limits)
        self.files = Files(self._directory, limits)
        self.root, self.scratch = self._directory.work, self._directory.tmp

    @property
    def needs_approval(self) -> bool:
        """There is no sandbox, so get the emperor's approval before you `run` anything a model wrote."""
        return self._directory.sandbox.needs_approval

    def run(
        self,
        command: str,
        *,
        network: bool = False,
        timeout: float | None = None,
        env: Mapping[str, str] = {},
        whole: bool = False,
    ) -> CommandResult:
        """Run a shell command in the clone's root, for at most `timeout` or else `limits.command_s`.

        Whatever it started ends with it. With `whole`, the output is for code to read, and is kept up to
        `WHOLE_OUTPUT_CHARS`.
        """
        settings, directory = self._scope.settings, self._directory
        view = self._view_for(command, network, env)
        chars = WHOLE_OUTPUT_CHARS if whole else settings.limits.output_chars
        bounds = Bounds(timeout or settings.limits.command_s, 4 * chars, settings.limits)
        with command_slot(settings, directory.stop):
            done = execute(directory.sandbox, view, [directory.shell, "-c", command], bounds, directory.stop)
        notes = [*(self.problems if done.exit_code != 0 else []), *([done.cut_off] if done.cut_off else [])]
        output = done.output.text(chars) + "".join(f"\n[{note}]" for note in notes)
        return CommandResult(done.exit_code, output, done.seconds)

    def run_in_session(
        self, command: str, *, timeout: float | None = None, background: bool = False
    ) -> CommandResult:
        """As `run`, offline. What it leaves running stays up for later such commands, until `close`."""
        settings, view = self._scope.settings, self._view_for(command, False, {})
        with command_slot(settings, self._scope.stop):
            done = self._shell.run(view, command, timeout or settings.limits.command_s, background)
        notes = self.problems if done.exit_code != 0 and not done.running else []
        return replace(done, output="".join(f"[{note}]\n" for note in notes) + done.output)

    def show(self, folders: Iterable[Path]) -> None:
        """Let commands read these folders of the host."""
        self._directory.readable += folders

    def close(self) -> None:
        self._shell.close()
        if self._spares:
            self._spares.give()

    def offline_view(self) -> View:
        """Make the clone ready for a program that the caller starts in the sandbox itself."""
        return self._view_for("", False, {})

    def _view_for(self, command: str, network: bool, env: Mapping[str, str]) -> View:
        """Make the clone ready for the command."""
        if "\0" in command or len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise WorkspaceError(
                f"A command may hold {MAX_COMMAND_BYTES} bytes, and no NUL. Write a script, and run that."
            )
        _ = self.problems  # Installs what is missing.
        self._directory.python.use(toolbox.layers(self._scope.store, self._scope.settings))
        self._clone.show_git()
        view = self._directory.view(network=network, readable=self._clone.objects)
        # The address of a package index or a proxy may hold a login, and a model wrote this command.
        shown = {name: without_credentials(value) for name, value in view.env.items()}
        return replace(view, env={**shown, **self.project_env, **env})

    @cached_property
    def problems(self) -> list[str]:
        """Why the project's setup or an approved package is missing here. Usually empty.

        The first use installs both if this host lacks them, which can take minutes. `run` does so too.
        """
        problems = []
        try:
            toolbox.catch_up(self._scope.store, self._scope.settings, self._scope.stop)
        except WorkspaceError as error:
            problems.append(str(error))
        try:
            self.set_up(retry=False)
        except WorkspaceError as error:
            problems.append(str(error))
        return problems

    def set_up(self, *, retry: bool) -> None:
        """Bring in the result of the project's setup. With `retry`, run it even if it has just failed."""
        scope = self._scope
        if scope.project and scope.project.setup and self._source:
            self._clone.leave_out(apply_setup(scope, self._directory, self._clone, self._source, retry))

    def git(self, *arguments: str) -> str:
        """The output of a git command that reads, such as `diff A B`. HEAD is the last snapshot.

        It uses a git directory that no model can touch, and never needs approval.
        """
        return self._clone.script('exec git "$@"', *arguments).decode(errors="replace")

    def holds(self, path: str) -> bool:
        """Whether the last snapshot has this file. It has none that is ignored, in a cache or a submodule."""
        return self._clone.holds(path)

    def lost(self, written: Iterable[str]) -> set[str]:
        """Those of these files that are here and not in the last snapshot, and any in a submodule."""
        return self._clone.lost(written)

    def untracked(self) -> list[str]:
        """The files that are here and not in the last snapshot, but for tool caches and the setup's own."""
        return self._clone.untracked()

    def read_scratch(self, name: str) -> bytes:
        """A file that a command left in $TMPDIR. Empty if there is none, or a link stands in its place."""
        with suppress(OSError):
            descriptor = os.open(self.scratch / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with os.fdopen(descriptor, "rb") as file:
                return file.read(4 * WHOLE_OUTPUT_CHARS) or b""
        return b""

    def add_pytest_plugin(self, module: Path) -> None:
        """Have each pytest that runs here load this file, whatever its flags and settings."""
        self._directory.python.add_pytest_plugin(module)

    def attach(self, name: str, data: bytes) -> str:
        """Add a file that stays in the work even if its name is ignored. Returns its path."""
        safe = "/".join("_git" if part.lower() == ".git" else part for part in name.split("/"))
        path = self.files.write_bytes(safe, data)
        self._clone.keep(path)
        return path

    def snapshot(self, message: str = "Checkpoint") -> Snapshot:
        """Store the files as they are now. With no change, it starts no process and returns the last one.

        Of the snapshots that one workspace makes, the last two stay whole, as do those that the edict's
        record names. Over a size limit it raises `WorkspaceError`; call it again once that is mended.
        """
        return self._history.save(message)

    def fetch(self, *others: Snapshot) -> None:
        """Make the commits of other snapshots of this edict known to `git`. Ancestors already are."""
        self._history.fetch(others)

    def merge(self, other: Snapshot, message: str = "Merge") -> list[str]:
        """Merge and commit, conflict markers and all. Returns the paths in conflict; then `snapshot`."""
        return self._history.merge(other, message)


@contextmanager
def open_workspace(
    scope: Scope, snapshot: Snapshot | None = None, name: str | None = None
) -> Iterator[Workspace]:
    """A clone of the snapshot, removed on exit. Raises `SandboxError` if the sandbox cannot be used.

    None begins from nothing, and `Snapshot(commit=c, base=c)` from commit `c` of the step's project.
    `name` is for its folder.
    """
    choose(scope.settings.sandbox.mode)
    with (
        private_folder(scope.settings, name) as folder,
        closing(Workspace(scope, folder, snapshot)) as workspace,
    ):
        yield workspace
