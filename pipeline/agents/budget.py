"""The limits on an agent's step: money and tokens, checked before each call (rule G7), and time (G1)."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from config.roles import AgentId
from config.settings import local_time
from pipeline.engine.attempt import Attempt
from pipeline.model.endpoint import endpoint_of
from pipeline.model.prices import is_priced
from pipeline.rules import budgets, time_limits
from storage import dockets, ledger, preferences
from storage.records.docket import Overspend
from storage.records.edict import Edict


def overspend(attempt: Attempt, agent: AgentId) -> Overspend | None:
    """The first limit that has been reached, if any."""
    # A limit that was lowered since this attempt began holds at once.
    budget = preferences.in_force(attempt.store, attempt.settings).budget
    attempt = replace(attempt, settings=attempt.settings.model_copy(update={"budget": budget}))
    if _reached(attempt, agent) is None:
        return None
    # The emperor may have raised it since this attempt began, and must not be asked twice.
    current = replace(
        attempt,
        docket=dockets.load(attempt.store, attempt.docket.key) or attempt.docket,
        court=dockets.court(attempt.store),
    )
    return _reached(current, agent)


def answer_share(attempt: Attempt) -> float:
    budget = attempt.settings.budget
    return share_spent(attempt, attempt.queued.id, budget.answer_usd, budget.answer_tokens)


def share_spent(attempt: Attempt, account: str, usd: float, tokens: float) -> float:
    """How much a look-up or a debate has used of its own budget, from 0 to 1 and beyond."""
    spent = ledger.total(attempt.store, ledger.step_account(account))
    return max(spent.usd / usd, spent.unpriced_tokens / tokens)


def _reached(attempt: Attempt, agent: AgentId) -> Overspend | None:
    budget, now = attempt.settings.budget, local_time(attempt.settings, time.time())
    accounts: dict[budgets.Scope, str] = {"daily": ledger.day(now), "monthly": ledger.month(now)}
    edict = attempt.docket if isinstance(attempt.docket, Edict) else None
    if edict:
        accounts = {"edict": ledger.edict_account(edict.id), **accounts}
    spends = ledger.totals(attempt.store, accounts.values())
    for (scope, account), spend in zip(accounts.items(), spends, strict=True):
        period, resets_at = ("", None) if scope == "edict" else (account, _next_start(scope, now))
        usd, tokens = budgets.limits(budget, scope)
        allowance = budgets.allowance(edict if edict and not period else attempt.court, budget, scope, period)
        dollars = Overspend(
            scope=scope, period=period, unit="usd", spent=spend.usd, base=usd, resets_at=resets_at
        )
        if spend.usd >= usd * allowance:
            return dollars
        unpriced = spend.unpriced_tokens
        if unpriced >= tokens * allowance and not is_priced(endpoint_of(attempt.settings, agent)):
            return dollars.model_copy(update={"unit": "tokens", "spent": unpriced, "base": tokens})
    return None


def _next_start(scope: Literal["daily", "monthly"], now: datetime) -> float:
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if scope == "daily":
        return (midnight + timedelta(days=1)).timestamp()
    return (midnight.replace(day=1) + timedelta(days=32)).replace(day=1).timestamp()


class Clock:
    """The time of one attempt. Only silence counts against it, until it has run for its longest."""

    def __init__(self, attempt: Attempt, now: Callable[[], float] = time.monotonic) -> None:
        self._now, self._start = now, now()
        self._silence_s = time_limits.silence_s(attempt.settings, attempt.docket, attempt.step)
        self.longest_s = time_limits.attempt_s(attempt.settings, attempt.docket, attempt.step)

    @property
    def deadline(self) -> float:
        """By when a model that is asked now must have begun its reply."""
        return self._now() + self._silence_s

    @property
    def expired(self) -> bool:
        return self.fraction_used >= 1

    @property
    def fraction_used(self) -> float:
        return (self._now() - self._start) / self.longest_s
