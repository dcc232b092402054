"""From a duty to the phase that carries it out."""

from contextlib import ExitStack
from inspect import getmembers, isclass

from config.prompting import PromptError
from pipeline.agents import confirmer, menxia, ministry, shangshu, taizi, xingbu, zhongshu
from pipeline.agents.office import Office
from pipeline.agents.tools import bench, checklist, personnel, petitions, reading, remembering, web
from pipeline.model.loop import converse
from pipeline.model.probe import probe_step
from pipeline.model.schema import schema_of
from pipeline.model.tools import Phase
from pipeline.projects import ProjectError
from pipeline.rules.events import Ending, Failed
from pipeline.run import Run
from pipeline.workshop.errors import SandboxError
from storage import conversations
from storage.records import forms, tasks
from storage.records.base import Record


def warm() -> None:
    """Build the tools' schemas before workers are forked, so that none builds its own."""
    for module in (bench, checklist, personnel, petitions, reading, remembering, web, forms):
        for _, kind in getmembers(module, isclass):
            if issubclass(kind, Record) and kind.__module__ == module.__name__:
                schema_of(kind)
    conversations.entry_reader()


def perform(run: Run) -> Ending:
    """Have the duty's agent do its task, which must be an `AgentTask`."""
    if isinstance(run.duty.task, tasks.Probe):
        return probe_step(run)
    try:
        with ExitStack() as cleanup:
            ending = converse(run, _phase(Office(run, cleanup)))
    except (PromptError, SandboxError) as error:
        return Failed("broken", str(error))
    except ProjectError as error:
        return Failed("transient" if error.transient else "broken", str(error))
    return taizi.with_caveats(run, ending) if isinstance(run.duty.task, tasks.LookInto) else ending


def _phase(office: Office) -> Phase:
    match task := office.run.duty.task:
        case tasks.Triage():
            return taizi.triage(office, task)
        case tasks.LookInto():
            return taizi.look_into(office, task)
        case tasks.Draft():
            return zhongshu.draft(office, task)
        case tasks.RewriteCheck():
            return zhongshu.rewrite_check(office, task)
        case tasks.Review():
            return menxia.review(office, task)
        case tasks.ReviewCheck():
            return menxia.review_check(office, task)
        case tasks.Audit():
            return menxia.audit(office)
        case tasks.Work():
            return ministry.work(office, task)
        case tasks.Inspect():
            return xingbu.inspect(office, task)
        case tasks.Remedy():
            return shangshu.remedy(office, task)
        case tasks.WriteReport():
            return shangshu.report(office)
        case tasks.Confirm():
            return confirmer.confirm(office, task)
        case _:
            raise TypeError(f"No agent does the task {task.kind}.")
