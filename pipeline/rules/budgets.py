"""Budget raises (rule G7). A raise is a multiple of a limit, and ends when that limit is changed."""

from typing import Literal

from config.settings import Budget
from pipeline.rules.turn import Raised, Turn
from storage.records.docket import Court, Docket, Overspend
from storage.records.edict import Edict

Scope = Literal["edict", "daily", "monthly"]


def limits(budget: Budget, scope: Scope) -> tuple[float, float]:
    """In dollars and in tokens, before any raise."""
    return getattr(budget, f"{scope}_usd"), getattr(budget, f"{scope}_tokens")


def allowance(docket: Edict | Court, budget: Budget, scope: Scope, period: str = "") -> float:
    """The multiple of the limit that may be spent. An edict holds its own; the court, a period's."""
    now = limits(budget, scope)
    if docket.raised_from.get(period, now) != now:
        return 1
    return docket.allowance if isinstance(docket, Edict) else docket.allowances.get(period, 1)


def raise_limit(turn: Turn[Docket], over: Overspend) -> None:
    """Allow the configured amount once more, on top of what is spent."""
    budget, period = turn.settings.budget, over.period
    holder = turn.docket if over.scope == "edict" and isinstance(turn.docket, Edict) else turn.court
    multiple = max(over.spent / over.base + 1, allowance(holder, budget, over.scope, period))
    if isinstance(holder, Edict):
        holder.allowance = multiple
    else:
        for past in [each for each in holder.allowances if each[:7] != period[:7]]:
            forget_raise(holder, past)
        holder.allowances[period] = multiple
        turn.effects.append(Raised(period))
    holder.raised_from[period] = limits(budget, over.scope)
    turn.lift("budget", "emperor")


def period_raised(turn: Turn[Docket], period: str) -> None:
    if any(each.overspend and each.overspend.period == period for each in turn.docket.questions.values()):
        turn.lift("budget", "emperor")


def forget_raise(docket: Edict | Court, period: str = "") -> None:
    """For a limit that is set anew, even to what it was."""
    docket.raised_from.pop(period, None)
    if isinstance(docket, Edict):
        docket.allowance = 1
    else:
        docket.allowances.pop(period, None)
