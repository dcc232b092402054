"""xingbu inspects a subtask's work against the red lines (rule E1). Its own subtasks are in `ministry`."""

from pipeline.agents import answers, briefing
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.protocol import Phase
from storage.records.tasks import Inspect


def inspect(context: AgentContext, task: Inspect) -> Phase:
    subtask = context.attempt.edict.subtasks[task.subtask]

    def instructions(fresh: bool) -> str:
        return context.render("phases/inspect", subtask=subtask, found=subtask.verification)

    return briefing.phase(context, "inspect", answers.INSPECTION, instructions, task.subtask)
