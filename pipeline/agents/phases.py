"""The table of phases: for each kind of task, the prompt, the tools and the form that an agent is given.

`perform` looks a step's task up, and runs the model loop on it. taizi's own phases are in `taizi`.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from config.prompting import PromptError
from config.roles import MINISTRIES, AgentId
from pipeline.agents import briefing, debate, easy_calls, taizi
from pipeline.agents.context import AgentContext
from pipeline.agents.extensions import extend
from pipeline.agents.loop import converse
from pipeline.agents.meter import ping_step, probe_first
from pipeline.agents.tools import registry
from pipeline.agents.tools.function import Declaration
from pipeline.agents.tools.protocol import AnswerTool, Phase, PhaseName, Tool
from pipeline.agents.tools.schema import schema_of
from pipeline.engine.attempt import Attempt
from pipeline.projects import ProjectError
from pipeline.rules import fallback
from pipeline.rules.events import Answered, DebateSpent, Failed, Outcome
from pipeline.sandbox.protocol import SandboxError
from pipeline.sandbox.registry import choose
from storage import conversations, dockets, roster
from storage.records import forms, tasks
from storage.records.work import Integration

PLAN_LISTING_CHARS = 8_000
WORK_LISTING_CHARS = 3_000

PLAN = AnswerTool("submit_plan", "Submit the whole plan.", forms.Plan)
ASK = AnswerTool("ask_emperor", "Ask the one question without which you cannot plan.", forms.AskForm)
REVIEW = AnswerTool("submit_review", "Approve or veto a plan, or a rewritten check.", forms.ReviewForm)
AUDIT = AnswerTool(
    "submit_audit", "Give the verdict on merged work, criterion by criterion.", forms.AuditForm
)
WORK = AnswerTool("submit_work", "Submit your files, as they are now, to be checked.", forms.WorkForm)
INSPECTION = AnswerTool("submit_inspection", "Pass or reject a subtask's work.", forms.InspectionForm)
REMEDY = AnswerTool("submit_remedy", "Order what is to be done about trouble.", forms.RemedyForm)
REPORT = AnswerTool("submit_report", "Submit the report for the emperor.", forms.ReportForm)
CONFIRM = AnswerTool("submit_confirm", "Approve or refuse what you were asked to confirm.", forms.ConfirmForm)

# A conversation's tools cannot change, so one that spans phases holds the answer tools of all (rule H1).
HELD_TOGETHER: dict[AgentId, tuple[AnswerTool, ...]] = {
    "zhongshu": (PLAN, ASK, CONFIRM),
    "menxia": (REVIEW, CONFIRM),
    "shangshu": (REMEDY, REPORT, CONFIRM),
    "taizi": (REMEDY, REPORT, CONFIRM),
}

Values = dict[str, object]


@dataclass(frozen=True)
class PhaseSpec:
    name: PhaseName
    prompt: str
    """A file under config/prompts/phases."""
    answer: AnswerTool
    values: Callable[[AgentContext, Any, bool], Values]
    """The prompt's variables, given the task and whether the conversation is fresh."""
    tools: Sequence[Declaration] = registry.EVERYDAY


def _plan(context: AgentContext, task: tasks.WritePlan, fresh: bool) -> Values:
    edict = context.edict_in_brief
    vetoed = briefing.standing_veto(edict, edict.versions)
    revising = not fresh and vetoed is not None and vetoed.author == context.agent
    listing = "" if revising else briefing.listing(context, PLAN_LISTING_CHARS)
    specialists = [
        (ministry, name, brief)
        for ministry in MINISTRIES
        for name, brief in roster.in_force(context.attempt.store, ministry).specialists.items()
    ]
    return _rules(context) | {
        "fresh": not revising,
        "new_to_planning": context.shown.is_new("how to plan", repr(specialists)),
        "listing": listing if listing and context.shown.is_new("listing", listing) else "",
        "specialists": specialists,
        "vetoed": vetoed,
    }


def _rules(context: AgentContext) -> Values:
    """For a prompt that includes parts/plan_rules."""
    sandbox = briefing.sandbox(context)
    return {"sandbox": sandbox, "rules_are_new": context.shown.is_new("plan rules", sandbox)}


