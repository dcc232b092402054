"""Adds the owner's skills and MCP servers to a phase. A guest's steps get neither."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from hashlib import sha256

from config.text import cut
from config.words import flatten
from pipeline import skills
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.mcp import McpTool, report_fault
from pipeline.agents.tools.protocol import Content, Phase, Tool
from pipeline.agents.tools.skills import read_skill
from pipeline.mcp import ServerError
from pipeline.mcp.servers import Servers, chosen, is_among
from pipeline.rules.events import McpCallEnded, Troubled
from storage import audit
from storage.records.edict import Edict

MCP_TOOLS = 90
"""With the built-in tools, within the 128 that OpenAI takes."""
SCHEMA_CHARS = 30_000
HINT_BYTES = 60
NAMES_CHARS = 2_000
CALLS_CHARS = 8_000
FAULTS_TOLD = 3


def extend(phase: Phase, context: AgentContext, cleanup: ExitStack) -> Phase:
    if context.for_guest:
        return phase
    if phase.name == "triage":
        return replace(phase, briefing=_after(lambda: _hint(context), phase.briefing))
    attempt = context.attempt
    if attempt.step.mcp_call:
        # The last attempt died during this call.
        attempt.report(McpCallEnded(None))
    tools = _skill_tools(context)
    if not (tools or attempt.settings.mcp):
        return phase
    servers = cleanup.enter_context(closing(Servers(attempt.store, attempt.settings, attempt.stop)))
    served, faults = _mcp_tools(context, servers)
    tools += served

    def news() -> str:
        return _news(context, servers, faults)

    return replace(
        phase,
        tools=[*phase.tools, *tools],
        usable=phase.usable and {*phase.usable, *(tool.name for tool in tools)},
        briefing=_after(news, phase.briefing),
        continuation=phase.continuation and _after(news, phase.continuation),
    )


def _after(preface: Callable[[], str], opening: Callable[[], Content]) -> Callable[[], Content]:
    def both() -> Content:
        first, rest = preface(), opening()
        if not first:
            return rest
        return f"{first}\n\n{rest}" if isinstance(rest, str) else [first, *rest]

    return both


def _hint(context: AgentContext) -> str:
    """Triage is paid for with every message, so it is told only a few names."""
    settings = context.attempt.settings
    servers, owned = _few(settings.mcp), _few(folder.name for folder in skills.home_folders(settings.home))
    return context.render("parts/extension_names", servers=servers, skills=owned) if servers or owned else ""


def _few(names: Iterable[str]) -> str:
    listed = ", ".join(names).encode(errors="replace")
    return listed[:HINT_BYTES].decode(errors="ignore") + ("…" if len(listed) > HINT_BYTES else "")


def _skill_tools(context: AgentContext) -> list[Tool]:
    attempt, project = context.attempt, context.attempt.queued.project
    start = attempt.docket.start if isinstance(attempt.docket, Edict) else context.tree
    library = skills.load(attempt.settings, project, start.base if start else None, attempt.stop)
    for fault in library.faults[:FAULTS_TOLD]:
        text = fault.text(attempt.words)
        attempt.report(Troubled(f"skill-{sha256(flatten(text).encode()).hexdigest()[:12]}", text))
    return [read_skill(context, library.skills)] if library.skills else []


def _mcp_tools(context: AgentContext, servers: Servers) -> tuple[list[McpTool], list[str]]:
    """The tools, and what is wrong with the servers that give none. Only work gets those that need a tap."""
    attempt, working = context.attempt, context.phase == "work"
    tools: dict[str, McpTool] = {}
    faults = []
    for name, server in sorted(attempt.settings.mcp.items()):
        if context.agent not in server.agents or not (working or server.safe):
            continue
        listing = servers.listing(name)
        if listing.fault:
            faults.append(report_fault(context, name, ServerError(listing.fault, listing.detail)))
        for listed in chosen(attempt.settings, name, listing):
            tool = McpTool(context, servers, name, listed, is_among(name, listed, server.safe))
            if (working or tool.safe) and context.may_use(tool):
                tools.setdefault(tool.name, tool)
    fitting = [tool for tool in tools.values() if len(str(tool.schema)) <= SCHEMA_CHARS][:MCP_TOOLS]
    if left_out := len(tools) - len(fitting):
        attempt.report(Troubled("mcp-many", attempt.words("mcp.too_many", count=left_out, most=MCP_TOOLS)))
    return fitting, faults


def _news(context: AgentContext, servers: Servers, faults: list[str]) -> str:
    """What the ministries can call, for those who plan; what they did call, for those who judge."""
    attempt, abilities, calls = context.attempt, [], ""
    if not attempt.settings.mcp:
        return ""
    if context.phase in ("plan", "review"):
        for name, server in sorted(attempt.settings.mcp.items()):
            names = ", ".join(tool.name for tool in chosen(attempt.settings, name, servers.listing(name)))
            abilities.append(
                f"{name}, for {', '.join(server.agents)}: {cut(names, NAMES_CHARS) or 'out of order'}"
            )
    if context.phase in ("inspect", "remedy", "report", "audit"):
        made = (
            each for each in audit.entries(attempt.store, attempt.edict.id) if each.action.startswith("mcp_")
        )
        calls = cut("\n".join(f"{each.agent}: {each.reason}" for each in made), CALLS_CHARS)
        if calls:
            context.note_material(private=True)
    text = context.render("parts/mcp", faults=faults, abilities="\n".join(abilities), calls=calls)
    return text if context.shown.is_new("mcp", text) else ""
