"""menxia reviews plans (rule C3) and rewritten checks (E4), and audits the merged work (E2, E5)."""

from pipeline.agents import answers, briefing
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.protocol import Phase
from storage.records.tasks import Review, ReviewCheck
from storage.records.work import Integration


def review(context: AgentContext, task: Review) -> Phase:
    edict = context.attempt.edict
    *earlier, version = edict.versions
    vetoed = None if task.late else briefing.standing_veto(edict, earlier)

    def instructions(fresh: bool) -> str:
        return context.render(
            "phases/review",
            fresh=fresh,
            sandbox=briefing.sandbox(context),
            version=version,
            vetoed=vetoed,
            merged=[] if task.late else [subtask for subtask in edict.subtasks.values() if subtask.merged],
        )

    return briefing.phase(context, "review", answers.REVIEW, instructions)


def review_check(context: AgentContext, task: ReviewCheck) -> Phase:
    subtask = context.attempt.edict.subtasks[task.subtask]

    def instructions(fresh: bool) -> str:
        return context.render("phases/review_check", sandbox=briefing.sandbox(context), subtask=subtask)

    return briefing.phase(context, "review", answers.REVIEW, instructions, task.subtask)


def audit(context: AgentContext) -> Phase:
    edict = context.attempt.edict

    def instructions(fresh: bool) -> str:
        return context.render(
            "phases/audit",
            merged=edict.integration or Integration(changed=[]),
            uninspected=edict.uninspected,
        )

    return briefing.phase(context, "audit", answers.AUDIT, instructions)