def _subtask(context: AgentContext) -> Values:
    subtask = context.subtask_in_brief
    return {
        "subtask": subtask,
        "subtask_is_new": context.shown.is_new("subtask", subtask.spec.model_dump_json()),
    }


def _diff(context: AgentContext, whole: str) -> Values:
    diff, partial = context.shown.new_in_diff(whole)
    return {"diff": diff, "diff_is_partial": partial}


def _review(context: AgentContext, task: tasks.Review, fresh: bool) -> Values:
    edict = context.edict_in_brief
    *earlier, version = edict.versions
    return _rules(context) | {
        "fresh": fresh,
        "version": version,
        "vetoed": None if task.late else briefing.standing_veto(edict, earlier),
        "merged": [] if task.late else [subtask for subtask in edict.subtasks.values() if subtask.merged],
    }


def _work(context: AgentContext, task: tasks.Work, fresh: bool) -> Values:
    edict, subtask = context.edict_in_brief, context.subtask_in_brief
    needed = subtask.spec.depends_on
    return _subtask(context) | {
        "fresh": fresh,
        "ministries": MINISTRIES,
        "sandbox": briefing.sandbox(context),
        "specialist": context.standing.specialists.get(subtask.spec.specialist or ""),
        "dependencies": [each for each in edict.subtasks.values() if each.id in needed],
        "others": [s for s in edict.subtasks.values() if s.id not in (subtask.id, *needed) and not s.helps],
        "listing": briefing.listing(context, WORK_LISTING_CHARS) if fresh else "",
        "changed": briefing.changed_so_far(context) if fresh else [],
        "notes": context.unread_notes(edict),
    }


def _disputed_check(
    context: AgentContext, task: tasks.RewriteCheck | tasks.ReviewCheck, fresh: bool
) -> Values:
    return _rules(context) | {"subtask": context.subtask_in_brief}


def _inspect(context: AgentContext, task: tasks.Inspect, fresh: bool) -> Values:
    found = context.subtask.verification
    return {
        **_subtask(context),
        **_diff(context, found.diff if found else ""),
        "found": found,
        "can_run": not choose(context.attempt.settings.sandbox.mode).needs_approval,
    }


def _remedy(context: AgentContext, task: tasks.Remedy, fresh: bool) -> Values:
    return {"subtask": context.subtask_in_brief if task.subtask else None}


def _report(context: AgentContext, task: tasks.WriteReport, fresh: bool) -> Values:
    return {"merged": context.edict_in_brief.integration}


def _audit(context: AgentContext, task: tasks.Audit, fresh: bool) -> Values:
    edict = context.edict_in_brief
    merged = edict.integration or Integration(changed=[])
    return _diff(context, merged.diff) | {
        "merged": merged,
        "uninspected": edict.uninspected,
        "objective_is_new": context.shown.is_new("objective", edict.plan.objective if edict.plan else ""),
        "new_criteria": [c.id for c in edict.criteria if context.shown.is_new(f"criterion {c.id}", repr(c))],
    }


def _confirm(context: AgentContext, task: tasks.Confirm, fresh: bool) -> Values:
    return {"matter": task.matter, "subtask": context.subtask_in_brief if task.subtask else None}


PHASES: dict[type, PhaseSpec] = {
    tasks.WritePlan: PhaseSpec("plan", "plan", PLAN, _plan),
    tasks.Review: PhaseSpec("review", "review", REVIEW, _review),
    tasks.Work: PhaseSpec("work", "work", WORK, _work, registry.WORK),
    tasks.RewriteCheck: PhaseSpec("plan", "rewrite_check", PLAN, _disputed_check),
    tasks.ReviewCheck: PhaseSpec("review", "review_check", REVIEW, _disputed_check),
    tasks.Inspect: PhaseSpec("inspect", "inspect", INSPECTION, _inspect),
    tasks.Remedy: PhaseSpec("remedy", "remedy", REMEDY, _remedy),
    tasks.WriteReport: PhaseSpec("report", "report", REPORT, _report),
    tasks.Audit: PhaseSpec("audit", "audit", AUDIT, _audit),
    tasks.Confirm: PhaseSpec("confirm", "confirm", CONFIRM, _confirm),
}


def warm() -> None:
    """Build the tools' schemas before workers are forked, so that none builds its own."""
    answers = [*taizi.TRIAGE_ANSWERS, taizi.NO_NEWS, *(spec.answer for spec in PHASES.values())]
    for model in [*(tool.arguments for tool in registry.ALL), *(answer.form for answer in answers)]:
        schema_of(model)
    conversations.entry_reader()


