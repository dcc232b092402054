"""Routes what a step reports, and what the clock does, to the rule that deals with it."""

from typing import cast

from config.settings import Settings
from pipeline.rules import (
    breakers,
    closing,
    debate,
    dispatch,
    failures,
    fallback,
    gates,
    intake,
    issues,
    mcp,
    orders,
    planning,
    pull_requests,
    recovery,
    remedies,
    requests,
    time_limits,
    triage,
    trial,
    voice,
    watches,
)
from pipeline.rules import events as ev
from pipeline.rules.turn import EdictTurn, Remind, Tally, Turn
from storage.records import forms, tasks
from storage.records.docket import Court, Desk, Docket, QueuedStep, Step, Watch
from storage.records.edict import Edict

# A step ends itself on time. These only bound one that has hung.
GRACE_S = 60
RUNS_OF_A_CHECK = 5
WATCH_RANK = 300


def step_for(docket: Docket, step: Step, settings: Settings) -> QueuedStep:
    """How the step is to be queued: by priority, then by critical path (rules B7, D1)."""
    task = step.task
    project, rank = task.project if isinstance(task, tasks.LookInto) else None, 0
    if isinstance(docket, Edict):
        project = docket.project
        path = dispatch.critical_path(docket, task.subtask) if isinstance(task, tasks.Work) else 0
        rank = int(docket.priority[1]) * 100 - 1 - min(path, 99)
    elif isinstance(docket, Watch):
        # Someone who has just written waits for an answer, and nobody waits for a watch.
        rank = WATCH_RANK
    limits, command_s = settings.limits, settings.command_limit_s(project)
    if step.agent == "workshop":
        checks = len(docket.criteria + docket.probes) if isinstance(docket, Edict) else 0
        limit_s = limits.work_max_s + command_s * max(checks, 1) * RUNS_OF_A_CHECK
    else:
        reply_s = max(limits.reply_max_s * docket.time_factor, time_limits.silence_s(settings, docket, step))
        limit_s = time_limits.attempt_s(settings, docket, step) + reply_s + command_s
    return QueuedStep(
        id=step.id,
        docket=docket.key,
        actor=step.agent,
        limit_s=limit_s + GRACE_S,
        not_before=step.not_before,
        rank=rank,
        needs_slot=isinstance(task, tasks.Work),
        project=project,
        at_home=isinstance(task, tasks.Publish | tasks.Unpublish | tasks.RunHostAction | tasks.GitHubTask),
    )


def report(turn: Turn[Docket], step: Step, event: ev.Interim) -> str | None:
    """Returns the reason if the rules refuse."""
    match event, step.task:
        case ev.Noted(action, reason), _:
            turn.log(step.agent, action, reason)
        case ev.GrantUsed(permission), _:
            step.granted = [each for each in step.granted if each != permission]
            turn.log(step.agent, "grant_used", f"{permission.need}: {permission.subject}")
        case ev.McpCallBegun(call), _:
            mcp.begun(turn, step, call)
        case ev.McpCallEnded(result), _:
            mcp.ended(turn, step, result)
        case ev.Troubled(trouble, text), _:
            turn.say_once(trouble, "trouble.other", text=text)
        case ev.TrialBegun(found), _ if isinstance(turn, EdictTurn):
            trial.begun(turn, found)
        case ev.SetupRuled(setup), _ if isinstance(turn, EdictTurn):
            turn.edict.keep_setup(setup, step)
            turn.log(step.agent, "setup_allowed" if setup.allowed else "setup_refused", setup.work.commit)
        case ev.HostActionBegun(), tasks.RunHostAction() as task:
            task.begun = True
            turn.log("engine", "errand_begun", task.offer.command)
        case _, tasks.Work(subtask=id) if isinstance(turn, EdictTurn):
            return requests.reported(turn, turn.edict.subtasks[id], event)
    return None


