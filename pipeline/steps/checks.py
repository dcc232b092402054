"""Running acceptance checks (rule E4)."""

from config.text import cut
from pipeline.engine.attempt import Attempt
from pipeline.sandbox.registry import choose
from pipeline.scanners.keys import mask
from pipeline.workspace import WorkspaceError
from pipeline.workspace.workspace import CommandResult, open_workspace
from storage.records.docket import Permission
from storage.records.forms import Criterion
from storage.records.work import CheckResult, Snapshot

OUTPUT_CHARS = 4000


class Unapproved(Exception):
    """There is no sandbox, and the emperor has not been asked about these commands."""

    def __init__(self, permission: Permission) -> None:
        self.permission = permission


def run_checks(attempt: Attempt, tree: Snapshot | None, criteria: list[Criterion]) -> list[CheckResult]:
    """A result for each criterion that has a check. Each command runs once, on a checkout of its own."""
    checks = [(c.id, c.check) for c in criteria if c.check and c.check.strip()]
    commands = list(dict.fromkeys(command for _, command in checks))
    if commands and not _allowed(attempt, commands):
        results = dict.fromkeys(commands, CommandResult(None, attempt.words.line("step.check_denied"), 0))
    else:
        results = {command: _run(attempt, tree, command) for command in commands}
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


def _allowed(attempt: Attempt, commands: list[str]) -> bool:
    if not choose(attempt.settings.sandbox.mode).needs_approval:
        return True
    permission = Permission(need="command", subject="\n".join(commands))
    verdict = attempt.verdict(permission)
    if verdict is None:
        raise Unapproved(permission)
    return verdict


def _run(attempt: Attempt, tree: Snapshot | None, command: str) -> CommandResult:
    with open_workspace(attempt.scope, tree) as workspace:
        try:
            return workspace.run(command)
        except WorkspaceError as error:
            return CommandResult(None, str(error), 0)
