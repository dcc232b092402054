"""zhongshu plans (rules C1 and C4), and rewrites a disputed check (E4)."""

from config.roles import MINISTRIES
from pipeline.agents import answers, briefing
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.protocol import Phase
from storage import roster
from storage.records.tasks import RewriteCheck, WritePlan

LISTING_CHARS = 8_000


def draft(context: AgentContext, task: WritePlan) -> Phase:
    edict = context.attempt.edict
    vetoed = briefing.standing_veto(edict, edict.versions)

    def instructions(fresh: bool) -> str:
        # Only one who is revising their own plan has surely been told how to plan.
        fresh = fresh or not (vetoed and vetoed.author == context.agent)
        return context.render(
            "phases/plan",
            fresh=fresh,
            sandbox=briefing.sandbox(context),
            listing=briefing.listing(context, LISTING_CHARS) if fresh else "",
            specialists=[
                (ministry, name, brief)
                for ministry in MINISTRIES
                for name, brief in roster.in_force(context.attempt.store, ministry).specialists.items()
            ],
            vetoed=vetoed,
        )

    return briefing.phase(context, "plan", answers.PLAN, instructions)


def rewrite_check(context: AgentContext, task: RewriteCheck) -> Phase:
    subtask = context.attempt.edict.subtasks[task.subtask]

    def instructions(fresh: bool) -> str:
        return context.render("phases/rewrite_check", sandbox=briefing.sandbox(context), subtask=subtask)

    return briefing.phase(context, "plan", answers.PLAN, instructions, task.subtask)
