"""Why a well-typed form cannot be accepted. The reasons go back to the model, and count as no strike."""

from config.roles import MINISTRIES
from config.settings import Settings
from pipeline.rules.paths import escapes
from pipeline.rules.plans import TITLE_COLUMNS, check_faults, is_title, plan_faults
from storage.records import forms, tasks
from storage.records.docket import Docket, Step
from storage.records.edict import Edict

MOST_OPTIONS = 6
MOST_PROBES = 8
LIKELIEST = "Plan on the likeliest reading, and say in `objective` what you assumed."


def objections(docket: Docket, step: Step, form: forms.Form, settings: Settings) -> list[str]:
    match step.task, form:
        case tasks.Triage(message=message), _:
            projects = list(settings.projects) if message.sender.role == "emperor" else []
            return _triage(form, projects)
        case _ if isinstance(docket, Edict):
            return _edict(docket, step, form)
    return []


def _triage(form: forms.Form, projects: list[str]) -> list[str]:
    faults = []
    if isinstance(form, forms.EdictForm) and not is_title(form.title):
        faults.append(
            f"The title must say what is to be done, in {TITLE_COLUMNS} columns or more "
            "(a Chinese character counts two). Submit the edict again with a better one."
        )
    if isinstance(form, forms.EdictForm | forms.LookForm) and form.project and form.project not in projects:
        faults.append(
            f"There is no project {form.project!r}. The projects are: {', '.join(projects) or 'none'}. "
            "If the emperor meant one that is not there, tell them so; /project adds one."
        )
    return faults + (_question(form) if isinstance(form, forms.AskForm) else [])


def _question(form: forms.AskForm) -> list[str]:
    if form.question.strip() and len(form.options) <= MOST_OPTIONS:
        return []
    return [f"Ask a question, with at most {MOST_OPTIONS} options."]


def _edict(edict: Edict, step: Step, form: forms.Form) -> list[str]:
    match step.task, form:
        case tasks.WritePlan(), forms.Plan():
            return _plan(edict, step, form)
        case tasks.WritePlan(), forms.AskForm() if step.agent == "zhongshu":
            return (
                [f"The emperor has been asked once already. {LIKELIEST}"]
                if edict.inquiry
                else _question(form)
            )
        case _, forms.AskForm():
            return [f"The emperor cannot be asked now. {LIKELIEST}"]
        case tasks.RewriteCheck(criterion=wanted), forms.Plan():
            if rewritten := [criterion for criterion in form.criteria if criterion.id == wanted]:
                return check_faults(rewritten)
            return [f"Keep the criterion {wanted} in the plan, under that id."]
        case _, forms.ReviewForm(approve=False) if not (_said(form.reasons) and _said(form.suggestions)):
            return ["A veto needs at least one reason and one suggestion."]
        case tasks.Work(subtask=id), forms.WorkForm(complete=True):
            open_items = [item.text for item in edict.subtasks[id].todo if item.status != "done"]
            if open_items:
                return [
                    f"Your checklist has open items: {'; '.join(open_items)}. Finish them and update `todo`."
                ]
        case _, forms.InspectionForm(approve=False) if not form.findings:
            return ["A rejection needs at least one finding, so that the ministry knows what to mend."]
        case _, forms.InspectionForm(probes=probes) if len(probes) > MOST_PROBES:
            return [f"Give at most {MOST_PROBES} probes."]
        case _, forms.InspectionForm(probes=probes):
            return check_faults([forms.Criterion(id=probe.text, **dict(probe)) for probe in probes])
        case tasks.Remedy() as task, forms.RemedyForm():
            return _remedy(edict, task, form)
        case _, forms.AuditForm():
            return _audit(edict, form)
    return []


def _said(lines: list[str]) -> int:
    return sum(bool(line.strip()) for line in lines)


def _plan(edict: Edict, step: Step, plan: forms.Plan) -> list[str]:
    faults = plan_faults(plan, [id for id, subtask in edict.subtasks.items() if subtask.merged])
    if step.agent == "zhongshu" and edict.priority != "P0" and _said(plan.approaches) < 2:
        faults.append("Weigh at least two `approaches`.")
    veto = edict.versions[-1].review if edict.versions and (edict.strikes or edict.must_adopt_view) else None
    if veto and not veto.approve and _said(plan.responses) < _said(veto.reasons):
        faults.append(f"The veto gave {_said(veto.reasons)} reasons. Answer each one in `responses`.")
    return faults


def _remedy(edict: Edict, task: tasks.Remedy, form: forms.RemedyForm) -> list[str]:
    faults = [f"The path {glob!r} is not inside the root." for glob in form.paths if escapes(glob)]
    ids = [id for id, subtask in edict.subtasks.items() if not subtask.helps]
    if task.subtask is None and form.action not in ("replan", "escalate") and form.subtask not in ids:
        faults.append(f"Name the `subtask` that must mend this: one of {', '.join(ids)}.")
    if form.action == "reassign" and form.assigned_to not in (None, *MINISTRIES):
        faults.append("Name the new ministry in `assigned_to`.")
    return faults


def _audit(edict: Edict, form: forms.AuditForm) -> list[str]:
    approved = {forms.ORDER, *(criterion.id for criterion in [*edict.criteria, *edict.probes])}
    unmet = {result.criterion for result in form.results if not result.met}
    judged = {result.criterion for result in form.results if result.evidence.strip()}
    owed = [c.id for c in edict.criteria if not c.check and c.id not in judged | edict.waived_criteria]
    faults = [
        f"{id} is no approved criterion, and an audit adds no requirement. If the emperor did order it, "
        f"give the result under `{forms.ORDER}`."
        for id in sorted(unmet - approved)
    ]
    if form.approve and owed:
        faults.append(f"Give a result, with evidence, for: {', '.join(owed)}.")
    if not form.approve and edict.criteria and not unmet:
        faults.append(
            f"To reject, mark the criterion that is not met, or `{forms.ORDER}`, and give the evidence."
        )
    return faults
