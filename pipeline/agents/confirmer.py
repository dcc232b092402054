"""Whoever is named to confirm a cancel, a petition, a reform or an agent's return (rules A2, F3, F4, G6)."""

from pipeline.agents import answers, briefing
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.protocol import Phase
from storage.records.tasks import Confirm


def confirm(context: AgentContext, task: Confirm) -> Phase:
    subtask = context.attempt.edict.subtasks[task.subtask] if task.subtask else None

    def instructions(fresh: bool) -> str:
        return context.render("phases/confirm", matter=task.matter, subtask=subtask)

    return briefing.phase(context, "confirm", answers.CONFIRM, instructions, task.subtask)
