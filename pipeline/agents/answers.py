"""The tools by which agents answer. Their names and fields are a fixed contract."""

from config.roles import AgentId
from pipeline.agents.tools.protocol import AnswerTool
from storage.records import forms

TRIAGE = (
    AnswerTool("submit_edict", "Hand an order to the court.", forms.EdictForm),
    AnswerTool("ask_emperor", "Ask what is meant.", forms.AskForm),
    AnswerTool("look_into", "Look something up, then answer.", forms.LookForm),
    AnswerTool("amend_edict", "Change or follow up an edict.", forms.AmendForm),
    AnswerTool("steer_edict", "Pause, resume or cancel an edict.", forms.SteerForm),
)
PLAN = AnswerTool("submit_plan", "Submit the whole plan.", forms.Plan)
REVIEW = AnswerTool("submit_review", "Approve or veto a plan, or a rewritten check.", forms.ReviewForm)
AUDIT = AnswerTool(
    "submit_audit", "Give the verdict on merged work, criterion by criterion.", forms.AuditForm
)
WORK = AnswerTool("submit_work", "Submit your files, as they are now, to be checked.", forms.WorkForm)
INSPECTION = AnswerTool("submit_inspection", "Pass or reject a subtask's work.", forms.InspectionForm)
REMEDY = AnswerTool("submit_remedy", "Order what is to be done about trouble.", forms.RemedyForm)
REPORT = AnswerTool("submit_report", "Submit the report for the emperor.", forms.ReportForm)
CONFIRM = AnswerTool("submit_confirm", "Approve or refuse what you were asked to confirm.", forms.ConfirmForm)

SEATS: dict[AgentId, tuple[AnswerTool, ...]] = {
    "zhongshu": (PLAN, CONFIRM),
    "menxia": (REVIEW, AUDIT, CONFIRM),
    "shangshu": (REMEDY, REPORT, CONFIRM),
    "taizi": (REMEDY, REPORT, CONFIRM),
}


def held_with(agent: AgentId, answer: AnswerTool) -> tuple[AnswerTool, ...]:
    """A conversation's tools cannot change, so one that spans phases holds all their answers (rule H1)."""
    seat = SEATS.get(agent, ())
    return seat if answer in seat else (answer,)
