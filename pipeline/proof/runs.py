"""Runs a check on a tree, in a checkout of its own. No command runs twice on the same files, unless asked."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from config.masking import mask
from config.text import clean, cut
from pipeline.proof import runners
from pipeline.proof.strict_shell import strict
from pipeline.rules.causes import never_started
from pipeline.workspace import WorkspaceError, toolbox
from pipeline.workspace.scope import Scope
from pipeline.workspace.scratch_repo import ScratchRepo, Tree
from pipeline.workspace.workspace import Workspace, open_workspace
from storage.records.work import CheckRun, Snapshot, WorkSetup
from storage.store import key

OUTPUT_CHARS = 4000
KEPT_S = 2 * 86400
MOST_MADE = 20
MOST_XML_FILES = 2000
CANNOT_START = (126, 127)
BUILD_OUTPUT = re.compile(r"(^|/)(target|coverage|htmlcov|\.\w+)/|\.(o|class|lock)$|-lock\.\w+$")
SECOND_RUN = "\0again"
PLUGIN = Path(__file__).with_name("pytest_plugin.py")


@dataclass(frozen=True)
class Check:
    command: str
    strict: bool = False
    """A failure anywhere inside it fails it."""
    is_suite: bool = False
    """It is the project's own test command."""


class CheckRunner:
    def __init__(self, scope: Scope, repo: ScratchRepo, start: Snapshot) -> None:
        self._scope = scope
        self._repo = repo
        self._snapshots: dict[str, Snapshot] = {}
        self._start = _digest(self.tree(start))
        self._means = [scope.project and scope.project.model_dump(), toolbox.approved(scope.store)]
        self.setup: WorkSetup | None = None
        """Whose dependencies a tree gets, unless `set_up` says otherwise. None means the owner's."""
        self._setups: dict[str, WorkSetup | None] = {}

    def set_up(self, tree: Tree, setup: WorkSetup | None) -> None:
        self._setups[_digest(tree)] = setup

    def tree(self, snapshot: Snapshot) -> Tree:
        """Other trees are committed on top of the last snapshot that was read here."""
        tree = self._repo.tree(snapshot)
        self._snapshots[_digest(tree)] = self._parent = snapshot
        return tree

    def run(
        self, check: Check, tree: Tree, only: Sequence[str] = (), seconds: float | None = None
    ) -> CheckRun:
        """`only` names the tests that matter. A runner that cannot select them runs them all."""
        for name in dict.fromkeys([self._key(check, tree, ()), self._key(check, tree, only)]):
            if stored := self._scope.store.read(name):
                return CheckRun.model_validate_json(stored)
        if check.is_suite and not (only or seconds) and _digest(tree) == self._start:
            return self._run_at_start(check, tree)
        return self._keep(check, tree, only, self._execute(check, tree, only, seconds))

    def _run_at_start(self, check: Check, tree: Tree) -> CheckRun:
        """An edict waits once for a suite that does not finish. The next may find the host less busy."""
        name = self._key(check, tree, [f"\0cut off in {self._scope.edict}"])
        if stored := self._scope.store.read(name):
            return CheckRun.model_validate_json(stored)
        run = self.run_afresh(check, tree)
        if run.exit_code is None and run.seconds >= self.limit_s(check):
            self._scope.store.transact(lambda tx: tx.set(name, run.model_dump_json().encode(), KEPT_S))
        return run

    def run_afresh(self, check: Check, tree: Tree) -> CheckRun:
        return self._keep(check, tree, (), self._execute(check, tree, (), None))

    def confirm(self, check: Check, tree: Tree, first: CheckRun) -> CheckRun:
        """Run a failure once more. Whatever passed in either run has passed, and is unsteady."""
        if first.confirmed or first.exit_code is None:
            return first
        second = self._execute(check, tree, (), None)
        both = (second if second.exit_code == 0 else first).model_copy(update={"confirmed": True})
        passed = set(first.named("passed")) | set(second.named("passed"))
        failed = set(first.named("failed", "broken")) | set(second.named("failed", "broken"))
        both.tests = both.tests | dict.fromkeys(passed, "passed")
        both.unsteady = sorted(passed & failed)
        if not both.unsteady and (first.exit_code == 0) != (second.exit_code == 0):
            both.unsteady = [check.command]
        return self._keep(check, tree, (), both)

    def limit_s(self, check: Check) -> float:
        settings, project = self._scope.settings, self._scope.project_name
        return settings.test_limit_s(project) if check.is_suite else settings.command_limit_s(project)

    def run_again(self, check: Check, tree: Tree, only: Sequence[str], seconds: float) -> CheckRun:
        """A second run of these tests, which is kept apart from the first."""
        name = [*only, SECOND_RUN]
        if stored := self._scope.store.read(self._key(check, tree, name)):
            return CheckRun.model_validate_json(stored)
        return self._keep(check, tree, name, self._execute(check, tree, only, seconds))

    def _key(self, check: Check, tree: Tree, only: Sequence[str]) -> str:
        files, limits = _digest(tree), self._scope.settings.limits
        # What the owner's tests say of the owner's commit holds for every edict.
        edict = None if check.is_suite and files == self._start else self._scope.edict
        facts = [edict, files, check.command, check.strict, sorted(only), self._means, limits.command_s]
        if setup := self._setups.get(files, self.setup):
            facts += [self._scope.edict, setup.work.commit]
        return key("check-run", sha256(json.dumps(facts).encode()).hexdigest())

    def _keep(self, check: Check, tree: Tree, only: Sequence[str], run: CheckRun) -> CheckRun:
        # These may be mended on the host, with no change to the files.
        if run.exit_code not in (None, *CANNOT_START) and not (
            check.is_suite and never_started(run.exit_code, run.output, len(run.tests))
        ):
            data = run.model_dump_json().encode()
            self._scope.store.transact(lambda tx: tx.set(self._key(check, tree, only), data, KEPT_S))
        return run

    def _execute(self, check: Check, tree: Tree, only: Sequence[str], seconds: float | None) -> CheckRun:
        if (files := _digest(tree)) not in self._snapshots:
            commit = self._repo.commit(self._repo.write(tree), self._parent.commit, "Checkpoint")
            self._snapshots[files] = self._repo.save(commit, self._parent)
        seconds = seconds or self.limit_s(check)
        scope = replace(self._scope, setup=self._setups.get(files, self.setup))
        with open_workspace(scope, self._snapshots[files]) as workspace:
            try:
                return _observe(workspace, check, only, seconds, is_go="go.mod" in tree)
            except WorkspaceError as error:
                return CheckRun(exit_code=None, output=str(error))


