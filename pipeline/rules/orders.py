"""What the emperor can do to an edict at any time (rules A2, A3, A5, B5, B7, G4)."""

from config.roles import AgentId
from config.words import markdown
from pipeline.rules import closing, planning, pull_requests, remedies
from pipeline.rules import events as ev
from pipeline.rules.states import CONFIRMERS
from pipeline.rules.turn import EdictTurn
from storage.records import tasks
from storage.records.edict import State
from storage.records.forms import ConfirmForm


def obey(turn: EdictTurn, order: ev.Order) -> None:
    edict = turn.edict
    match order:
        case ev.SendFiles():
            _send_files(turn)
        case ev.ShowDiff():
            _show_diff(turn)
        case ev.Cancel() if pull_requests.is_followed(edict):
            pull_requests.stop_following(turn)
        case ev.Retry() | ev.Resume() if edict.pull_request and edict.pull_request.state != "merged":
            turn.say("github.looking", number=edict.pull_request.link.number)
            pull_requests.look_now(turn)
        case _ if not edict.open:
            turn.log("emperor", "order_refused", f"{type(order).__name__}: the edict is {edict.state}")
            turn.say("order.closed", state=turn.words(f"state.{edict.state}"))
        case ev.Cancel(words=None):
            _cancel(turn)
        case ev.Cancel(words=str(words)):
            _propose_cancel(turn, words)
        case ev.Pause():
            _pause(turn)
        case ev.Resume():
            lifted = [
                turn.lift(reason, "emperor") for reason in ("paused", "cancelling", "credentials", "outage")
            ]
            _answer(turn, any(lifted), "order.resumed")
        case ev.Retry():
            _answer(turn, _retry(turn), "order.retrying")
        case ev.Hasten():
            edict.priority = "P0"
            turn.log("emperor", "urgent")
            turn.say("order.urgent")
        case ev.Kill(agent):
            _kill(turn, agent)
        case ev.Amend():
            amend(turn, order)


def _answer(turn: EdictTurn, done: bool, key: str) -> None:
    if done and not turn.edict.holds:
        turn.say(key)
    elif turn.edict.held:
        turn.say("order.held", reason=turn.words(f"hold.{turn.edict.held}"))
    else:
        turn.say("order.waits" if turn.edict.questions else "order.running")


def _send_files(turn: EdictTurn) -> None:
    edict = turn.edict
    if edict.report and edict.report.deliverables:
        closing.send(turn, edict.report.deliverables, original=True)
    elif edict.head is None:
        turn.say("no_work_yet")
    elif not any(step.task == tasks.Gather() for step in edict.steps.values()):
        turn.assign("workshop", tasks.Gather())


def _show_diff(turn: EdictTurn) -> None:
    edict = turn.edict
    if edict.report and edict.integration and edict.integration.short_diff and not edict.unmerged:
        closing.diffed(turn, edict.integration.short_diff, None)
    elif edict.head == edict.start and not edict.unmerged:
        closing.diffed(turn, "", None)
    elif not any(map(planning.shows_diff, edict.steps.values())):
        turn.assign("workshop", tasks.Gather(as_diff=True))


def _cancel(turn: EdictTurn) -> None:
    if (turn.edict.state, State.CANCELLED) in CONFIRMERS and "cancelling" not in turn.edict.holds:
        ask_to_cancel(turn)
    else:
        closing.cancel(turn, "emperor", "cancelled")


def ask_to_cancel(turn: EdictTurn) -> None:
    if "cancelling" not in turn.edict.holds:
        turn.hold("cancelling", "the emperor is asked to confirm", by="emperor")
        turn.ask("cancel", turn.text("ask.cancel"), ["cancel", "carry_on"])


