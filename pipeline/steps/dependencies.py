"""Work that changes the dependency files gets a setup of its own, once the emperor allows it (rule F7)."""

from dataclasses import replace
from difflib import unified_diff

from config.decoding import decode
from config.masking import mask
from config.text import clean, one_line
from pipeline.engine.attempt import Attempt, Unapproved
from pipeline.projects.sources import without_credentials
from pipeline.rules.events import GrantUsed, SetupRuled
from pipeline.sandbox.registry import choose
from pipeline.workspace import WorkspaceError, dependency_files
from pipeline.workspace.scope import Scope
from pipeline.workspace.scratch_repo import ScratchRepo, Tree, differing, open_scratch_repo, within
from pipeline.workspace.workspace import open_workspace
from storage.records.docket import Permission
from storage.records.edict import Edict
from storage.records.work import Snapshot, WorkSetup

READ_BYTES = 50 << 20
SHOWN_FILES = 8
SHOWN_LINES = 12
LINE_CHARS = 100
DIFFED_BYTES = 200_000
REFUSED = (
    "The emperor refused to install the changed dependencies. Undo your changes to the dependency files "
    "and manage with what is installed; if the order cannot be met that way, use report_problem."
)
FAILED = (
    "The changed dependencies could not be installed. Mend the dependency files, then call "
    "update_dependencies, with the command that brings the lock file up to date if there is one. "
    "This setup has no login, so a private package is out of its reach."
)


