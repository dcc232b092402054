"""From a step to the phase that carries it out."""

from contextlib import ExitStack
from inspect import getmembers, isclass

from config.prompting import PromptError
from pipeline.agents import confirmer, menxia, ministry, shangshu, taizi, xingbu, zhongshu
from pipeline.agents.context import AgentContext
from pipeline.agents.loop import converse
from pipeline.agents.ping import ping_step
from pipeline.agents.tools import agent_changes, checklist, editing, reading, remember, requests, web
from pipeline.agents.tools.protocol import Phase
from pipeline.agents.tools.schema import schema_of
from pipeline.engine.attempt import Attempt
from pipeline.projects import ProjectError
from pipeline.rules.events import Failed, Outcome
from pipeline.sandbox.protocol import SandboxError
from storage import conversations
from storage.records import forms, tasks
from storage.records.base import Record


def warm() -> None:
    """Build the tools' schemas before workers are forked, so that none builds its own."""
    for module in (editing, checklist, agent_changes, requests, reading, remember, web, forms):
        for _, kind in getmembers(module, isclass):
            if issubclass(kind, Record) and kind.__module__ == module.__name__:
                schema_of(kind)
    conversations.entry_reader()


def perform(attempt: Attempt) -> Outcome:
    """Have the step's agent do its task, which must be an `AgentTask`."""
    if isinstance(attempt.step.task, tasks.Ping):
        return ping_step(attempt)
    try:
        with ExitStack() as cleanup:
            outcome = converse(attempt, _phase(AgentContext(attempt, cleanup)))
    except (PromptError, SandboxError) as error:
        return Failed("broken", str(error))
    except ProjectError as error:
        return Failed("transient" if error.transient else "broken", str(error))
    return taizi.with_caveats(attempt, outcome) if isinstance(attempt.step.task, tasks.LookInto) else outcome


def _phase(context: AgentContext) -> Phase:
    match task := context.attempt.step.task:
        case tasks.Triage():
            return taizi.triage(context, task)
        case tasks.LookInto():
            return taizi.look_into(context, task)
        case tasks.WritePlan():
            return zhongshu.draft(context, task)
        case tasks.RewriteCheck():
            return zhongshu.rewrite_check(context, task)
        case tasks.Review():
            return menxia.review(context, task)
        case tasks.ReviewCheck():
            return menxia.review_check(context, task)
        case tasks.Audit():
            return menxia.audit(context)
        case tasks.Work():
            return ministry.work(context, task)
        case tasks.Inspect():
            return xingbu.inspect(context, task)
        case tasks.Remedy():
            return shangshu.remedy(context, task)
        case tasks.WriteReport():
            return shangshu.report(context)
        case tasks.Confirm():
            return confirmer.confirm(context, task)
        case _:
            raise TypeError(f"No agent does the task {task.kind}.")
