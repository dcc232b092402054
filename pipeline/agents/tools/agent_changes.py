"""The tools with which libu_hr reads the agents' record and proposes changes to them (rule F4)."""

from pydantic import Field

from config.prompting import material
from config.roles import AGENTS, AgentId
from config.text import cut
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.rules.authority import ToolRight
from pipeline.rules.events import LeaveAsked
from storage import audit, dockets, ledger, roster
from storage.records.base import Record
from storage.records.forms import RosterChange
from storage.records.report import Spend
from storage.records.tasks import Reform

ENTRIES_READ = 2_000
ENTRIES_SHOWN = 60
REASON_CHARS = 200


class ReviewAgents(Record):
    agent: AgentId | None = Field(default=None, description="Narrow the audit log to this agent")
    edict: int | None = Field(default=None, description="Narrow the audit log to this edict")


@tool(
    ToolRight("manage", owner="libu_hr"),
    "Read each agent's usage and first-pass rate, earlier changes, and the audit log.",
    # The record covers everybody's edicts, and a guest may see only their own (rule F6).
    when=lambda context: not context.for_guest,
)
def review_agents(context: AgentContext, call: ReviewAgents) -> str:
    parts = {
        "figures, over all time": _figures(context),
        "changes to the agents": _revisions(context),
        "the audit log's latest entries": _log(context, call),
    }
    return "\n".join(material("\n".join(rows) or "None.", source) for source, rows in parts.items())


@tool(
    ToolRight("manage", owner="libu_hr", grantable=False),
    "Propose one change, and wait for menxia and the emperor. prompt: add text to an agent's standing "
    "instructions. grant, revoke: give or take a tool. specialist: register a brief under a ministry.",
)
def propose_change(context: AgentContext, call: RosterChange) -> LeaveAsked:
    return LeaveAsked(Reform(change=call), context.tool_rights)


def _figures(context: AgentContext) -> list[str]:
    store = context.attempt.store
    tallies, spending = dockets.tallies(store), ledger.by_agent(store)
    rows = []
    for agent in AGENTS:
        spend = spending.get(agent, Spend())
        rows.append(
            f"{agent}: {tallies[f'{agent}:answers']} tasks answered; {tallies[f'{agent}:first_pass']} of "
            f"{tallies[f'{agent}:judged']} passed their gate first time; {spend.calls} calls, "
            f"{spend.tokens} tokens, ${spend.usd:.4f}, {spend.seconds:.0f} s"
            + ("; off duty" if context.attempt.court.is_tripped(agent) else "")
        )
    return rows


def _revisions(context: AgentContext) -> list[str]:
    return [
        f"{each.number}{' (undone)' * each.undone}: {each.change.model_dump_json(exclude_defaults=True)}"
        for each in roster.revisions(context.attempt.store)
    ]


def _log(context: AgentContext, call: ReviewAgents) -> list[str]:
    entries = audit.entries(context.attempt.store, call.edict, ENTRIES_READ)
    wanted = [entry for entry in entries if call.agent in (None, entry.agent, entry.origin, entry.to)]
    return [
        entry.model_copy(update={"reason": cut(entry.reason, REASON_CHARS)}).model_dump_json(
            exclude={"ts", "handoff"}, exclude_defaults=True
        )
        for entry in wanted[-ENTRIES_SHOWN:]
    ]
