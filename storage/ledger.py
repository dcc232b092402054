"""What the models have cost. Every figure is a running total, so reading one does not grow with history."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from datetime import date
from typing import Any

from redis.client import Pipeline

from storage.records.report import Spend
from storage.store import Reader, Tx, key

ALL_TIME = "all"
STEP_ACCOUNT_S = 86_400


def day(on: date) -> str:
    """A day's account, such as 2026-12-25. Pass a date in the owner's zone."""
    return f"{on:%Y-%m-%d}"


def month(on: date) -> str:
    return f"{on:%Y-%m}"


def edict_account(edict: int) -> str:
    return f"edict-{edict}"


def step_account(step: str) -> str:
    """What one step has spent over its attempts. It is kept for a day."""
    return f"step-{step}"


def record(
    tx: Tx, spend: Spend, agent: str, on: date, edict: int | None = None, step: str | None = None
) -> None:
    accounts = [ALL_TIME, day(on), month(on)]
    accounts += [] if edict is None else [edict_account(edict)]
    accounts += [] if step is None else [step_account(step)]

    def add(pipe: Pipeline) -> None:
        for figure, amount in asdict(spend).items():
            for account in accounts if amount else ():
                pipe.hincrbyfloat(key("spend", account), f"{agent}:{figure}", amount)
        if step is not None:
            pipe.expire(key("spend", step_account(step)), STEP_ACCOUNT_S)

    tx.write(add)


def by_agent(reader: Reader, account: str = ALL_TIME) -> dict[str, Spend]:
    """An account is `ALL_TIME`, or comes from `day`, `month` or `edict_account`."""
    return _read(reader, [account])[0]


def totals(reader: Reader, accounts: Iterable[str]) -> list[Spend]:
    """Several accounts in one round trip, in the order given."""
    return [sum(agents.values(), Spend()) for agents in _read(reader, accounts)]


def total(reader: Reader, account: str = ALL_TIME) -> Spend:
    return sum(by_agent(reader, account).values(), Spend())


def edict_spend(reader: Reader, edict_id: int) -> Spend:
    return total(reader, edict_account(edict_id))


def _read(reader: Reader, accounts: Iterable[str]) -> list[dict[str, Spend]]:
    found = reader.pages.beside([key("spend", account) for account in accounts], Pipeline.hgetall)
    return [_agents([*zip(old[::2], old[1::2], strict=True), *new.items()]) for old, new in found]


def _agents(fields: Iterable[tuple[bytes, bytes]]) -> dict[str, Spend]:
    agents: defaultdict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(int))
    for field, amount in fields:
        agent, _, figure = field.decode().partition(":")
        agents[agent][figure] += float(amount) if figure in ("usd", "seconds") else round(float(amount))
    return {agent: Spend(**agents[agent]) for agent in sorted(agents)}
