"""shangshu settles trouble (rules D5 and G3), and writes the report (E6)."""

from pipeline.agents import answers, briefing
from pipeline.agents.office import Office
from pipeline.model.tools import Phase
from storage.records.tasks import Remedy


def remedy(office: Office, task: Remedy) -> Phase:
    subtask = office.run.edict.subtasks[task.subtask] if task.subtask else None

    def instructions(fresh: bool) -> str:
        return office.render("phases/remedy", subtask=subtask)

    return briefing.phase(office, "remedy", answers.REMEDY, instructions, task.subtask)


def report(office: Office) -> Phase:
    def instructions(fresh: bool) -> str:
        return office.render("phases/report", merged=office.run.edict.integration)

    return briefing.phase(office, "report", answers.REPORT, instructions)
