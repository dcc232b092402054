"""Tries a project's setup and tests in the sandbox, with no model. Where none is set, it finds them."""

import re
from dataclasses import replace

from config.masking import mask
from pipeline.engine.attempt import Attempt
from pipeline.projects.detection import PIP_FILES, PROGRAMS, Detection, detect
from pipeline.proof.runs import Check, CheckRunner
from pipeline.rules import causes
from pipeline.rules.events import Trial, TrialBegun
from pipeline.sandbox.registry import choose
from pipeline.steps.dependencies import Dependencies
from pipeline.workspace import WorkspaceError
from pipeline.workspace.scope import Scope
from pipeline.workspace.scratch_repo import ScratchRepo, Tree, open_scratch_repo, within
from pipeline.workspace.workspace import open_workspace
from storage import dockets, preferences
from storage.records.work import CheckRun, ProjectCommands, Snapshot

MANIFEST_BYTES = 20 * 2**20


def before_planning(attempt: Attempt, start: Snapshot) -> Trial | None:
    """None if there is nothing to try. The run of the tests is kept as the edict's starting result."""
    scope, edict = attempt.scope, attempt.edict
    if not (edict.project and start.base):
        return None
    if has_commands(scope):
        return try_commands(scope, start, tests=not (edict.trial_waived or _awaits_own_setup(attempt, start)))
    if edict.trial_waived or dockets.has_worked_on(attempt.store, edict.project, before=edict.id):
        return None
    found = find_commands(scope, start.base)
    if not found.tools:
        return None
    if _has_sandbox(scope):
        attempt.report(TrialBegun(ProjectCommands(setup=found.setup, test=found.test)))
    return try_found(scope, start, found)


def _awaits_own_setup(attempt: Attempt, start: Snapshot) -> bool:
    """A follow-up may start from work whose tests need more than the owner's setup installs."""
    if start.commit == start.base or not (attempt.project and attempt.project.setup):
        return False
    with open_scratch_repo(attempt.scope) as repo:
        return bool(Dependencies(attempt, repo, start).changed(repo.tree(start)))


def has_commands(scope: Scope) -> bool:
    """One that the owner has set to none counts too."""
    assert scope.project
    return scope.project.setup is not None or scope.project.test is not None


def find_commands(scope: Scope, commit: str) -> Detection:
    """The commands for that commit of the project, with the programs that a sandbox has here."""
    with open_scratch_repo(scope) as repo:
        tree = repo.tree(Snapshot(commit=commit, base=commit))

        def read(path: str) -> bytes:
            return _contents(repo, {path: tree[path]})

        if not detect(tree, read).tools:
            return Detection()
        with open_workspace(scope) as workspace:
            listing = workspace.run(f"for each in {' '.join(PROGRAMS)}; do command -v $each; done; true")
        return detect(tree, read, [line.rpartition("/")[2] for line in listing.output.splitlines()])


def try_found(scope: Scope, start: Snapshot, found: Detection, afresh: bool = False) -> Trial:
    """Nobody has approved these commands, so they run only in a sandbox."""
    assert scope.project_name
    commands = ProjectCommands(setup=found.setup, test=found.test)
    if not (found.setup or found.test):
        trial = Trial(commands, "toolchain")
    elif _has_sandbox(scope):
        settings = preferences.with_commands(scope.settings, {scope.project_name: commands})
        trial = try_commands(replace(scope, settings=settings), start, afresh=afresh)
    else:
        trial = Trial(commands, "untried")
    return replace(trial, tools=found.tools, missing=found.missing)


def try_commands(scope: Scope, start: Snapshot, tests: bool = True, afresh: bool = False) -> Trial:
    """With `afresh`, an earlier result of the tests does not count."""
    assert scope.project
    commands = ProjectCommands(setup=scope.project.setup, test=scope.project.test)
    if commands.setup:
        with open_workspace(scope, start) as workspace:
            try:
                workspace.set_up(retry=True)
            except WorkspaceError as error:
                # Its first line repeats the command.
                output = str(error).partition(f"{commands.setup}\n")[2] or str(error)
                return Trial(commands, "setup", mask(output))
    # With no sandbox, an edict's tests wait for the one approval that covers all its checks.
    if not (commands.test and tests and (_has_sandbox(scope) or scope.edict is None)):
        return Trial(commands)
    with open_scratch_repo(scope) as repo:
        runner, check = CheckRunner(scope, repo, start), Check(commands.test.strip(), is_suite=True)
        tree = runner.tree(start)
        run = runner.run_afresh(check, tree) if afresh else runner.run(check, tree)
        if run.exit_code is None and run.seconds >= runner.limit_s(check):
            return Trial(commands, "slow", run=run)
        return Trial(commands, None if _started(run, repo, tree) else "test", run.output, run)


def _started(run: CheckRun, repo: ScratchRepo, tree: Tree) -> bool:
    if run.exit_code is None or causes.never_started(run.exit_code, run.output, len(run.tests)):
        return False
    if run.exit_code == 0 or run.named("passed", "failed"):
        return True
    manifests = {path: entry for path, entry in tree.items() if re.fullmatch(PIP_FILES, path)}
    return not causes.lacks_dependency(run.output, _contents(repo, manifests).decode(errors="replace"))


def _contents(repo: ScratchRepo, files: Tree) -> bytes:
    return b"\n".join(repo.read(within(files, MANIFEST_BYTES).values()).values())


def _has_sandbox(scope: Scope) -> bool:
    return not choose(scope.settings.sandbox.mode).needs_approval