def perform(attempt: Attempt) -> Outcome:
    """Have the step's agent do its task, which must be an `AgentTask`."""
    return on_serving_provider(attempt, _perform)


def on_serving_provider(attempt: Attempt, work: Callable[[Attempt], Outcome]) -> Outcome:
    """Do the work on the agent's own provider, or on the second one while that serves in its place."""
    if not fallback.serves(attempt.settings, attempt.court, attempt.step.agent, time.time()):
        return work(attempt)
    match outcome := work(replace(attempt, settings=attempt.settings.on_fallback())):
        case Failed(kind="credentials"):
            # Holding the work for this key would keep it from the first provider, when that is back.
            return replace(outcome, kind="transient", outage=True, by_fallback=True)
        case Failed() | Answered():
            return replace(outcome, by_fallback=True)
    return outcome


def _perform(attempt: Attempt) -> Outcome:
    if isinstance(attempt.step.task, tasks.Ping):
        return ping_step(attempt)
    if isinstance(task := attempt.step.task, tasks.Debate) and not debate.is_affordable(attempt, task):
        return DebateSpent()
    if still_down := probe_first(attempt):
        return still_down
    # An easy task goes to taizi's cheaper model first. If that fails, the agent's own is tried.
    if (cheaper := easy_calls.on_taizis_model(attempt)) and not isinstance(
        outcome := _converse(cheaper), Failed
    ):
        return outcome
    return _converse(attempt)


def _converse(attempt: Attempt) -> Outcome:
    try:
        with ExitStack() as cleanup:
            outcome = converse(attempt, _phase(attempt, cleanup))
    except (PromptError, SandboxError) as error:
        return Failed("broken", str(error))
    except ProjectError as error:
        return Failed("transient" if error.transient else "broken", str(error))
    return taizi.with_caveats(attempt, outcome) if isinstance(attempt.step.task, tasks.LookInto) else outcome


def _phase(attempt: Attempt, cleanup: ExitStack) -> Phase:
    match task := attempt.step.task:
        case tasks.Triage():
            context = AgentContext(attempt, cleanup, "triage", registry.TOOL_RIGHTS)
            return extend(taizi.triage(context, task), context, cleanup)
        case tasks.LookInto():
            context = AgentContext(attempt, cleanup, "answer", registry.TOOL_RIGHTS)
            return extend(taizi.look_into(context, task), context, cleanup)
        case tasks.Debate():
            return debate.speech(AgentContext(attempt, cleanup, "debate", registry.TOOL_RIGHTS), task)
        case tasks.JudgeNews():
            return taizi.judge_news(AgentContext(attempt, cleanup, "answer", registry.TOOL_RIGHTS), task)
    spec = PHASES[type(task)]
    context = AgentContext(attempt, cleanup, spec.name, registry.TOOL_RIGHTS)
    return extend(phase_with(context, registry.offered(context, spec.tools)), context, cleanup)


def phase_with(context: AgentContext, tools: Sequence[Tool]) -> Phase:
    """The phase of the context's task, which must be in `PHASES`, with these tools."""
    attempt, task = context.attempt, context.attempt.step.task
    spec, held = PHASES[type(task)], HELD_TOGETHER.get(context.agent, ())
    answers = [spec.answer, ASK] if isinstance(task, tasks.WritePlan) else [spec.answer]

    def instructions(fresh: bool) -> str:
        return context.render(f"phases/{spec.prompt}", **spec.values(context, task, fresh))

    def news() -> str:
        if not isinstance(task, tasks.Work):
            return ""
        return context.unread_notes(attempt.store.get(dockets.EDICTS, attempt.edict.id) or attempt.edict)

    return Phase(
        name=spec.name,
        system=context.system(),
        tools=[*tools, *(held if spec.answer in held else [spec.answer])],
        usable={*(answer.name for answer in answers), *(tool.name for tool in tools)},
        shown=context.shown.digests,
        briefing=lambda: briefing.opening(context, instructions, fresh=True),
        continuation=lambda: briefing.opening(context, instructions, fresh=False),
        objections=context.objections,
        subtask=context.subtask_id,
        news=news,
    )
