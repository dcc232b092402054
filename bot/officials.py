"""Each agent's health, work done and spending, ranked for /agents and the web board."""

from dataclasses import dataclass
from typing import Literal

from config.roles import AGENTS, AgentId
from config.settings import Settings
from storage import dockets, ledger
from storage.records.docket import AgentHealth
from storage.records.report import Spend
from storage.store import Reader

Condition = Literal["well", "down", "tripped"]


@dataclass(frozen=True)
class Official:
    agent: AgentId
    model: str
    condition: Condition
    last_fault: str | None
    answers: int
    """Steps that it has finished."""
    judged: int
    """Its plans or subtasks that have met a gate."""
    first_pass: int
    """Those of them that passed the first time."""
    spend: Spend
    """`seconds` is the time of its model calls."""

    @property
    def first_pass_rate(self) -> float | None:
        return self.first_pass / self.judged if self.judged else None


def ranking(reader: Reader, settings: Settings) -> list[Official]:
    """All ten: most work first, then the best first-pass rate, the fewest tokens and the least time.

    Pass the settings with the chat's preferences in force.
    """
    tallies, spending, court = dockets.tallies(reader), ledger.by_agent(reader), dockets.court(reader)

    def official(agent: AgentId) -> Official:
        health = court.health.get(agent, AgentHealth())
        return Official(
            agent=agent,
            model=settings.model_of(agent),
            condition="tripped" if health.tripped else "well" if health.down_since is None else "down",
            last_fault=health.faults[-1][1] if health.faults else None,
            answers=tallies[f"{agent}:answers"],
            judged=tallies[f"{agent}:judged"],
            first_pass=tallies[f"{agent}:first_pass"],
            spend=spending.get(agent, Spend()),
        )

    return sorted(
        map(official, AGENTS),
        key=lambda each: (-each.answers, -(each.first_pass_rate or 0), each.spend.tokens, each.spend.seconds),
    )
