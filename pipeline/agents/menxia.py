"""menxia reviews plans (rule C3) and rewritten checks (E4), and audits the merged work (E2, E5)."""

from pipeline.agents import answers, briefing
from pipeline.agents.office import Office
from pipeline.model.tools import Phase
from storage.records.tasks import Review, ReviewCheck
from storage.records.work import Integration


def review(office: Office, task: Review) -> Phase:
    edict = office.run.edict
    *earlier, version = edict.versions
    vetoed = None if task.late else briefing.standing_veto(edict, earlier)

    def instructions(fresh: bool) -> str:
        return office.render(
            "phases/review",
            fresh=fresh,
            sandbox=briefing.sandbox(office),
            version=version,
            vetoed=vetoed,
            merged=[] if task.late else [subtask for subtask in edict.subtasks.values() if subtask.merged],
        )

    return briefing.phase(office, "review", answers.REVIEW, instructions)


def review_check(office: Office, task: ReviewCheck) -> Phase:
    subtask = office.run.edict.subtasks[task.subtask]

    def instructions(fresh: bool) -> str:
        return office.render("phases/review_check", sandbox=briefing.sandbox(office), subtask=subtask)

    return briefing.phase(office, "review", answers.REVIEW, instructions, task.subtask)


def audit(office: Office) -> Phase:
    edict = office.run.edict

    def instructions(fresh: bool) -> str:
        return office.render(
            "phases/audit",
            merged=edict.integration or Integration(changed=[]),
            uninspected=edict.uninspected,
        )

    return briefing.phase(office, "audit", answers.AUDIT, instructions)
