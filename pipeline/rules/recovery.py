"""What happens to any docket's duty that fails, runs out of money or needs a right (rules F5, G2, G5, G7)."""

from config.roles import AgentId
from config.words import code, dollars
from pipeline.rules import events as ev
from pipeline.rules.turn import Raised, Turn
from storage.records import tasks
from storage.records.docket import Docket, Duty, Overspend, Permission
from storage.records.edict import Edict

# A provider may name any wait; past this one we would rather ask it again.
LONGEST_WAIT_S = 3600


def retry(turn: Turn[Docket], duty: Duty, fault: ev.Failed) -> bool:
    """Run the duty again after a delay, unless its retries have run out."""
    delays = turn.settings.limits.retry_delays_s
    if fault.progressed:
        duty.retries = 0
    health = turn.court.health.get(duty.agent) if duty.agent != "workshop" else None
    if duty.retries >= len(delays) or (health and health.down_since and not fault.progressed):
        return False
    delay = delays[duty.retries] if fault.retry_after is None else min(fault.retry_after, LONGEST_WAIT_S)
    duty.retries += 1
    turn.log(duty.agent, "retry", f"in {delay:g} s: {fault.detail}")
    turn.run_again(duty, delay)
    return True


def probe_for(turn: Turn[Docket], duty: Duty, stand_in: AgentId) -> None:
    duty.waiting = True
    turn.assign(stand_in, tasks.Probe(duty=duty.id))


def wait_out(turn: Turn[Docket], duty: Duty) -> None:
    """Nobody can do the duty now, so it is tried again later. Work that still goes well is left to run."""
    delay = turn.settings.limits.outage_delay_s
    docket = turn.docket
    turn.say_once("outage", "trouble.outage", agent=turn.words(f"agent.{duty.agent}"), detail=duty.error)
    if any(docket.runs(other) and not other.error for other in docket.duties.values() if other is not duty):
        turn.run_again(duty, delay)
    else:
        turn.run_again(duty)
        turn.hold("outage", duty.error, turn.now + delay)


def hold_for_credentials(turn: Turn[Docket], duty: Duty, cure: str) -> None:
    turn.run_again(duty)
    turn.hold("credentials", cure)
    turn.ask("credentials", turn.words("ask.credentials", cure=cure), ["resume"], shared="credentials")


def hold_for_budget(turn: Turn[Docket], duty: Duty, over: Overspend) -> None:
    def amount(value: float) -> str:
        return dollars(value) if over.unit == "usd" else turn.words.line("budget_tokens", count=round(value))

    turn.run_again(duty)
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


def raise_budget(turn: Turn[Docket], over: Overspend) -> None:
    """Allow the configured amount once more, on top of what is spent."""
    allowance = over.spent / over.base + 1
    if over.scope != "edict":
        current = {period: n for period, n in turn.court.allowances.items() if period[:7] == over.period[:7]}
        turn.court.allowances = current | {over.period: max(allowance, current.get(over.period, 1))}
        turn.effects.append(Raised(over.period))
    elif isinstance(turn.docket, Edict):
        turn.docket.allowance = max(allowance, turn.docket.allowance)
    turn.lift("budget", "emperor")


def period_raised(turn: Turn[Docket], period: str) -> None:
    if any(each.overspend and each.overspend.period == period for each in turn.docket.questions.values()):
        turn.lift("budget", "emperor")


def ask_approval(turn: Turn[Docket], duty: Duty, permission: Permission) -> None:
    docket = turn.docket
    options = ["allow"]
    if isinstance(docket, Edict) and permission.need in ("network", "command", "fetch"):
        options = ["allow_once", "allow_edict"]
        if docket.project and permission.need == "network":
            options.append("allow_project")
    duty.waiting = True
    text = turn.words(
        f"ask.approval.{permission.need}",
        where=turn.text("edict_prefix") if turn.edict_id else [],
        agent=turn.words(f"agent.{duty.agent}"),
        subject=code(permission.subject),
    )
    turn.ask("approval", text, [*options, "deny"], duty=duty.id, permission=permission, grants=True)


def approval_ruled(turn: Turn[Docket], duty: Duty, permission: Permission, action: str) -> None:
    docket = turn.docket
    (duty.denied if action == "deny" else duty.granted).append(permission)
    turn.run_again(duty)
    if not isinstance(docket, Edict) or action not in ("allow_edict", "allow_project"):
        return
    docket.grants.append(permission.need)
    if action == "allow_project" and docket.project:
        turn.court.online_projects.append(docket.project)
    for question in list(docket.questions.values()):
        if question.duty and question.permission and question.permission.need == permission.need:
            del docket.questions[question.id]
            turn.run_again(docket.duties[question.duty])
