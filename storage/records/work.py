"""What the workshop produces: trees, and the evidence about them."""

from typing import Literal

from storage.records.base import Record
from storage.records.chat import File
from storage.records.forms import Finding


class Snapshot(Record):
    """A tree that any host can rebuild: the project at `base` (or nothing), plus bundles, in order."""

    commit: str
    base: str | None = None
    bundles: list[str] = []


class ProjectCommands(Record):
    """What is laid over a project's settings. None leaves one as it is, and an empty command removes it."""

    setup: str | None = None
    test: str | None = None
    test_timeout_s: float | None = None


class WorkSetup(Record):
    """The emperor's ruling on running the project's setup on work that changed the dependency files."""

    dependencies: str
    """A fingerprint of what those files ask for. Later work that has the same needs no new ruling."""
    work: Snapshot
    """The only files on which the setup may run, on any host."""
    allowed: bool


TestState = Literal["passed", "failed", "skipped", "broken"]
"""A test is broken if it could not be loaded or set up."""
Doubt = Literal["too_slow", "uncompared"]
Weakness = Literal[
    Doubt,
    "no_change",
    "no_tests",
    "unsteady",
    "passes_without",
    "passes_hollow",
    "does_not_build",
    "language",
    "not_tried",
]


class CheckRun(Record):
    """What one command did on one tree."""

    exit_code: int | None
    output: str
    seconds: float = 0
    tests: dict[str, TestState] = {}
    made: list[str] = []
    """The files that it left in its checkout."""
    confirmed: bool = False
    """It failed, and was run once more."""
    unsteady: list[str] = []
    """The tests, or else the command, that passed in one of those runs and failed in the other."""

    def named(self, *states: TestState) -> list[str]:
        return [name for name, state in self.tests.items() if state in states]


class Proof(Record):
    """Whether a check was seen to fail for want of the work."""

    weakness: Weakness | None = None
    """Why it is no evidence."""
    detail: str = ""
    tests: int = 0
    """How many named tests fail without the change."""
    new_tests: int = 0

    @property
    def holds(self) -> bool:
        return self.weakness is None


class CheckResult(Record):
    criterion: str
    command: str
    exit_code: int | None
    """None when it was cut off or could not run."""
    output: str
    seconds: float = 0
    is_runner: bool = False
    named_tests: int = 0
    passing_tests: int = 0
    faults: list[str] = []
    """What the work did to the owner's tests. Any of these fails the check, whatever its exit code."""
    excused: bool = False
    """The owner's tests hold nothing against the work, whatever their exit code."""
    doubt: Doubt | None = None
    """Why the owner's tests could not be compared, so that nothing counts as proved."""
    still_failing: list[str] = []
    removed: list[str] = []
    """Tests that are gone, by the plan's leave."""
    unsteady: list[str] = []
    made: list[str] = []
    proof: Proof | None = None
    """Sought only on the merged work."""

    @property
    def passed(self) -> bool:
        return not self.faults and (self.exit_code == 0 or self.excused)


class Scan(Record):
    certain: list[Finding] = []
    """These reject the work whatever xingbu would say."""
    possible: list[Finding] = []
    not_checked: list[str] = []


class Verification(Record):
    """One subtask's submitted work, examined by code."""

    changed: list[str]
    diff: str
    """Cut to what a model can read."""
    checks: list[CheckResult] = []
    scan: Scan = Scan()


class Integration(Record):
    """The merged work, examined by code."""

    changed: list[str]
    diffstat: str = ""
    diff: str = ""
    short_diff: str = ""
    """The whole change as the chat shows it, if it fits a phone."""
    checks: list[CheckResult] = []
    tests_touched: list[str] = []
    """Tests that existed at the start, and that the work changed or removed, as against added to."""
    unproved: list[str] = []
    """The subtasks that changed source, and for which no check is evidence."""
    files: list[File] = []
    """What goes to the chat: the files, or for a project the patch."""
    preview: str = ""
    """A short written result, to be shown in the chat as well."""
    unfetched: list[str] = []
    """Web pages that the work cites and nobody fetched."""
    notes: list[str] = []


class HostAction(Record):
    """Something that may be done outside the sandbox, after a tap."""

    name: str
    """`merge`, `push`, `pull_request`, `update:` and a pull request's number, or `action:` and a name."""
    command: str
    target: str = ""
    """The branch that a merge goes into."""

    @property
    def pushes(self) -> bool:
        return self.name.partition(":")[0] in ("push", "pull_request", "update")


class Publication(Record):
    branch: str | None
    offers: list[HostAction] = []
    problem: str | None = None
    commit: str = ""
    diffstat: str = ""
    """What merging the branch would bring, the work of earlier edicts included."""
    includes: list[int] = []
    """The earlier edicts that the branch builds on, and that are not merged yet."""
    needs_a_tap: list[str] = []
    """The CI and dependency files that an update of a pull request changes."""

    @property
    def merge(self) -> HostAction | None:
        return next((offer for offer in self.offers if offer.name == "merge"), None)