class Dependencies:
    """Compares work's dependency files with the owner's, and keeps the rulings on those that differ.

    Only for a project that has a setup command. Give `start` if the edict has none yet.
    """

    def __init__(self, attempt: Attempt, repo: ScratchRepo, start: Snapshot | None = None) -> None:
        start = start or attempt.edict.start
        assert attempt.project and attempt.project.setup and start and start.base
        self._attempt, self._repo = attempt, repo
        self._owners = repo.tree(Snapshot(commit=start.base, base=start.base))
        self._command = without_credentials(attempt.project.setup)
        self._is_read = dependency_files.read_by(self._command)

    @classmethod
    def of(cls, attempt: Attempt, repo: ScratchRepo) -> "Dependencies | None":
        return cls(attempt, repo) if has_setup(attempt) else None

    def changed(self, tree: Tree) -> list[str]:
        """The files by which the tree would install something else than the owner's commit does."""
        paths = list(filter(self._is_read, differing(self._owners, tree)))
        before, after = self._read(self._owners, paths), self._read(tree, paths)
        essence = dependency_files.essence
        return [p for p in paths if essence(p, before.get(p, b"")) != essence(p, after.get(p, b""))]

    def ruling(self, tree: Tree) -> WorkSetup | None:
        """What the emperor has said of these dependencies, if anything."""
        wanted = self._fingerprint(tree)
        return next((each for each in self._attempt.edict.setups if each.dependencies == wanted), None)

    def setup_for(self, tree: Tree) -> WorkSetup | None:
        """None for the owner's. Dependencies that are not allowed get the latest that are."""
        allowed = [each for each in self._attempt.edict.setups if each.allowed]
        if not (allowed and self.changed(tree)):
            return None
        ruling = self.ruling(tree)
        return ruling if ruling and ruling.allowed else allowed[-1]

    def settle(self, work: Snapshot) -> WorkSetup | None:
        """The ruling on the work's dependencies, if it needs one. Raises `Unapproved` until there is one."""
        tree = self._repo.tree(work)
        if not self.changed(tree):
            return None
        return self.ruling(tree) or self.record(work, self.ask(work))

    def ask(self, work: Snapshot, first: str | None = None) -> bool:
        """Whether the setup may run on the work, after the command `first`. May raise `Unapproved`."""
        attempt = self._attempt
        sandbox = choose(attempt.settings.sandbox.mode)
        commands = [f"$ {command}" for command in (first, self._command) if command]
        subject = "\n".join([*commands, *self._changes_shown(self._repo.tree(work))])
        permission = Permission(need="setup" if sandbox.confines else "host_setup", subject=subject)
        # Whoever may run any command with the network unasked may run this one.
        if attempt.verdict(Permission(need="command" if sandbox.needs_approval else "network", subject="")):
            return True
        allowed = attempt.verdict(permission)
        if allowed is None:
            raise Unapproved(permission)
        if first and permission in attempt.step.granted:
            # The model's own command may fail, and then no ruling uses the leave up.
            attempt.report(GrantUsed(permission))
            attempt.step.granted.remove(permission)
        return allowed

    def record(self, work: Snapshot, allowed: bool) -> WorkSetup:
        """Store the ruling on the work's dependencies. It uses up the step's leave to run a setup."""
        attempt = self._attempt
        fingerprint = self._fingerprint(self._repo.tree(work))
        setup = WorkSetup(dependencies=fingerprint, work=work, allowed=allowed)
        attempt.report(SetupRuled(setup))
        attempt.edict.keep_setup(setup, attempt.step)
        return setup

    def install(self, setup: WorkSetup) -> str | None:
        """Run the setup, unless this host has its result. Returns why it failed, worded for a ministry."""
        with open_workspace(replace(self._attempt.scope, setup=setup), setup.work) as workspace:
            try:
                workspace.set_up(retry=True)
            except WorkspaceError as error:
                return f"{mask(str(error))}\n[{FAILED}]"
        return None

    def _read(self, tree: Tree, paths: list[str]) -> dict[str, bytes]:
        """A file that is too big stands as its id."""
        files = {path: tree[path] for path in paths if path in tree}
        contents = self._repo.read(within(files, READ_BYTES).values())
        return {path: contents.get(entry.id, entry.id.encode()) for path, entry in files.items()}

    def _fingerprint(self, tree: Tree) -> str:
        paths = self.changed(tree)
        return dependency_files.fingerprint(dict.fromkeys(paths, b"") | self._read(tree, paths))

    def _changes_shown(self, tree: Tree) -> list[str]:
        """Each changed file's name and, but for lock files, its changed lines, as far as they fit a phone."""
        paths = sorted(self.changed(tree), key=dependency_files.is_lock_file)
        before, after = self._read(self._owners, paths), self._read(tree, paths)
        shown, room = [], SHOWN_LINES
        for path in paths[:SHOWN_FILES]:
            shown.append(clean(path))
            if not dependency_files.is_lock_file(path):
                lines = _changed_lines(before.get(path, b""), after.get(path, b""))
                shown += lines[:room] + ([f"… +{len(lines) - room}"] if len(lines) > room else [])
                room = max(0, room - len(lines))
        shown += [f"… +{len(paths) - SHOWN_FILES}"] if len(paths) > SHOWN_FILES else []
        return [one_line(mask(line), LINE_CHARS) for line in shown]


def has_setup(attempt: Attempt) -> bool:
    edict, project = attempt.docket, attempt.project
    return bool(isinstance(edict, Edict) and edict.start and edict.start.base and project and project.setup)


def scope_for(attempt: Attempt, work: Snapshot | None) -> Scope:
    """The scope in which a workspace of the work has the work's dependencies, as far as they are allowed."""
    if not (work and has_setup(attempt) and attempt.edict.setups):
        return attempt.scope
    with open_scratch_repo(attempt.scope) as repo:
        return replace(attempt.scope, setup=Dependencies(attempt, repo).setup_for(repo.tree(work)))


def _changed_lines(old: bytes, new: bytes) -> list[str]:
    """The added lines first. A line that has only gained a comma has not changed."""
    before, after = (
        [line.strip().removesuffix(",") for line in decode(data[:DIFFED_BYTES]).text.splitlines()]
        for data in (old, new)
    )
    lines = list(unified_diff(before, after, n=0, lineterm=""))[2:]
    return [f"{sign} {line[1:]}" for sign in "+-" for line in lines if line[0] == sign and line[1:]]
