"""A project's setup command: run once on the owner's commit and shared by every clone, or on approved work.

On work it is a model's code with the network. So it gets no login, starts from nothing that a run with a
login has left, and serves one edict.
"""

import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from pipeline.projects.sources import without_credentials
from pipeline.sandbox.directory import COREPACK_FOLDER, SandboxDir
from pipeline.sandbox.process import Bounds, Finished, execute
from pipeline.sandbox.python import INTERPRETER
from pipeline.workspace import WorkspaceError, dependency_files
from pipeline.workspace.clone import GITLINK, Clone, Source, split_names
from pipeline.workspace.copy_setup import PNPM_STORE, SetupCopier
from pipeline.workspace.folders import (
    EDICT_SETUP,
    area,
    command_slot,
    hold_one,
    private_folder,
    remove,
    sandbox_dir,
)
from pipeline.workspace.history import History
from pipeline.workspace.scope import Scope
from pipeline.workspace.shell import CommandResult
from storage.records.work import Snapshot

SETUP_S = 1200
RETRY_AFTER_S = 300
SANDBOX_FOLDER = "room"
PACKAGE_FILE_MB = 4000
# By manifest: how to compile the dependencies once, offline, so that no check starts from a cold cache.
WARM_UP = {
    "go.mod": "GOPROXY=off go test -exec true ./...",
    "Cargo.toml": "CARGO_INCREMENTAL=0 cargo test --no-run --offline",
}


def apply_setup(scope: Scope, directory: SandboxDir, clone: Clone, source: Source, retry: bool) -> list[str]:
    """Bring the setup's result into a clone where no command has run. Returns the paths added to it.

    Without `retry`, a recent failure is raised again, so that not every clone waits for the same one.
    """
    folder = _result(scope, directory, clone, source, retry)
    return _bring(folder, directory, split_names((folder / "made").read_bytes()))


def run_package_manager(scope: Scope, work: Snapshot, command: str) -> tuple[CommandResult, Snapshot]:
    """Run a model's command with the network, and save what it changes if it succeeds.

    It gets the programs that the setup installed, but not its packages: a package manager would take those
    read-only links for local packages, and write them into the lock file.
    """
    assert work.base
    with private_folder(scope.settings) as folder:
        directory, clone, history = _check_out(scope, folder, work)
        with suppress(WorkspaceError):
            source = (scope.mirror(work.base), work.base)
            _bring(_result(scope, directory, clone, source, retry=False), directory, [])
        done = _run_online(scope, directory, clone, command, is_owners=False)
        output = done.output.text(4000) + (f"\n[{done.cut_off}]" if done.cut_off else "")
        result = CommandResult(done.exit_code, output, done.seconds)
        return result, history.save("Checkpoint") if done.exit_code == 0 else work


def _result(scope: Scope, directory: SandboxDir, clone: Clone, source: Source, retry: bool) -> Path:
    folder = area(scope.settings, "setups", _key(scope, directory, clone, source))
    os.utime(folder)
    made, failed = folder / "made", folder / "failed"
    with hold_one([folder], directory.stop):
        just_failed = failed.exists() and time.time() - failed.stat().st_mtime < RETRY_AFTER_S
        if not made.exists() and (retry or not just_failed):
            _run(scope, source[1], folder)
        if not made.exists():
            raise WorkspaceError(failed.read_text())
    return folder


def _bring(folder: Path, directory: SandboxDir, made: list[str]) -> list[str]:
    try:
        return SetupCopier(folder / SANDBOX_FOLDER, directory).bring(made)
    except (OSError, RecursionError) as error:
        raise WorkspaceError(f"The result of the project's setup could not be copied: {error}") from error


