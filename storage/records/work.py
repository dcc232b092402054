"""What the workshop produces: trees, and the evidence about them."""

from storage.records.base import Record
from storage.records.chat import File
from storage.records.forms import Finding


class Snapshot(Record):
    """A tree that any host can rebuild: the project at `base` (or nothing), plus bundles, in order."""

    commit: str
    base: str | None = None
    bundles: list[str] = []


class CheckResult(Record):
    criterion: str
    command: str
    exit_code: int | None
    """None when it was cut off or could not run."""
    output: str
    seconds: float = 0

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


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
    checks: list[CheckResult] = []
    tests_touched: list[str] = []
    """Tests that existed at the start, and that the work changed or removed."""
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
    """`merge`, `push`, or `action:` and the name of one of the project's actions."""
    command: str


class Publication(Record):
    branch: str | None
    offers: list[HostAction] = []
    problem: str | None = None
