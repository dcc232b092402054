"""shangshu settles trouble (rules D5 and G3), and writes the report (E6)."""

from pipeline.agents import answers, briefing
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.protocol import Phase
from storage.records.tasks import Remedy


def remedy(context: AgentContext, task: Remedy) -> Phase:
    subtask = context.attempt.edict.subtasks[task.subtask] if task.subtask else None

    def instructions(fresh: bool) -> str:
        return context.render("phases/remedy", subtask=subtask)

    return briefing.phase(context, "remedy", answers.REMEDY, instructions, task.subtask)


def report(context: AgentContext) -> Phase:
    def instructions(fresh: bool) -> str:
        return context.render("phases/report", merged=context.attempt.edict.integration)

    return briefing.phase(context, "report", answers.REPORT, instructions)
