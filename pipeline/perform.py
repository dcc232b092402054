"""Hands a step to the agent or the chore that does it."""

from pipeline import agents, chores
from pipeline.rules.events import Ending, Failed
from pipeline.run import Run
from storage.records.tasks import Chore, Probe


def perform(run: Run) -> Ending:
    if run.step.project and run.step.project not in run.settings.projects:
        return Failed("broken", run.words.line("project_gone", name=run.step.project))
    if isinstance(run.duty.task, Chore):
        return chores.perform(run)
    if run.court.is_tripped(run.duty.agent) and not isinstance(run.duty.task, Probe):
        return Failed("breaker", "")
    return agents.perform(run)
