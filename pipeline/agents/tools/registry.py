"""Every tool, by the phases that offer it. A new tool is one more line here.

A stored conversation is fingerprinted by its tools, in this order, and begins anew if they change.
"""

from collections.abc import Iterable

from pipeline.agents.context import AgentContext
from pipeline.agents.tools import (
    agent_changes,
    checklist,
    dependencies,
    editing,
    gates,
    history,
    reading,
    remember,
    requests,
    splitting,
    trial,
    web,
)
from pipeline.agents.tools.function import Declaration
from pipeline.agents.tools.protocol import Tool

TRIAGE = (remember.remember_in_chat, splitting.split_messages)
LOOKUP = (
    reading.read_file,
    reading.list_files,
    reading.search_files,
    web.web_search,
    web.fetch_url,
)
RECALL = (history.search_history, history.read_edict, history.read_chat)
"""Only for taizi's look-ups. They cannot be granted to another agent."""
WATCH = (web.web_search, web.fetch_url)
SHARED = (
    *LOOKUP,
    remember.remember,
    agent_changes.review_agents,
)
EVERYDAY = (*SHARED, trial.run)
WORK = (
    *SHARED,
    editing.write_file,
    editing.edit_file,
    editing.run,
    gates.run_gates,
    editing.install_packages,
    dependencies.update_dependencies,
    checklist.todo,
    requests.report_problem,
    requests.send_note,
    requests.request_help,
    requests.dispute_check,
    requests.request_paths,
    requests.request_test_changes,
    requests.request_channel,
    requests.propose_action,
    agent_changes.propose_change,
)
ALL = tuple(dict.fromkeys((*EVERYDAY, *WORK, *TRIAGE)))
TOOL_RIGHTS = {declared.name: declared.right for declared in ALL}
"""What a grant is judged by. A grant of `run` means a ministry's."""


def offered(context: AgentContext, declarations: Iterable[Declaration]) -> list[Tool]:
    """Those of the tools that this step has, and that its agent may use."""
    return [tool for declared in declarations for tool in declared.make(context) if context.may_use(tool)]
