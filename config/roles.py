"""The ids of the ten agents, and their grouping into departments and ministries."""

from typing import Literal, get_args

Ministry = Literal["gongbu", "hubu", "libu", "bingbu", "xingbu", "libu_hr"]
Department = Literal["zhongshu", "menxia", "shangshu"]
AgentId = Literal["taizi", Department, Ministry]
# "workshop" is code: it prepares trees, runs checks and merges, and calls no model.
Actor = Literal[AgentId, "workshop"]

MINISTRIES: tuple[Ministry, ...] = get_args(Ministry)
DEPARTMENTS: tuple[Department, ...] = get_args(Department)
AGENTS: tuple[AgentId, ...] = get_args(AgentId)
