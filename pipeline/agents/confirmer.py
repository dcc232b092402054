"""Whoever is named to confirm a cancel, a petition, a reform or an agent's return (rules A2, F3, F4, G6)."""

from pipeline.agents import answers, briefing
from pipeline.agents.office import Office
from pipeline.model.tools import Phase
from storage.records.tasks import Confirm


def confirm(office: Office, task: Confirm) -> Phase:
    subtask = office.run.edict.subtasks[task.subtask] if task.subtask else None

    def instructions(fresh: bool) -> str:
        return office.render("phases/confirm", matter=task.matter, subtask=subtask)

    return briefing.phase(office, "confirm", answers.CONFIRM, instructions, task.subtask)