def _observe(
    workspace: Workspace, check: Check, only: Sequence[str], seconds: float | None, is_go: bool
) -> CheckRun:
    root, scratch = workspace.root, workspace.scratch
    request = {"root": str(root), "results": str(scratch / runners.RESULTS_FILE), "only": list(only)}
    (scratch / ".pytest").write_text(json.dumps(request))
    workspace.add_pytest_plugin(PLUGIN)
    env = {"SANSHENG_PYTEST": str(scratch / ".pytest")}
    if is_go:
        env["GOFLAGS"] = f"{workspace.project_env.get('GOFLAGS', '')} {runners.go_flags(only)}".lstrip()
    package_json = b""
    with suppress(WorkspaceError):
        package_json = workspace.files.read_bytes("package.json")
    command = runners.talkative(check.command, package_json)
    done = workspace.run(strict(command) if check.strict else command, timeout=seconds, env=env, whole=True)
    made, xml_files = [], []
    with suppress(WorkspaceError):
        made = workspace.untracked()
        reports = [path for path in made if path.endswith(".xml")][:MOST_XML_FILES]
        xml_files = [workspace.files.read_bytes(path) for path in reports]
    # The checkout's place differs from run to run, and must not get into a test's name.
    output = done.output.replace(f"{root}/", "")
    results = workspace.read_scratch(runners.RESULTS_FILE).replace(f"{root}/".encode(), b"")
    tests = runners.read_results(output, results, xml_files)
    return CheckRun(
        exit_code=done.exit_code,
        output=cut(mask(cut(output, 8 * OUTPUT_CHARS)), OUTPUT_CHARS),
        seconds=done.seconds,
        tests={clean(name): state for name, state in tests.items()},
        made=[clean(path) for path in made if not BUILD_OUTPUT.search(path)][:MOST_MADE],
    )


def _digest(tree: Tree) -> str:
    rows = sorted([f"{path}\0{each.mode}{each.id}" for path, each in tree.items()])
    return sha256("".join(rows).encode(errors="surrogatepass")).hexdigest()