def _propose_cancel(turn: EdictTurn, words: str) -> None:
    """taizi has read a wish to cancel into plain words, which is not the same as being told."""
    edict = turn.edict
    has_confirmer = (edict.state, State.CANCELLED) in CONFIRMERS
    if edict.parked and edict.parked.target is State.CANCELLED:
        turn.say("order.cancel_proposed", agent=turn.words(f"agent.{edict.parked.confirmer}"))
    elif has_confirmer and not edict.holds:
        confirmer = turn.park(State.CANCELLED, "taizi", words)
        turn.assign(confirmer, tasks.Confirm(matter=tasks.Cancellation(words=words)))
        turn.say("order.cancel_proposed", agent=turn.words(f"agent.{confirmer}"))
    elif has_confirmer or edict.parked or any(subtask.work for subtask in edict.subtasks.values()):
        # Work is at stake, and there is no confirmer, or none can run while the edict is held.
        ask_to_cancel(turn)
    else:
        closing.cancel(turn, "taizi", words)


def cancel_confirmed(turn: EdictTurn, agent: str, answer: ConfirmForm) -> None:
    turn.log(agent, "confirm", f"cancel {'approved' if answer.approve else 'refused'}: {answer.reason}")
    if answer.approve:
        closing.cancel(turn, agent, answer.reason)
    else:
        turn.unpark(agent, answer.reason)
        turn.say("order.cancel_refused", agent=turn.words(f"agent.{agent}"), why=markdown(answer.reason))


def drop_proposed_cancel(turn: EdictTurn, by: str, why: str) -> None:
    parked = turn.edict.parked
    if parked and parked.target is State.CANCELLED:
        turn.revoke(lambda step: isinstance(step.task, tasks.Confirm) and step.task.matter.kind == "cancel")
        turn.unpark(by, why)


def _pause(turn: EdictTurn) -> None:
    if "paused" in turn.edict.holds:
        _answer(turn, False, "")
        return
    turn.hold("paused", "by the emperor", by="emperor")
    turn.ask("paused", turn.text("ask.paused"), ["resume", "cancel"])


def _retry(turn: EdictTurn) -> bool:
    edict = turn.edict
    before = len(turn.effects)
    drop_proposed_cancel(turn, "emperor", "retry")
    for reason in "paused", "credentials", "outage":
        turn.lift(reason, "emperor")
    for question in list(edict.questions.values()):
        if question.kind in ("stalled", "trial", "escalation", "audit"):
            del edict.questions[question.id]
            turn.log("emperor", "retry", question.kind)
            if question.step:
                turn.replace(edict.steps[question.step])
            else:
                remedies.try_again(turn, question.subtask, "")
    for step in edict.steps.values():
        if step.not_before > turn.now and not step.waiting:
            turn.log("emperor", "retry", step.task.kind)
            turn.run_again(step)
    return len(turn.effects) > before


def _kill(turn: EdictTurn, agent: AgentId) -> None:
    steps = turn.edict.steps.values()
    victims = [step for step in steps if step.agent == agent and not isinstance(step.task, tasks.Ping)]
    for step in victims:
        turn.log("emperor", "kill", step.task.kind, to=agent)
        if isinstance(step.task, tasks.Work):
            subtask = turn.edict.subtasks[step.task.subtask]
            subtask.trouble = f"The emperor stopped your predecessor. {step.error}\n{subtask.trouble}".strip()
        turn.replace(step)
    turn.say("order.killed" if victims else "order.not_at_work", agent=turn.words(f"agent.{agent}"))


def amend(turn: EdictTurn, order: ev.Amend) -> None:
    edict = turn.edict
    drop_proposed_cancel(turn, "emperor", "amended")
    edict.instructions.append(order.text)
    turn.log("emperor", "amend", order.text)
    turn.lift("paused", "emperor")
    turn.lift("cancelling", "emperor")
    turn.say("order.amended")
    if edict.start is None:
        edict.mode, edict.versions = "full", []
        edict.attachments += order.files
        for step in edict.steps.values():
            if not step.waiting:
                turn.run_again(step)
    else:
        edict.late_files += order.files
        gist = f" taizi reads them as: {order.gist}" if order.gist and order.gist != order.text else ""
        planning.replan(turn, "emperor", planning.AMENDED + gist)
