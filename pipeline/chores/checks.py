"""Running acceptance checks (rule E4)."""

from pipeline.run import Run
from pipeline.scanners.keys import mask
from pipeline.workshop.errors import WorkshopError
from pipeline.workshop.output import cut
from pipeline.workshop.sandboxes import choose
from pipeline.workshop.workspace import Result, open_workspace
from storage.records.docket import Permission
from storage.records.forms import Criterion
from storage.records.work import CheckResult, Snapshot

OUTPUT_CHARS = 4000


class Unapproved(Exception):
    """There is no sandbox, and the emperor has not been asked about these commands."""

    def __init__(self, permission: Permission) -> None:
        self.permission = permission


def run_checks(run: Run, tree: Snapshot | None, criteria: list[Criterion]) -> list[CheckResult]:
    """A result for each criterion that has a check. Each command runs once, on a checkout of its own."""
    checks = [(c.id, c.check) for c in criteria if c.check and c.check.strip()]
    commands = list(dict.fromkeys(command for _, command in checks))
    if commands and not _allowed(run, commands):
        results = dict.fromkeys(commands, Result(None, run.words.line("chore.check_denied"), 0))
    else:
        results = {command: _run(run, tree, command) for command in commands}
    return [
        CheckResult(
            criterion=id,
            command=command,
            exit_code=results[command].exit_code,
            output=cut(mask(results[command].output), OUTPUT_CHARS),
            seconds=results[command].seconds,
        )
        for id, command in checks
    ]


def _allowed(run: Run, commands: list[str]) -> bool:
    if not choose(run.settings).needs_approval:
        return True
    permission = Permission(need="command", subject="\n".join(commands))
    verdict = run.verdict(permission)
    if verdict is None:
        raise Unapproved(permission)
    return verdict


def _run(run: Run, tree: Snapshot | None, command: str) -> Result:
    with open_workspace(run, tree) as workspace:
        try:
            return workspace.run(command)
        except WorkshopError as error:
            return Result(None, str(error), 0)
