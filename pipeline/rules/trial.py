"""A project's commands are tried before the first plan, and may be corrected from the chat (rule B11)."""

from config.words import Text, Words, join
from pipeline.rules import causes, gist, project_tests
from pipeline.rules.events import Trial
from pipeline.rules.turn import EdictTurn, KeepCommands
from storage.records import tasks
from storage.records.docket import Question, Step
from storage.records.work import ProjectCommands

USE_THE_COMMANDS = (tasks.Prepare, tasks.Baseline, tasks.Verify, tasks.Integrate)


def begun(turn: EdictTurn, found: ProjectCommands) -> None:
    """A setup may take minutes, or hang, so the emperor hears what runs and how to change it."""
    if turn.edict.found_commands != found and found.setup:
        turn.say("trial.begun", name=str(turn.edict.project), setup=found.setup)
    turn.edict.found_commands = found


def needs_an_answer(trial: Trial) -> bool:
    return bool(trial.tools) or trial.problem in ("setup", "test")


def ask(turn: EdictTurn, step: Step, trial: Trial) -> None:
    edict, name = turn.edict, str(turn.edict.project)
    step.waiting = True
    turn.log("engine", "trial", trial.problem or "the commands work")
    if not trial.tools:
        options = ["retry"] if trial.problem == "setup" else ["proceed", "retry"]
    elif trial.problem in ("setup", "toolchain") or (trial.problem == "test" and not trial.commands.setup):
        options = ["without_commands", "retry"]
    elif trial.problem == "test":
        options = ["use_setup", "retry"]
    else:
        options = ["use_commands", "without_commands", *["retry"] * bool(trial.missing)]
    edict.found_commands = trial.commands if trial.tools else None
    if trial.problem == "slow":
        edict.tests_cut_off_s = turn.settings.test_limit_s(name)
    output = trial.output if trial.problem in ("setup", "test") else ""
    lines = [
        turn.text("trial.heading", outcome=outcome(turn.words, name, trial)),
        *details(turn.words, name, trial),
        gist.whole(output),
        cure(turn.words, name, trial),
        turn.words("trial.unplanned"),
    ]
    turn.ask("stalled" if options == ["retry"] else "trial", join(lines), [*options, "cancel"], step=step.id)


def outcome(words: Words, name: str, trial: Trial) -> str:
    """One line, with the cause if there is a problem."""
    if trial.problem in ("setup", "test"):
        return words.line(
            f"trial.{trial.problem}_failed", name=name, cause=causes.cause_of(trial.output, words)
        )
    if trial.problem == "toolchain":
        cause = words.line("trial.not_installed", program=", ".join(trial.missing))
        return words.line("trial.setup_failed", name=name, cause=cause)
    return words.line("trial.found", name=name, tools=", ".join(trial.tools)) if trial.tools else name


def details(words: Words, name: str, trial: Trial) -> list[Text]:
    setup, test, lines = trial.commands.setup, trial.commands.test, []
    if setup:
        state = (
            "untried" if trial.problem == "untried" else "failed" if trial.problem == "setup" else "worked"
        )
        lines.append(words("trial.setup", command=setup, result=words(f"trial.result.{state}")))
    if test:
        lines.append(words("trial.test", command=test, result=_result(words, trial)))
    elif trial.tools and setup:
        lines.append(words("trial.no_test"))
    if trial.missing and trial.problem != "toolchain":
        lines.append(words("trial.left_out", programs=", ".join(trial.missing)))
    if trial.problem == "untried":
        lines.append(words("trial.no_sandbox"))
    return lines


def _result(words: Words, trial: Trial) -> Text:
    run = trial.run
    if run is None or trial.problem == "test":
        return words("trial.result.failed" if run else "trial.result.untried")
    if trial.problem == "slow":
        return words("trial.result.slow", limit=words.duration(run.seconds))
    passed, failed = len(run.named("passed")), len(run.named("failed", "broken"))
    if failed:
        return words("trial.result.some_fail", passed=passed, failed=failed)
    if run.exit_code:
        return words("trial.result.fails", cause=causes.cause_of(run.output, words))
    return words("trial.result.all_pass" if passed else "trial.result.passes", passed=passed)


def cure(words: Words, name: str, trial: Trial) -> Text:
    which = "any" if trial.problem in (None, "untried") else trial.problem
    return words(f"trial.cure.{which}", name=name)


def ruled(turn: EdictTurn, question: Question, action: str) -> None:
    edict = turn.edict
    assert question.step
    found, edict.found_commands = edict.found_commands, None
    if found and action in ("use_commands", "use_setup"):
        kept = found if action == "use_commands" else ProjectCommands(setup=found.setup)
        turn.effects.append(KeepCommands(str(edict.project), kept))
    edict.trial_waived = action in ("proceed", "without_commands")
    turn.run_again(edict.steps[question.step])


def corrected(turn: EdictTurn) -> None:
    """The project's commands have changed, so whatever uses them, or waits because of them, begins again."""
    edict = turn.edict
    edict.found_commands, edict.trial_waived = None, False
    project_tests.catch_up(turn)
    for step in edict.steps.values():
        asked = [question for question in edict.questions.values() if question.step == step.id]
        if isinstance(step.task, USE_THE_COMMANDS) and all(each.kind != "missing" for each in asked):
            turn.withdraw(asked.__contains__)
            turn.run_again(step)
