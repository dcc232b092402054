"""Who may use which tool, and who may speak to whom (rules F1, F2)."""

from dataclasses import dataclass
from typing import Literal

from config.roles import MINISTRIES, AgentId

Right = Literal["read", "suggest", "try", "execute", "approve", "dispatch", "manage"]
"""To try is to run commands in a clone of which nothing is kept."""
Exemption = Literal["P0", "direct order", "direct channel", "degradation", "fast track"]

RIGHTS: dict[AgentId, set[Right]] = {
    "taizi": {"read", "suggest"},
    "zhongshu": {"read", "suggest", "try"},
    "menxia": {"read", "suggest", "try", "approve"},
    "shangshu": {"read", "suggest", "dispatch"},
    "gongbu": {"read", "suggest", "execute"},
    "hubu": {"read", "suggest", "execute"},
    "libu": {"read", "suggest", "execute"},
    "bingbu": {"read", "suggest", "execute"},
    "xingbu": {"read", "suggest", "try", "execute", "approve"},
    "libu_hr": {"read", "suggest", "execute", "manage"},
}

RECIPIENTS: dict[AgentId, set[AgentId]] = {
    "taizi": {"zhongshu"},
    "zhongshu": {"menxia", "taizi"},
    "menxia": {"zhongshu", "shangshu", "taizi"},
    "shangshu": {*MINISTRIES, "menxia", "taizi", "zhongshu"},
    **{ministry: {"shangshu"} for ministry in MINISTRIES},
}


@dataclass(frozen=True)
class ToolRight:
    """Who may use a tool. Each tool carries its own."""

    needs: Right
    owner: AgentId | None = None
    """If set, the tool is this agent's alone, until libu_hr has it granted to another."""
    grantable: bool = True


def may_use(agent: AgentId, right: ToolRight, granted: bool = False, revoked: bool = False) -> bool:
    if revoked:
        return False
    if granted and may_be_granted(agent, right):
        return True
    return right.needs in RIGHTS[agent] and right.owner in (None, agent)


def may_be_granted(agent: AgentId, right: ToolRight) -> bool:
    """No grant lets a reviewer write, or takes from its owner a tool that is not grantable (rule F4)."""
    if not right.grantable:
        return agent == right.owner
    return right.needs != "execute" or agent in MINISTRIES


def may_message(sender: AgentId, recipient: AgentId, exemption: Exemption | None = None) -> bool:
    return exemption is not None or recipient in RECIPIENTS[sender]
