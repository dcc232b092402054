"""The health of each agent across edicts, and how one that was stopped comes back (rules G5, G6)."""

from config.roles import DEPARTMENTS, Actor, AgentId
from config.words import markdown
from pipeline.rules import events as ev
from pipeline.rules import gist, recovery
from pipeline.rules.turn import Turn
from storage.records import tasks
from storage.records.docket import AgentHealth, Court, Docket, Step
from storage.records.forms import ConfirmForm

FAULTS = 3
WINDOW_S = 300
PINGS = 10
LATE_REVIEW_TRIES = 24
POLL_S = 5


def departments_down(court: Court) -> list[AgentId]:
    return [name for name in DEPARTMENTS if (h := court.health.get(name)) and (h.down_since or h.tripped)]


def down_since(court: Court, agent: Actor) -> float | None:
    return court.health[agent].down_since if agent != "workshop" and agent in court.health else None


def mark_down(turn: Turn[Docket], agent: AgentId, why: str) -> None:
    """Its model does not answer, although another agent's does."""
    health = turn.court.health.setdefault(agent, AgentHealth())
    if health.down_since is None:
        health.down_since = turn.now
        turn.log(agent, "unavailable", why)
        count_fault(turn, agent, why)


def answered(turn: Turn[Docket], step: Step) -> None:
    if step.error:
        turn.trouble_over("outage")
    if step.agent != "workshop" and down_since(turn.court, step.agent):
        turn.court.health[step.agent].down_since = None
        turn.log(step.agent, "available")
        turn.trouble_over(step.agent)
        turn.trouble_over("departments")


def count_fault(turn: Turn[Docket], agent: AgentId, why: str) -> None:
    health = turn.court.health.setdefault(agent, AgentHealth())
    health.faults = [fault for fault in health.faults if turn.now - fault[0] < WINDOW_S] + [(turn.now, why)]
    if len(health.faults) < FAULTS or health.tripped:
        return
    health.tripped, health.probes = True, 0
    turn.log(agent, "breaker_tripped", why)
    turn.say_once(f"breaker-{agent}", "trouble.breaker", agent=turn.words(f"agent.{agent}"), faults=FAULTS)
    if agent in ("libu_hr", "menxia"):
        ping(turn.at_court(), agent)
    else:
        matter = tasks.Reinstatement(agent=agent, faults=[why for _, why in health.faults])
        turn.at_court().assign("libu_hr", tasks.Confirm(matter=matter))


def wait_for_return(turn: Turn[Docket], step: Step) -> None:
    """Look again shortly. Looking calls no model."""
    turn.run_again(step, min(POLL_S, turn.settings.limits.outage_delay_s))


def ping(turn: Turn[Court], agent: AgentId) -> None:
    """Ask whether the agent answers, unless its return is already in hand."""
    for step in turn.court.steps.values():
        if _subject(step) == agent:
            return
    if not any(question.agent == agent for question in turn.court.questions.values()):
        turn.assign(agent, tasks.Ping())


def _subject(step: Step) -> Actor | None:
    match step.task:
        case tasks.Confirm(matter=tasks.Reinstatement(agent=agent)):
            return agent
        case tasks.Ping():
            return step.agent
    return None


def ended(turn: Turn[Court], step: Step, outcome: ev.Outcome) -> None:
    """One of the court's own steps has ended."""
    del turn.court.steps[step.id]
    agent = _subject(step)
    form = outcome.form if isinstance(outcome, ev.Answered) else None
    match step.task, form:
        case tasks.Confirm(matter=tasks.Reform(change=change)), ConfirmForm():
            turn.log("menxia", "late_review", f"{'approved' if form.approve else 'refused'}: {form.reason}")
            if not form.approve:
                turn.say("late_review", agent=turn.words(f"agent.{change.agent}"), why=markdown(form.reason))
        case tasks.Confirm(matter=tasks.Reform()), _:
            turn.court.steps[step.id] = step
            step.retries += 1
            if step.retries >= LATE_REVIEW_TRIES:
                del turn.court.steps[step.id]
                turn.say("late_review_missed")
            turn.run_again(step, recovery.LONGEST_WAIT_S)
        case _ if agent is None or agent == "workshop" or not turn.court.is_tripped(agent):
            pass
        case tasks.Confirm(matter=tasks.Reinstatement(diagnosis=None) as matter), ConfirmForm():
            turn.log("libu_hr", "diagnosis", form.reason, to=agent)
            turn.assign("menxia", tasks.Confirm(matter=matter.model_copy(update={"diagnosis": form.reason})))
        case tasks.Confirm(), ConfirmForm(approve=True):
            reinstate(turn, agent, "menxia", form.reason)
        case tasks.Confirm(), ConfirmForm():
            _ask(turn, agent, form.reason)
        case tasks.Confirm(), _:
            ping(turn, agent)
        case _, None:
            _ping_failed(turn, agent)
        case _:
            reinstate(turn, agent, "taizi", "a probe succeeded")


def _ping_failed(turn: Turn[Court], agent: AgentId) -> None:
    health = turn.court.health[agent]
    health.probes += 1
    if health.probes == 1:
        _ask(turn, agent, health.faults[-1][1])
    if health.probes < PINGS:
        turn.run_again(turn.assign(agent, tasks.Ping()), turn.settings.limits.outage_delay_s)


def _ask(turn: Turn[Court], agent: AgentId, why: str) -> None:
    text = turn.words("ask.breaker", agent=turn.words(f"agent.{agent}"), why=gist.explained(why))
    turn.ask("breaker", text, ["reinstate"], agent=agent, grants=True)


def reinstate(turn: Turn[Court], agent: AgentId, by: str, why: str) -> None:
    turn.court.health[agent] = AgentHealth()
    turn.revoke(lambda step: _subject(step) == agent)
    turn.withdraw(lambda question: question.agent == agent)
    turn.log(by, "reinstated", why, to=agent)
