"""What the owner's own tests say of a piece of work, test by test where they are named (rule E8)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pipeline.rules.paths import allows
from storage.records.work import CheckRun, TestState

NAMED = 20
FAILING: tuple[TestState, ...] = ("failed", "broken")
LEAVE = "If the order really calls for that, use request_test_changes."
FAULTS = {
    "failing": "These tests are new or passed before, and fail now: {}.",
    "gone": "These tests of the owner's no longer run: {}. Put them back. " + LEAVE,
    "skipped": "These tests of the owner's are now skipped: {}. Let them run.",
    "changed": "These pass only in their changed form, and not as the owner had them: {}. "
    "Mend the code and not the tests, or what runs them. " + LEAVE,
}


@dataclass(frozen=True)
class Licence:
    """What this piece of work may do to the tests."""

    files: Collection[str] = ()
    """The paths that exist before or after, by which a test's name can be told to begin with its file."""
    globs: Sequence[str] = ()
    """The plan's `changes_tests`."""
    touched: Sequence[str] = ()
    """The files that match those, and that the work changed."""
    touched_runner: bool = False
    """One of them is more than a file of test cases."""
    deleted: Sequence[str] = ()
    """Files of test cases that the work removed without leave."""
    mending: bool = False
    """The order is to mend failing tests, and to change nothing else."""
    pending: Sequence[str] = ()
    """The paths of subtasks whose work is still to come."""
    awaits_work: bool = False
    """Tests may fail for want of that work, and it cannot be told which."""


@dataclass
class Judgement:
    faults: list[str] = field(default_factory=list)
    """Why the work goes back."""
    still_failing: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    uncompared: bool = False
    """The command failed before and after, and only its exit code is known."""


def judge(before: CheckRun, left: CheckRun, original: CheckRun | None, licence: Licence) -> Judgement:
    """`left` ran the tests as the work left them, and `original` as the owner had them, if they differ."""
    named = bool(left.tests or (before.tests and left.exit_code == 0))
    rows: dict[str, list[str]] = {}
    for name in {**before.tests, **(original.tests if original else {}), **left.tests} if named else ():
        rows.setdefault(_row(name, before, left, original, licence), []).append(name)
    if not named and licence.deleted:
        rows["gone"] = list(licence.deleted)
    judgement = Judgement(
        [text.format(listed(rows[row])) for row, text in FAULTS.items() if row in rows],
        rows.get("still_failing", []),
        rows.get("removed", []),
    )
    if not judgement.faults:
        _by_exit_code(judgement, before, left, original, licence)
    return judgement


def listed(names: Sequence[str], most: int = NAMED) -> str:
    return ", ".join(names[:most]) + (f" (+{len(names) - most})" if len(names) > most else "")


def _row(name: str, before: CheckRun, left: CheckRun, original: CheckRun | None, licence: Licence) -> str:
    was, now = before.tests.get(name), left.tests.get(name)
    old_form = original.tests.get(name) if original else now
    file = name.partition("::")[0]
    covered = file in licence.files and allows(licence.globs, file)
    if name in left.unsteady or (file in licence.files and allows(licence.pending, file)):
        return "fine"
    if now in FAILING:
        return "still_failing" if was in FAILING else "fine" if licence.awaits_work else "failing"
    if now == "skipped":
        return "skipped" if (was or old_form) not in (None, "skipped") else "fine"
    if now == "passed":
        owners_fails = old_form in FAILING or (was is not None and old_form is None)
        return (
            "changed" if owners_fails and not covered and not (licence.mending and was in FAILING) else "fine"
        )
    if (old_form or was) == "broken" and name == file and not _has_vanished(file, left, licence):
        # It stood for a file that did not load.
        return "changed" if old_form and not covered and not licence.mending else "fine"
    renamed_case = old_form is None and was != "failed" and _has_other_cases(name, left)
    if left.tests.get(file) == "broken" or renamed_case:
        return "fine"
    by_leave = licence.touched and old_form is None and (licence.touched_runner or file not in licence.files)
    return "removed" if covered or by_leave else "gone"


def _has_vanished(file: str, left: CheckRun, licence: Licence) -> bool:
    """Whether a file that did not load has stopped failing only because none of its tests run."""
    running = {name.partition("::")[0] for name in left.tests if "::" in name}
    named_by_file = file in licence.files and any(each in licence.files for each in running)
    return not left.tests or file in licence.deleted or (named_by_file and file not in running)


def _has_other_cases(name: str, run: CheckRun) -> bool:
    """The cases of a parametrised test may come from the code, or be named anew in each run."""
    test, bracket, _ = name.partition("[")
    return bool(bracket) and any(other.startswith(test + "[") for other in run.named("passed"))


def _by_exit_code(
    judgement: Judgement, before: CheckRun, left: CheckRun, original: CheckRun | None, licence: Licence
) -> None:
    """For whatever the named tests do not explain."""

    def fails_unnamed(run: CheckRun) -> bool:
        return run.exit_code != 0 and not (run.named(*FAILING) or run.unsteady)

    if licence.awaits_work:
        return
    if fails_unnamed(left):
        if before.exit_code == 0 or (before.tests and not left.tests):
            judgement.faults.append("The project's tests ran before the work, and now the command fails.")
        else:
            judgement.uncompared = True
    elif original and fails_unnamed(original) and not licence.mending:
        # Beside named tests, a new failure may be a coverage floor that the work's own tests meet.
        bypassed = not original.tests or fails_unnamed(before)
        judgement.faults += [FAULTS["changed"].format("the project's tests")] * bypassed
