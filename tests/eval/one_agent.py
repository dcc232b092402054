"""A trial by one agent: gongbu's model, tool loop and working tools, with no plan, review or gates."""

import time
from contextlib import ExitStack

from pipeline.agents import briefing
from pipeline.agents.context import AgentContext
from pipeline.agents.loop import converse
from pipeline.agents.phases import WORK_LISTING_CHARS
from pipeline.agents.tools import registry
from pipeline.agents.tools.protocol import AnswerTool, Phase
from pipeline.engine.attempt import Attempt
from pipeline.rules.events import Answered, Failed, NeedsApproval, OverBudget
from pipeline.rules.routing import step_for
from storage import dockets, steps
from storage.records.docket import Step
from storage.records.edict import Edict, State, Subtask
from storage.records.forms import SubtaskSpec, WorkForm
from storage.records.tasks import Work
from tests.eval.trial import EDICT, Ending, EvalError, Trial
from tests.support.model_steps import CHAT, EMPEROR

AGENT = "gongbu"
SYSTEM = (
    "You are a careful software engineer, alone in a copy of a repository. Read the code, do all that the "
    "order asks, and test it. Nobody will answer questions. Then call submit_work, and be truthful in it."
)
SUBMIT = AnswerTool("submit_work", "Hand in your files as they are now.", WorkForm)
# A ministry's other tools are its working tools, so a new one reaches both sides.
COURT_TOOLS = {
    *("run_gates", "remember", "review_agents", "report_problem", "send_note", "dispute_check"),
    *("request_help", "request_paths", "request_test_changes", "request_channel"),
    *("propose_action", "propose_change"),
}


def by_one_agent(trial: Trial) -> Ending:
    attempt = _attempt(trial)
    with ExitStack() as cleanup:
        context = AgentContext(attempt, cleanup, "work", registry.TOOL_RIGHTS)
        tools = registry.offered(context, [tool for tool in registry.WORK if tool.name not in COURT_TOOLS])
        opening = (
            f"{trial.task.message}\n\nThe tests run with: {trial.task.test}\n\n"
            f"{briefing.sandbox(context)}\n\n{briefing.listing(context, WORK_LISTING_CHARS)}"
        )
        word = _work(trial, attempt, Phase("work", SYSTEM, [*tools, SUBMIT], lambda: opening))
        return Ending(word == "claimed", word, [context.saved] if context.saved else [])


def _work(trial: Trial, attempt: Attempt, phase: Phase) -> str:
    """It is refused what the court is refused, and like the court it waits out an outage."""
    limits = trial.settings.limits
    delays = iter(limits.retry_delays_s)
    while not trial.out_of_time:
        match converse(attempt, phase):
            case Answered(form=WorkForm(complete=complete)):
                return "claimed" if complete else "unfinished"
            case NeedsApproval(permission):
                attempt.step.denied.append(permission)
            case OverBudget():
                return "reached the cap"
            case Failed(kind="credentials", detail=detail):
                raise EvalError(detail)
            case Failed(kind="transient"):
                time.sleep(next(delays, limits.outage_delay_s))
            case Failed(kind=kind):
                return f"failed: {kind}"
            case other:
                raise AssertionError(f"One agent has nobody to hand this to: {other}")
    return "out of time"


def _attempt(trial: Trial) -> Attempt:
    """The tools keep their checkpoints in an edict, so it gets one, in which it may change any file."""
    order, store = trial.task.message, trial.store
    spec = SubtaskSpec(id="T1", assigned_to=AGENT, description=order, paths=["**"], acceptance_criteria=[])
    subtask = Subtask(spec=spec, assigned_to=AGENT, paths=spec.paths, state="in_progress", start=trial.start)
    step = Step(id="alone", agent=AGENT, task=Work(subtask=spec.id), conversation="alone")
    edict = Edict(
        key=dockets.edict_key(EDICT),
        id=EDICT,
        chat=CHAT,
        sender=EMPEROR,
        title=trial.task.name,
        summary="",
        request=order,
        created_at=time.time(),
        project=trial.task.name,
        state=State.DOING,
        start=trial.start,
        head=trial.start,
        subtasks={spec.id: subtask},
        steps={step.id: step},
    )

    def enqueue(tx):
        dockets.save(tx, edict)
        return steps.enqueue(tx, step_for(edict, step, trial.settings))

    return Attempt(store, trial.settings, store.transact(enqueue), step, edict, dockets.court(store))
