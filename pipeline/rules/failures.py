"""An edict's step has failed: who stands in, who is asked, and what must wait (rules G1, G3, G5)."""

from config.roles import MINISTRIES, AgentId
from config.settings import CODERS
from pipeline.rules import breakers, closing, gist, issues, orders, planning, recovery, remedies, requests
from pipeline.rules import events as ev
from pipeline.rules.turn import EdictTurn
from storage.records import tasks
from storage.records.docket import Step
from storage.records.edict import Subtask


def failed(turn: EdictTurn, step: Step, fault: ev.Failed) -> None:
    """The step's retries, if it had any, have run out."""
    match step.task, fault.kind:
        case tasks.Confirm(matter=tasks.Cancellation()), _:
            orders.drop_proposed_cancel(turn, step.agent, "the confirmer did not answer")
            orders.ask_to_cancel(turn)
        case tasks.RunHostAction(offer=offer), _:
            del turn.edict.steps[step.id]
            closing.host_action_ran(turn, offer, False, fault.detail)
        case tasks.Unpublish(), _:
            del turn.edict.steps[step.id]
            turn.say("branch_may_remain", why=gist.explained(fault.detail))
        case tasks.ReadGitHub(), _:
            issues.unread(turn, step, fault.detail)
        case tasks.Gather(), _:
            del turn.edict.steps[step.id]
            turn.say("gather_failed", why=gist.explained(fault.detail))
        case tasks.Work(subtask=id), "coder":
            _built_in_stands_in(turn, step, turn.edict.subtasks[id], fault)
        case _, "transient" | "breaker" if step.agent != "workshop":
            _unavailable(turn, step, tripped=fault.kind == "breaker")
        case _:
            if step.agent != "workshop":
                breakers.count_fault(turn, step.agent, fault.detail)
            _unrecoverable(turn, step, fault)


def _built_in_stands_in(turn: EdictTurn, step: Step, subtask: Subtask, fault: ev.Failed) -> None:
    """It goes on from the coding agent's last checkpoint. The ministry itself is not at fault."""
    assert step.agent != "workshop"
    name = turn.settings.coder_of(step.agent) or ""
    names = {"coder": CODERS.get(name, name), "agent": _introduced(turn, step.agent)}
    if turn.words.line("remark.coder", **names) not in turn.edict.remarks:
        turn.say("trouble.coder", why=gist.explained(fault.detail), **names)
    turn.note_for_report("remark.coder", **names)
    turn.log("taizi", "stand_in", f"degradation, work: built-in for {name} on {subtask.id}", to=step.agent)
    if fault.by_fallback:
        subtask.coder_failed_on_fallback = True
    else:
        subtask.coder_failed = True
    turn.replace(step)


def _introduced(turn: EdictTurn, agent: AgentId) -> str:
    """Its name and job. A remark is stored as plain text, to which the gateway adds nothing."""
    return turn.words.line(f"agent.{agent}") + turn.words.line(f"job.{agent}")


def _unrecoverable(turn: EdictTurn, step: Step, fault: ev.Failed) -> None:
    match step.task:
        case tasks.Work(subtask=id):
            del turn.edict.steps[step.id]
            cause: remedies.Cause = "timeout" if fault.kind == "timeout" else "fault"
            requests.cannot_go_on(turn, turn.edict.subtasks[id], cause, fault.detail)
        case _ if fault.kind == "timeout" and not step.timeouts:
            step.timeouts += 1
            turn.run_again(step)
        case tasks.Remedy() as task:
            del turn.edict.steps[step.id]
            remedies.give_up(turn, task, gist.gist(fault.detail))
        case _:
            step.waiting = True
            agent = turn.words(f"agent.{step.agent}")
            why = gist.explained(fault.detail)
            if fault.kind == "timeout" and step.agent != "workshop":
                text, options = turn.text("ask.out_of_time", agent=agent, why=why), ["more_time", "retry"]
            else:
                text, options = turn.text("ask.stalled", agent=agent, why=why), ["retry"]
            turn.ask("stalled", text, [*options, "cancel"], step=step.id)


def _unavailable(turn: EdictTurn, step: Step, tripped: bool) -> None:
    since = breakers.down_since(turn.court, step.agent)
    misbehaves = tripped and since is None and step.agent not in MINISTRIES
    overdue = since is not None and turn.now - since > turn.settings.limits.stand_in_s
    if (stand_in := _stand_in(turn, step)) and not misbehaves and not overdue:
        recovery.ping_for(turn, step, stand_in)
    elif tripped:
        breakers.wait_for_return(turn, step)
    else:
        recovery.wait_out(turn, step)


def _stand_in(turn: EdictTurn, step: Step) -> AgentId | None:
    """Whose model must answer for work to go on without this agent. The inspection and audit have none."""
    ministries = {subtask.spec.assigned_to for subtask in turn.edict.subtasks.values()}
    candidates: tuple[AgentId, ...] = ()
    match step.agent, step.task:
        case ("zhongshu", tasks.WritePlan() | tasks.RewriteCheck()) | ("menxia", tasks.Review(late=False)):
            candidates = ("shangshu",)
        case "shangshu", tasks.Remedy() | tasks.WriteReport() | tasks.Confirm() if len(ministries) == 1:
            candidates = ("taizi",)
        case _, tasks.Work(subtask=id):
            candidates = remedies.neighbours(turn.edict.subtasks[id])
    return next((agent for agent in candidates if not turn.court.is_tripped(agent)), None)


def pinged(turn: EdictTurn, step: Step, stand_in: AgentId) -> None:
    """The stand-in's model answers, so the trouble is this agent's alone."""
    assert step.agent != "workshop"
    absent = step.agent
    if not turn.court.is_tripped(absent):
        breakers.mark_down(turn, absent, step.error)
    turn.log("taizi", "stand_in", f"degradation, {step.task.kind}: {step.error}", absent, stand_in)
    names = {"agent": _introduced(turn, absent), "stand_in": _introduced(turn, stand_in)}
    if isinstance(step.task, tasks.Review):
        del turn.edict.steps[step.id]
        turn.edict.unreviewed = True
        turn.say_once(absent, "trouble.unreviewed", why=gist.explained(step.error))
        turn.note_for_report("remark.unreviewed")
        turn.hand("zhongshu", "shangshu", "unreviewed plan", "degradation")
        planning.adopt(turn, "taizi", "degradation: walked through unreviewed, with no model call")
        return
    turn.say_once(absent, "trouble.stand_in", why=gist.explained(step.error), **names)
    turn.note_for_report("remark.stand_in", **names)
    if isinstance(step.task, tasks.Work):
        subtask = turn.edict.subtasks[step.task.subtask]
        subtask.failed_by = list(dict.fromkeys([*subtask.failed_by, absent]))
        if len(subtask.failed_by) >= remedies.FAILED_AGENTS:
            del turn.edict.steps[step.id]
            requests.cannot_go_on(turn, subtask, "fault", step.error)
            return
        subtask.assigned_to = stand_in
    turn.replace(step, stand_in)
