"""zhongshu plans (rules C1 and C4), and rewrites a disputed check (E4)."""

from config.roles import MINISTRIES
from pipeline.agents import answers, briefing
from pipeline.agents.office import Office
from pipeline.model.tools import Phase
from storage import roster
from storage.records.tasks import Draft, RewriteCheck

LISTING_CHARS = 8_000


def draft(office: Office, task: Draft) -> Phase:
    edict = office.run.edict
    vetoed = briefing.standing_veto(edict, edict.versions)

    def instructions(fresh: bool) -> str:
        # Only one who is revising their own plan has surely been told how to plan.
        fresh = fresh or not (vetoed and vetoed.author == office.agent)
        return office.render(
            "phases/plan",
            fresh=fresh,
            sandbox=briefing.sandbox(office),
            listing=briefing.listing(office, LISTING_CHARS) if fresh else "",
            specialists=[
                (ministry, name, brief)
                for ministry in MINISTRIES
                for name, brief in roster.in_force(office.run.store, ministry).specialists.items()
            ],
            vetoed=vetoed,
        )

    return briefing.phase(office, "plan", answers.PLAN, instructions)


def rewrite_check(office: Office, task: RewriteCheck) -> Phase:
    subtask = office.run.edict.subtasks[task.subtask]

    def instructions(fresh: bool) -> str:
        return office.render("phases/rewrite_check", sandbox=briefing.sandbox(office), subtask=subtask)

    return briefing.phase(office, "plan", answers.PLAN, instructions, task.subtask)