def _key(scope: Scope, directory: SandboxDir, clone: Clone, source: Source) -> str:
    project = scope.project
    assert project and project.setup
    facts = (str(source[0]), project.setup, project.read_only, sorted(project.env.items()), INTERPRETER)
    digest = sha256(repr(facts).encode())
    if scope.setup:
        digest.update(scope.setup.work.commit.encode())
        return f"{EDICT_SETUP}{scope.edict}-{digest.hexdigest()[:16]}"
    digest.update(repr(sorted(directory.toolchain.before_system)).encode())
    is_read = dependency_files.read_by(project.setup)
    for row in split_names(clone.script('exec git ls-tree -rz "$1"', source[1])):
        path = row.partition("\t")[2]
        if is_read(path) or path.rpartition("/")[2] == "Makefile" or row.startswith(GITLINK):
            digest.update(os.fsencode(row))
    return digest.hexdigest()[:16]


def _run(scope: Scope, base: str, folder: Path) -> None:
    assert scope.project and scope.project.setup
    command = without_credentials(scope.project.setup) if scope.setup else scope.project.setup
    remove(folder / SANDBOX_FOLDER)
    (folder / SANDBOX_FOLDER).mkdir()
    files = scope.setup.work if scope.setup else Snapshot(commit=base, base=base)
    directory, clone, _ = _check_out(scope, folder / SANDBOX_FOLDER, files)
    done = _run_online(scope, directory, clone, command, is_owners=scope.setup is None)
    if done.exit_code == 0:
        _warm_up(scope, directory, clone)
        draft = folder / "draft"
        draft.write_bytes(clone.script("exec git ls-files -z --others --directory"))
        draft.replace(folder / "made")
    else:
        reason = done.cut_off or f"It exited with {done.exit_code}."
        (folder / "failed").write_text(
            f"The project's setup command failed: {command}\n{reason}\n{done.output.text(2000)}"
        )


def _check_out(scope: Scope, folder: Path, files: Snapshot) -> tuple[SandboxDir, Clone, History]:
    assert scope.project and files.base
    directory = sandbox_dir(scope.settings, folder, scope.stop, scope.project.read_only)
    directory.project_env = scope.project.env
    clone = Clone(directory, (scope.mirror(files.base), files.base), scope.settings.limits.file_mb)
    history = History(scope, clone, files)
    clone.show_git()
    _furnish_home(directory)
    return directory, clone, history


def _run_online(scope: Scope, directory: SandboxDir, clone: Clone, command: str, is_owners: bool) -> Finished:
    view = directory.view(network=True, readable=clone.objects, writable=[directory.python.prefix])
    bounds = Bounds(SETUP_S, 8000)
    if not is_owners:
        view = replace(view, env={name: without_credentials(value) for name, value in view.env.items()})
        bounds = replace(bounds, limits=scope.settings.limits.model_copy(update={"file_mb": PACKAGE_FILE_MB}))
    with command_slot(scope.settings, scope.stop):
        return execute(directory.sandbox, view, [directory.shell, "-c", command], bounds, scope.stop)


def _furnish_home(directory: SandboxDir) -> None:
    """Steer the package managers that would write beside their own programs, or into the checkout."""
    settings = directory.home / ".config/pnpm/rc"
    settings.parent.mkdir(parents=True)
    settings.write_text(f"store-dir=~/{PNPM_STORE}\n")
    if corepack := shutil.which("corepack", path=os.pathsep.join(map(str, directory.toolchain.path))):
        # `corepack enable` puts its programs beside the first `corepack` on the PATH.
        (directory.home / COREPACK_FOLDER).mkdir(parents=True)
        (directory.home / COREPACK_FOLDER / "corepack").symlink_to(corepack)


def _warm_up(scope: Scope, directory: SandboxDir, clone: Clone) -> None:
    """A failure here only leaves the checks more to compile."""
    limits = scope.settings.limits
    for command in (command for manifest, command in WARM_UP.items() if clone.holds(manifest)):
        view, argv = directory.view(readable=clone.objects), [directory.shell, "-c", command]
        with command_slot(scope.settings, scope.stop):
            execute(directory.sandbox, view, argv, Bounds(limits.command_s, 1000, limits), scope.stop)