def finish(turn: Turn[Docket], step: Step, outcome: ev.Outcome) -> None:
    if isinstance(outcome, ev.Answered):
        breakers.answered(turn, step)
        fallback.answered(turn, step, outcome)
        if not isinstance(step.task, tasks.Ping):
            turn.effects.append(Tally(step.agent, "answers"))
    if isinstance(turn.docket, Court):
        breakers.ended(turn.at_court(), step, outcome)
        return
    match outcome:
        case ev.OverBudget(overspend):
            recovery.hold_for_budget(turn, step, overspend)
        case ev.NeedsApproval(permission):
            recovery.ask_approval(turn, step, permission)
        case ev.Trial() if isinstance(turn, EdictTurn):
            trial.ask(turn, step, outcome)
        case _ if isinstance(step.task, tasks.Ping):
            _pinged(turn, step, isinstance(outcome, ev.Answered))
        case ev.Transcribed() | ev.Failed() if isinstance(step.task, tasks.Transcribe):
            voice.ended(cast(Turn[Desk], turn), step, outcome)
        case ev.Answered() | ev.DebateSpent() if isinstance(step.task, tasks.Debate):
            debate.ended(cast(Turn[Desk], turn), step, outcome)
        case _ if isinstance(step.task, tasks.CheckServers):
            mcp.checked(turn, step, outcome)
        case ev.PullRequestSeen():
            pull_requests.looked(cast(EdictTurn, turn), step, outcome)
        case ev.Failed(kind, detail) if isinstance(step.task, tasks.WatchPullRequest):
            pull_requests.could_not_look(cast(EdictTurn, turn), step, detail, lasting=kind == "broken")
        case ev.Failed():
            _failed(turn, step, outcome)
        case _ if isinstance(turn, EdictTurn):
            del turn.docket.steps[step.id]
            _succeeded(turn, step, outcome)
        case ev.MessagesSplit():
            del turn.docket.steps[step.id]
            triage.split(cast(Turn[Desk], turn), step, outcome)
        case ev.SourcesRead():
            del turn.docket.steps[step.id]
            watches.read(cast(Turn[Watch], turn), outcome)
        case ev.Answered(form) if isinstance(turn.docket, Watch):
            del turn.docket.steps[step.id]
            watches.answered(cast(Turn[Watch], turn), form)
        case ev.Answered(form):
            del turn.docket.steps[step.id]
            triage.answered(cast(Turn[Desk], turn), step, form)


def _failed(turn: Turn[Docket], step: Step, fault: ev.Failed) -> None:
    if fault.kind != "breaker":
        step.error, step.failed_at_cost = fault.detail, fault.billed
        turn.log(step.agent, "fault", f"{fault.kind}: {fault.detail}")
    # One debater's bad key must not hold up the whole chat.
    if fault.kind == "credentials" and not isinstance(step.task, tasks.Debate):
        recovery.hold_for_credentials(turn, step, fault.detail)
    elif fallback.takes_over(turn, step, fault) or (
        fault.kind == "transient"
        and not isinstance(step.task, tasks.RunHostAction)
        and recovery.retry(turn, step, fault)
    ):
        pass
    elif isinstance(turn, EdictTurn):
        failures.failed(turn, step, fault)
    elif isinstance(step.task, tasks.Debate):
        debate.ended(cast(Turn[Desk], turn), step, fault)
    elif isinstance(turn.docket, Watch):
        watches.failed(cast(Turn[Watch], turn), step, fault)
    else:
        triage.failed(cast(Turn[Desk], turn), step, fault)


def _pinged(turn: Turn[Docket], ping: Step, answers: bool) -> None:
    assert isinstance(ping.task, tasks.Ping) and ping.task.step and ping.agent != "workshop"
    del turn.docket.steps[ping.id]
    step = turn.docket.steps[ping.task.step]
    if not answers:
        recovery.wait_out(turn, step)
    elif isinstance(turn, EdictTurn):
        failures.pinged(turn, step, ping.agent)
    else:
        triage.pinged(cast(Turn[Desk], turn), step)


