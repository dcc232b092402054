"""An edict's duty has failed: who stands in, who is asked, and what must wait (rules G1, G3, G5)."""

from config.roles import MINISTRIES, AgentId
from config.words import code
from pipeline.rules import breakers, closing, orders, planning, recovery, remedies, requests
from pipeline.rules import events as ev
from pipeline.rules.turn import EdictTurn
from storage.records import tasks
from storage.records.docket import Duty


def failed(turn: EdictTurn, duty: Duty, fault: ev.Failed) -> None:
    """The duty's retries, if it had any, have run out."""
    match duty.task, fault.kind:
        case tasks.Confirm(matter=tasks.Cancellation()), _:
            orders.drop_proposed_cancel(turn, duty.agent, "the confirmer did not answer")
            orders.ask_to_cancel(turn)
        case tasks.Errand(offer=offer), _:
            del turn.edict.duties[duty.id]
            closing.errand_ran(turn, offer, False, fault.detail)
        case tasks.Gather(), _:
            del turn.edict.duties[duty.id]
            turn.say("gather_failed", why=fault.detail)
        case _, "transient" | "breaker" if duty.agent != "workshop":
            _unavailable(turn, duty, tripped=fault.kind == "breaker")
        case _:
            if duty.agent != "workshop":
                breakers.count_fault(turn, duty.agent, fault.detail)
            _unrecoverable(turn, duty, fault)


def _unrecoverable(turn: EdictTurn, duty: Duty, fault: ev.Failed) -> None:
    match duty.task:
        case tasks.Work(subtask=id):
            del turn.edict.duties[duty.id]
            cause: remedies.Cause = "timeout" if fault.kind == "timeout" else "fault"
            requests.cannot_go_on(turn, turn.edict.subtasks[id], cause, fault.detail)
        case _ if fault.kind == "timeout" and not duty.timeouts:
            duty.timeouts += 1
            turn.run_again(duty)
        case tasks.Remedy() as task:
            del turn.edict.duties[duty.id]
            remedies.give_up(turn, task, fault.detail)
        case _:
            duty.waiting = True
            agent = turn.words(f"agent.{duty.agent}")
            text = turn.text("ask.stalled", agent=agent, why=code(remedies.shorten(fault.detail)))
            turn.ask("stalled", text, ["retry", "cancel"], duty=duty.id)


def _unavailable(turn: EdictTurn, duty: Duty, tripped: bool) -> None:
    since = breakers.down_since(turn.court, duty.agent)
    misbehaves = tripped and since is None and duty.agent not in MINISTRIES
    overdue = since is not None and turn.now - since > turn.settings.limits.stand_in_s
    if (stand_in := _stand_in(turn, duty)) and not misbehaves and not overdue:
        recovery.probe_for(turn, duty, stand_in)
    elif tripped:
        breakers.wait_for_return(turn, duty)
    else:
        recovery.wait_out(turn, duty)


def _stand_in(turn: EdictTurn, duty: Duty) -> AgentId | None:
    """Whose model must answer for work to go on without this agent. The inspection and audit have none."""
    ministries = {subtask.spec.assigned_to for subtask in turn.edict.subtasks.values()}
    candidates: tuple[AgentId, ...] = ()
    match duty.agent, duty.task:
        case ("zhongshu", tasks.Draft() | tasks.RewriteCheck()) | ("menxia", tasks.Review(late=False)):
            candidates = ("shangshu",)
        case "shangshu", tasks.Remedy() | tasks.WriteReport() | tasks.Confirm() if len(ministries) == 1:
            candidates = ("taizi",)
        case _, tasks.Work(subtask=id):
            candidates = remedies.neighbours(turn.edict.subtasks[id])
    return next((agent for agent in candidates if not turn.court.is_tripped(agent)), None)


def probed(turn: EdictTurn, duty: Duty, stand_in: AgentId) -> None:
    """The stand-in's model answers, so the trouble is this agent's alone."""
    assert duty.agent != "workshop"
    absent = duty.agent
    if not turn.court.is_tripped(absent):
        breakers.mark_down(turn, absent, duty.error)
    turn.log("taizi", "stand_in", f"degradation, {duty.task.kind}: {duty.error}", absent, stand_in)
    names = {"agent": turn.words.line(f"agent.{absent}"), "stand_in": turn.words.line(f"agent.{stand_in}")}
    if isinstance(duty.task, tasks.Review):
        del turn.edict.duties[duty.id]
        turn.edict.unreviewed = True
        turn.say_once(absent, "trouble.unreviewed", why=duty.error)
        turn.note_for_report("remark.unreviewed")
        turn.hand("zhongshu", "shangshu", "unreviewed plan", "degradation")
        planning.adopt(turn, "taizi", "degradation: walked through unreviewed, with no model call")
        return
    turn.say_once(absent, "trouble.stand_in", why=duty.error, **names)
    turn.note_for_report("remark.stand_in", **names)
    if isinstance(duty.task, tasks.Work):
        subtask = turn.edict.subtasks[duty.task.subtask]
        subtask.failed_by = list(dict.fromkeys([*subtask.failed_by, absent]))
        if len(subtask.failed_by) >= remedies.FAILED_AGENTS:
            del turn.edict.duties[duty.id]
            requests.cannot_go_on(turn, subtask, "fault", duty.error)
            return
        subtask.assigned_to = stand_in
    turn.replace(duty, stand_in)
