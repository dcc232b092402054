"""What happens to any docket's step that fails, runs out of money or needs a right (rules F5, G2, G5, G7)."""

from config.roles import AgentId
from config.words import code, dollars
from pipeline.rules import events as ev
from pipeline.rules import gist
from pipeline.rules.turn import Turn
from storage.records import tasks
from storage.records.docket import SETUP_NEEDS, Docket, Overspend, Permission, Step
from storage.records.edict import Edict

# A provider may name any wait; past this one we would rather ask it again.
LONGEST_WAIT_S = 3600
MOST_DOUBLINGS = 4


def retry(turn: Turn[Docket], step: Step, fault: ev.Failed) -> bool:
    """Run the step again after a delay, unless its retries have run out."""
    delays = turn.settings.limits.retry_delays_s
    if fault.progressed:
        step.retries = step.costly_outages = 0
    health = turn.court.health.get(step.agent) if step.agent != "workshop" else None
    if step.retries >= len(delays) or (health and health.down_since and not fault.progressed):
        return False
    delay = delays[step.retries] if fault.retry_after is None else min(fault.retry_after, LONGEST_WAIT_S)
    step.retries += 1
    turn.log(step.agent, "retry", f"in {delay:g} s: {fault.detail}")
    turn.run_again(step, delay)
    return True


def ping_for(turn: Turn[Docket], step: Step, stand_in: AgentId) -> None:
    step.waiting = True
    turn.assign(stand_in, tasks.Ping(step=step.id))


def wait_out(turn: Turn[Docket], step: Step) -> None:
    """Nobody can do the step now, so it is tried again later. Work that still goes well is left to run.

    While tries cost money, each wait is twice the last, and the next try begins with a ping.
    """
    delay = turn.settings.limits.outage_delay_s
    if step.failed_at_cost:
        delay *= 2 ** min(step.costly_outages, MOST_DOUBLINGS)
        step.costly_outages += 1
    docket = turn.docket
    turn.say_once(
        "outage", "trouble.outage", agent=turn.words(f"agent.{step.agent}"), detail=gist.explained(step.error)
    )
    if any(docket.runs(other) and not other.error for other in docket.steps.values() if other is not step):
        turn.run_again(step, delay)
    else:
        turn.run_again(step)
        turn.hold("outage", step.error, turn.now + delay)


def hold_for_credentials(turn: Turn[Docket], step: Step, cure: str) -> None:
    turn.run_again(step)
    turn.hold("credentials", cure)
    turn.ask("credentials", turn.words("ask.credentials", cure=cure), ["resume"], shared="credentials")


def hold_for_budget(turn: Turn[Docket], step: Step, over: Overspend) -> None:
    def amount(value: float) -> str:
        return dollars(value) if over.unit == "usd" else turn.words.line("budget_tokens", count=round(value))

    turn.run_again(step)
    turn.hold("budget", f"{over.scope} limit: {over.spent:g} {over.unit} spent", over.resets_at)
    is_edict = isinstance(turn.docket, Edict)
    turn.ask(
        "budget",
        turn.text(f"ask.budget.{over.scope}", spent=amount(over.spent), more=amount(over.base)),
        ["raise", "take"] if is_edict else ["raise"],
        overspend=over,
        grants=True,
        shared=None if over.scope == "edict" else f"budget {over.period} {is_edict}",
    )


def ask_approval(turn: Turn[Docket], step: Step, permission: Permission) -> None:
    docket = turn.docket
    options = ["allow"]
    if isinstance(docket, Edict) and permission.need in ("network", "command", "fetch", *SETUP_NEEDS):
        options = ["allow_once", "allow_edict"]
        if docket.project and permission.need == "network":
            options.append("allow_project")
    step.waiting = True
    text = turn.words(
        f"ask.approval.{'checks' if _is_for_checks(step, permission) else permission.need}",
        where=turn.text("edict_prefix") if turn.edict_id else [],
        agent=turn.words(f"agent.{step.agent}"),
        subject=code(permission.subject),
    )
    turn.ask("approval", text, [*options, "deny"], step=step.id, permission=permission, grants=True)


def _is_for_checks(step: Step, permission: Permission) -> bool:
    return step.agent == "workshop" and permission.need == "command"


def approval_ruled(turn: Turn[Docket], step: Step, permission: Permission, action: str) -> None:
    docket = turn.docket
    (step.denied if action == "deny" else step.granted).append(permission)
    turn.run_again(step)
    if isinstance(docket, Edict) and _is_for_checks(step, permission) and action != "deny":
        commands = [criterion.check for criterion in [*docket.criteria, *docket.probes] if criterion.check]
        docket.approved_checks += [each for each in commands if each in permission.subject]
    if not isinstance(docket, Edict) or action not in ("allow_edict", "allow_project"):
        return
    docket.grants.append(permission.need)
    if action == "allow_project" and docket.project:
        turn.court.online_projects.append(docket.project)
    for question in list(docket.questions.values()):
        if question.step and question.permission and question.permission.need == permission.need:
            del docket.questions[question.id]
            turn.run_again(docket.steps[question.step])