def _succeeded(turn: EdictTurn, step: Step, outcome: ev.Outcome) -> None:
    subtasks = turn.edict.subtasks
    match step.task, outcome:
        case tasks.Work(subtask=id), ev.Answered(forms.WorkForm() as work, out_of_turns):
            gates.submitted(turn, subtasks[id], work, out_of_turns)
        case _, ev.Answered(form):
            _answered(turn, step, form)
        case tasks.Work(subtask=id), (
            ev.HelpWanted() | ev.Disputed() | ev.LeaveAsked() | ev.Stuck()
        ) as request:
            requests.requested(turn, subtasks[id], request)
        case tasks.ReadGitHub(), ev.GitHubRead() as found:
            issues.read(turn, found)
        case tasks.Prepare(), ev.Prepared(tree, slow_tests):
            intake.prepared(turn, tree, slow_tests)
        case tasks.Baseline(), ev.Baselined(checks):
            planning.baselined(turn, checks)
        case tasks.Verify(subtask=id), ev.Verified(verification):
            gates.verified(turn, subtasks[id], verification)
        case tasks.Merge(subtask=id), ev.Merged(head):
            gates.merged(turn, subtasks[id], head)
        case tasks.Merge(subtask=id), ev.Conflicted(paths, work):
            gates.conflicted(turn, subtasks[id], paths, work)
        case tasks.CatchUp(subtask=id), ev.CaughtUp(head, files, conflicts):
            dispatch.caught_up(turn, subtasks[id], head, files, conflicts)
        case tasks.Integrate(), ev.Integrated(integration):
            closing.integrated(turn, integration)
        case tasks.Publish(), ev.Published(publication):
            closing.deliver(turn, publication)
        case tasks.Unpublish(), ev.Unpublished(kept):
            closing.unpublished(turn, kept)
        case tasks.Gather(), ev.Diffed(text, file):
            closing.diffed(turn, text, file)
        case tasks.Gather(), ev.Gathered(files):
            closing.gathered(turn, files)
        case tasks.RunHostAction(offer=offer), ev.HostActionRan(ok, output) as ran:
            pull_requests.pushed(turn, offer, ran)
            closing.host_action_ran(turn, offer, ok, output)
            pull_requests.after_push(turn, ran)
        case _:
            raise TypeError(f"A {step.task.kind} step cannot end in {type(outcome).__name__}.")


def _answered(turn: EdictTurn, step: Step, form: forms.Form) -> None:
    assert step.agent != "workshop"
    agent, subtasks = step.agent, turn.edict.subtasks
    match step.task, form:
        case tasks.WritePlan(), forms.Plan() as plan:
            planning.drafted(turn, agent, plan)
        case tasks.WritePlan() as writing, forms.AskForm() as question:
            planning.asked(turn, writing, question)
        case tasks.Review(late=late), forms.ReviewForm() as review:
            (closing.reviewed_late if late else planning.reviewed)(turn, review)
        case tasks.Inspect(subtask=id), forms.InspectionForm() as inspection:
            gates.inspected(turn, subtasks[id], inspection)
        case tasks.Remedy() as task, forms.RemedyForm() as remedy:
            remedies.apply(turn, agent, task, remedy)
        case tasks.RewriteCheck() as dispute, forms.Plan() as plan:
            requests.check_rewritten(turn, agent, dispute, plan)
        case tasks.ReviewCheck() as rewriting, forms.ReviewForm() as review:
            requests.check_reviewed(turn, rewriting, review)
        case tasks.WriteReport(), forms.ReportForm() as account:
            closing.reported(turn, agent, account)
        case tasks.Audit(), forms.AuditForm() as audit:
            closing.audited(turn, audit)
        case tasks.Confirm(matter=tasks.Cancellation()), forms.ConfirmForm() as answer:
            orders.cancel_confirmed(turn, agent, answer)
        case tasks.Confirm() as petition, forms.ConfirmForm() as answer:
            requests.leave_answered(turn, agent, petition, answer)
        case _:
            raise TypeError(f"A {step.task.kind} step cannot be answered with {type(form).__name__}.")


def tick(turn: Turn[Docket]) -> None:
    for reason, until in list(turn.docket.holds.items()):
        if until is None or until > turn.now:
            continue
        if reason == "breaker" and isinstance(turn, EdictTurn):
            intake.admit(turn)
        else:
            turn.lift(reason)
    for question in turn.docket.questions.values():
        if question.remind_at is not None and question.remind_at <= turn.now:
            question.remind_at = None
            turn.log("taizi", "remind", question.kind, "taizi", "emperor")
            if question.decision:
                turn.effects.append(Remind(question.decision))
