"""Data for the web board's officials page: each agent's figures, budget use and a daily cost chart."""

import time
from dataclasses import dataclass
from datetime import date, timedelta
from math import floor, log10

from bot.officials import Official, ranking
from config.settings import Settings, local_time
from config.words import dollars
from pipeline.rules.budgets import allowance
from storage import dockets, ledger
from storage.records.report import Spend
from storage.store import Reader

DAYS = 30


@dataclass(frozen=True)
class BudgetUse:
    period: str
    spend: Spend
    limit: float


@dataclass(frozen=True)
class Bar:
    day: date
    spend: Spend
    share: float
    """Of the chart's height."""


@dataclass(frozen=True)
class Chart:
    unit: str
    ticks: list[str]
    """The top of the scale, and its middle."""
    bars: list[Bar]


@dataclass(frozen=True)
class OfficialsPage:
    officials: list[Official]
    """Their figures are for all time."""
    this_month: dict[str, Spend]
    """By agent, as /cost gives it."""
    budgets: list[BudgetUse]
    total: Spend
    chart: Chart | None


def read(reader: Reader, settings: Settings) -> OfficialsPage:
    today = local_time(settings, time.time()).date()
    days = [today - timedelta(days=ago) for ago in reversed(range(DAYS))]
    return OfficialsPage(
        officials=ranking(reader, settings),
        this_month=ledger.by_agent(reader, ledger.month(today)),
        budgets=budgets(reader, settings),
        total=ledger.total(reader),
        chart=chart(days, ledger.totals(reader, map(ledger.day, days))),
    )


def budgets(reader: Reader, settings: Settings) -> list[BudgetUse]:
    now, court, budget = local_time(settings, time.time()), dockets.court(reader), settings.budget
    day, month = ledger.day(now), ledger.month(now)
    periods = [
        ("today", day, budget.daily_usd * allowance(court, budget, "daily", day)),
        ("month", month, budget.monthly_usd * allowance(court, budget, "monthly", month)),
    ]
    return [BudgetUse(period, ledger.total(reader, account), limit) for period, account, limit in periods]


def chart(days: list[date], spends: list[Spend]) -> Chart | None:
    """In dollars; in tokens if the models were free or have no price. None if no model was called."""
    priced = any(spend.usd for spend in spends)
    amounts = [spend.usd if priced else spend.tokens for spend in spends]
    if not (most := max(amounts)):
        return None
    power = 10 ** floor(log10(most))
    top = next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= most)
    return Chart(
        unit="usd" if priced else "tokens",
        ticks=[dollars(tick) if priced else f"{tick:,.0f}" for tick in (top, top / 2)],
        bars=[
            Bar(day, spend, amount / top) for day, spend, amount in zip(days, spends, amounts, strict=True)
        ],
    )
