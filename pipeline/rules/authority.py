"""Who may use which tool, and who may speak to whom (rules F1, F2)."""

from collections.abc import Collection
from typing import Literal

from config.roles import MINISTRIES, AgentId

Right = Literal["read", "suggest", "execute", "approve", "dispatch", "manage"]
Exemption = Literal["P0", "direct order", "direct channel", "degradation", "fast track"]

RIGHTS: dict[AgentId, set[Right]] = {
    "taizi": {"read", "suggest"},
    "zhongshu": {"read", "suggest"},
    "menxia": {"read", "suggest", "approve"},
    "shangshu": {"read", "suggest", "dispatch"},
    "gongbu": {"read", "suggest", "execute"},
    "hubu": {"read", "suggest", "execute"},
    "libu": {"read", "suggest", "execute"},
    "bingbu": {"read", "suggest", "execute"},
    "xingbu": {"read", "suggest", "execute", "approve"},
    "libu_hr": {"read", "suggest", "execute", "manage"},
}

TOOL_RIGHTS: dict[str, Right] = {
    "read_file": "read",
    "list_files": "read",
    "search_files": "read",
    "web_search": "read",
    "fetch_url": "read",
    "remember": "suggest",
    "write_file": "execute",
    "edit_file": "execute",
    "run": "execute",
    "install_packages": "execute",
    "todo": "execute",
    "report_problem": "execute",
    "request_help": "execute",
    "dispute_check": "execute",
    "request_paths": "execute",
    "request_channel": "execute",
    "send_note": "execute",
    "propose_action": "execute",
    "review_agents": "manage",
    "propose_change": "manage",
}

# Tools that belong to one office, until libu_hr has them granted to another.
OFFICES: dict[str, AgentId] = {"propose_action": "bingbu", "review_agents": "libu_hr"}

RECIPIENTS: dict[AgentId, set[AgentId]] = {
    "taizi": {"zhongshu"},
    "zhongshu": {"menxia", "taizi"},
    "menxia": {"zhongshu", "shangshu", "taizi"},
    "shangshu": {*MINISTRIES, "menxia", "taizi", "zhongshu"},
    **{ministry: {"shangshu"} for ministry in MINISTRIES},
}


def may_use(agent: AgentId, tool: str, granted: Collection[str] = (), revoked: Collection[str] = ()) -> bool:
    """Answer tools are not listed here: a phase brings its own."""
    if tool in revoked or tool not in TOOL_RIGHTS:
        return False
    if tool in granted and may_be_granted(agent, tool):
        return True
    return TOOL_RIGHTS[tool] in RIGHTS[agent] and OFFICES.get(tool, agent) == agent


def may_be_granted(agent: AgentId, tool: str) -> bool:
    """No grant lets a reviewer write, or anyone but libu_hr change agents (rule F4)."""
    if tool == "propose_change":
        return agent == "libu_hr"
    return tool in TOOL_RIGHTS and (TOOL_RIGHTS[tool] != "execute" or agent in MINISTRIES)


def may_message(sender: AgentId, recipient: AgentId, exemption: Exemption | None = None) -> bool:
    return exemption is not None or recipient in RECIPIENTS[sender]
