"""xingbu inspects a subtask's work against the red lines (rule E1). Its own subtasks are in `ministry`."""

from pipeline.agents import answers, briefing
from pipeline.agents.office import Office
from pipeline.model.tools import Phase
from storage.records.tasks import Inspect


def inspect(office: Office, task: Inspect) -> Phase:
    subtask = office.run.edict.subtasks[task.subtask]

    def instructions(fresh: bool) -> str:
        return office.render("phases/inspect", subtask=subtask, found=subtask.verification)

    return briefing.phase(office, "inspect", answers.INSPECTION, instructions, task.subtask)
