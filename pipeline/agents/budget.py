"""The limits on an agent's step: money and tokens, checked before each call (rule G7), and time (G1)."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from config.roles import AgentId
from config.settings import local_time
from pipeline.agents.tools.protocol import PhaseName
from pipeline.engine.attempt import Attempt
from pipeline.model.endpoint import endpoint_of
from pipeline.model.prices import is_priced
from pipeline.rules import budgets
from storage import dockets, ledger, preferences
from storage.records.docket import Overspend
from storage.records.edict import Edict
from storage.records.tasks import Work

MAX_TIME_FACTOR = 4
EXTENDED_PHASES = ("answer", "plan", "review", "inspect", "audit")
"""The phases that wait on pages or commands, and so may take `MAX_TIME_FACTOR` times as long."""


def overspend(attempt: Attempt, agent: AgentId) -> Overspend | None:
    """The first limit that has been reached, if any."""
    # A limit that was lowered since this attempt began holds at once.
    attempt = replace(attempt, settings=preferences.in_force(attempt.store, attempt.settings))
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
    """How much of the answer phase's own budget this step has used, from 0 to 1 and beyond."""
    spent, budget = (
        ledger.total(attempt.store, ledger.step_account(attempt.queued.id)),
        attempt.settings.budget,
    )
    return max(spent.usd / budget.answer_usd, spent.unpriced_tokens / budget.answer_tokens)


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
    """The time that one attempt may take, which grows while its tools give results."""

    def __init__(
        self, attempt: Attempt, agent: AgentId, phase: PhaseName, now: Callable[[], float] = time.monotonic
    ) -> None:
        self._now = now
        task, settings = attempt.step.task, attempt.settings
        granted = task.minutes if isinstance(task, Work) else None
        self._span = granted * 60 if granted else settings.timeout_of(agent)
        longest = {"work": settings.limits.work_max_s} | dict.fromkeys(
            EXTENDED_PHASES, self._span * MAX_TIME_FACTOR
        )
        self._most = max(self._span, longest.get(phase, 0))
        self._start = self._now()
        self.deadline = self._start + self._span

    def extend(self) -> None:
        """A tool gave a result, so the phase gets its usual time again, up to the most allowed."""
        self.deadline = min(self._now() + self._span, self._start + self._most)

    @property
    def expired(self) -> bool:
        return self._now() >= self.deadline

    @property
    def fraction_used(self) -> float:
        """How much of the most that may be allowed has passed."""
        return (self._now() - self._start) / self._most
