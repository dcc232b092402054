"""A project's setup command: run once on the owner's own commit, and shared by every clone."""

import os
import shutil
import time
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path

from config.settings import Project
from pipeline.sandbox.directory import COREPACK_FOLDER, SandboxDir
from pipeline.sandbox.process import Bounds, execute
from pipeline.sandbox.python import INTERPRETER
from pipeline.workspace import WorkspaceError
from pipeline.workspace.clone import GITLINK, Clone, Source, split_names
from pipeline.workspace.copy_setup import PNPM_STORE, SetupCopier
from pipeline.workspace.folders import area, command_slot, hold_one, remove, sandbox_dir
from pipeline.workspace.scope import Scope

SETUP_S = 1200
RETRY_AFTER_S = 300
SANDBOX_FOLDER = "room"
DEPENDENCY_FILES = (
    *("*requirements*.txt", "*requirements*.in", "constraints*.txt", "pyproject.toml", "Pipfile"),
    *("setup.py", "setup.cfg", "package.json", "*.lock", "*.lockb", "*-lock.*"),
    *("go.mod", "go.sum", "Cargo.toml", "Gemfile"),
    *("composer.json", "pom.xml", "*.gradle", "*.gradle.kts", "Makefile", ".python-version", ".nvmrc"),
)


# By manifest: how to compile the dependencies once, offline, so that no check starts from a cold cache.
WARM_UP = {
    "go.mod": "GOPROXY=off go test -exec true ./...",
    "Cargo.toml": "CARGO_INCREMENTAL=0 cargo test --no-run --offline",
}


def apply_setup(scope: Scope, directory: SandboxDir, clone: Clone, source: Source, retry: bool) -> list[str]:
    """Bring the setup's result into a clone where no command has run. Returns the paths added to it.

    Without `retry`, a recent failure is raised again, so that not every clone waits for the same one.
    """
    assert scope.project
    folder = area(scope.settings, "setups", _key(clone, scope.project, source, directory))
    os.utime(folder)
    made, failed = folder / "made", folder / "failed"
    with hold_one([folder], directory.stop):
        just_failed = failed.exists() and time.time() - failed.stat().st_mtime < RETRY_AFTER_S
        if not made.exists() and (retry or not just_failed):
            _run(scope, scope.project, source, folder)
        if not made.exists():
            raise WorkspaceError(failed.read_text())
    try:
        return SetupCopier(folder / SANDBOX_FOLDER, directory).bring(split_names(made.read_bytes()))
    except OSError as error:
        raise WorkspaceError(f"The result of the project's setup could not be copied: {error}") from error


def _key(clone: Clone, project: Project, source: Source, directory: SandboxDir) -> str:
    assert project.setup
    words = {word.strip("\"';").removeprefix("./") for word in project.setup.split()}
    programs = [INTERPRETER, *sorted(directory.toolchain.before_system)]
    digest = sha256(repr((str(source[0]), project.setup, project.read_only, programs)).encode())
    digest.update(repr(sorted(project.env.items())).encode() if project.env else b"")
    for row in split_names(clone.script('exec git ls-tree -rz "$1"', source[1])):
        path = row.partition("\t")[2]
        folder, _, name = path.rpartition("/")
        listed = folder.endswith("requirements") or any(fnmatchcase(name, each) for each in DEPENDENCY_FILES)
        if listed or path in words or row.startswith(GITLINK):
            digest.update(os.fsencode(row))
    return digest.hexdigest()[:16]


def _run(scope: Scope, project: Project, source: Source, folder: Path) -> None:
    assert project.setup
    remove(folder / SANDBOX_FOLDER)
    (folder / SANDBOX_FOLDER).mkdir()
    directory = sandbox_dir(scope.settings, folder / SANDBOX_FOLDER, scope.stop, project.read_only)
    directory.project_env = project.env
    clone = Clone(directory, source, scope.settings.limits.file_mb)
    clone.check_out(source[1])
    clone.show_git()
    _furnish_home(directory)
    view = directory.view(network=True, readable=clone.objects, writable=[directory.python.prefix])
    argv = [directory.shell, "-c", project.setup]
    with command_slot(scope.settings, scope.stop):
        done = execute(directory.sandbox, view, argv, Bounds(SETUP_S, 8000), scope.stop)
    if done.exit_code == 0:
        _warm_up(scope, directory, clone)
        draft = folder / "draft"
        draft.write_bytes(clone.script("exec git ls-files -z --others --directory"))
        draft.replace(folder / "made")
    else:
        reason = done.cut_off or f"It exited with {done.exit_code}."
        (folder / "failed").write_text(
            f"The project's setup command failed: {project.setup}\n{reason}\n{done.output.text(2000)}"
        )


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
