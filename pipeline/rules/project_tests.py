"""The criterion that holds the project's test command, which the owner may correct at any time (rule E4)."""

from typing import get_args

from config.settings import Language, Project
from config.words import words_for
from pipeline.rules import causes, gist
from pipeline.rules.turn import EdictTurn
from storage.records import tasks
from storage.records.edict import Edict
from storage.records.forms import Criterion, Plan
from storage.records.work import CheckResult

PROJECT_TESTS = "project-tests"


def command_of(project: Project | None) -> str:
    return (project.test or "").strip() if project else ""


def is_project_tests(project: Project | None, criterion: Criterion) -> bool:
    """The owner's own check, whatever its command was then, as against a planner's with a similar id."""
    if not (project and criterion.check and criterion.id.rstrip("+") == PROJECT_TESTS):
        return False
    wordings = (words_for(language).line("project_tests") for language in get_args(Language))
    return criterion.check == command_of(project) or criterion.text in wordings


def add_to(turn: EdictTurn, plan: Plan) -> None:
    """Give the plan the command that is now in force, in place of any that it has from before."""
    command = command_of(turn.project)
    own = [c for c in plan.acceptance_criteria if is_project_tests(turn.project, c)]
    plan.acceptance_criteria = [c for c in plan.acceptance_criteria if c not in own]
    if not command:
        return
    _replace(turn, plan.criteria)
    id = PROJECT_TESTS
    while any(criterion.id == id for criterion in plan.criteria):
        id += "+"
    plan.acceptance_criteria.append(Criterion(id=id, text=turn.words.line("project_tests"), check=command))


def _replace(turn: EdictTurn, criteria: list[Criterion]) -> None:
    """A planner is told the test command, and often takes it for a check of its own."""
    command = command_of(turn.project)
    for criterion in criteria:
        if command and criterion.check and criterion.check in turn.edict.test_commands:
            criterion.check = command


def is_behind(edict: Edict, project: Project | None) -> bool:
    """Whether the command has changed, and some check is still to run."""
    checking = (tasks.Work, tasks.Verify, tasks.Integrate)
    checked = edict.integration and not any(isinstance(s.task, checking) for s in edict.steps.values())
    return bool(project and edict.open and not checked) and edict.test_commands[-1:] != [command_of(project)]


def catch_up(turn: EdictTurn) -> None:
    edict, command = turn.edict, command_of(turn.project)
    if not is_behind(edict, turn.project):
        return
    planned = [c.check for c in edict.criteria if c.check and is_project_tests(turn.project, c)]
    edict.test_commands = [*dict.fromkeys([*edict.test_commands, *planned]), command]
    if edict.plan is None or planned[-1:] == ([command] if command else []):
        return
    add_to(turn, edict.plan)
    for subtask in edict.subtasks.values():
        _replace(turn, subtask.spec.acceptance_criteria)
    checks = {(criterion.id, criterion.check) for criterion in edict.criteria}
    edict.baseline = [result for result in edict.baseline if (result.criterion, result.command) in checks]
    turn.log("emperor", "test_command", command)
    turn.note_for_report("remark.test_changed" if command else "remark.test_dropped", command=command)


def seen_at_start(turn: EdictTurn, check: CheckResult) -> None:
    """Tell the owner what is wrong with their tests before any work."""
    if check.exit_code is None:
        if check.seconds:
            too_slow(turn)
    elif causes.never_started(check.exit_code, check.output, check.named_tests):
        cause = causes.cause_of(check.output, turn.words)
        if not turn.edict.trial_waived:
            turn.say("trial.not_started", cause=cause, name=str(turn.edict.project))
        turn.note_for_report("remark.tests_not_started", cause=cause)
    elif not check.passed:
        turn.say("tests_failed_before", command=gist.whole(f"$ {check.command}\n{check.output}"))


def too_slow(turn: EdictTurn) -> None:
    edict = turn.edict
    limit_s = turn.settings.test_limit_s(edict.project)
    if edict.tests_cut_off_s != limit_s:
        edict.tests_cut_off_s = limit_s
        turn.say("trial.slow", limit=turn.words.duration(limit_s), name=str(edict.project))
