"""A ministry, or whoever stands in for one, does a subtask."""

from dataclasses import replace
from typing import Any

from config.prompting import material
from config.roles import MINISTRIES
from pipeline.agents import answers, briefing
from pipeline.agents.context import AgentContext, AnyTool
from pipeline.agents.tools import agent_changes, requests
from pipeline.agents.tools.editing import EditingTools
from pipeline.agents.tools.protocol import AnswerTool, Phase, ToolResult
from pipeline.rules.events import Outcome
from storage import dockets
from storage.records.edict import Edict, Subtask
from storage.records.tasks import Work

LISTING_CHARS = 3_000


def work(context: AgentContext, task: Work) -> Phase:
    edict = context.attempt.edict
    subtask = edict.subtasks[task.subtask]
    editing, inbox = EditingTools(context, subtask), NoteInbox(context)
    needed = subtask.spec.depends_on

    def instructions(fresh: bool) -> str:
        return context.render(
            "phases/work",
            fresh=fresh,
            subtask=subtask,
            ministries=MINISTRIES,
            sandbox=briefing.sandbox(context),
            specialist=context.standing.specialists.get(subtask.spec.specialist or ""),
            dependencies=[each for each in edict.subtasks.values() if each.id in needed],
            others=[s for s in edict.subtasks.values() if s.id not in (subtask.id, *needed) and not s.helps],
            listing=briefing.listing(context, LISTING_CHARS) if fresh else "",
            changed=_changed(context, subtask) if fresh else [],
            notes=inbox.collect(edict),
        )

    tools = [*editing.tools(), *requests.tools(context), *agent_changes.change_tools()]
    phase = briefing.phase(context, "work", answers.WORK, instructions, subtask.id, tools)
    return replace(
        phase,
        tools=[inbox.serving(tool) for tool in phase.tools],
        objections=lambda form: editing.objections() + context.objections(form),
    )


def _changed(context: AgentContext, subtask: Subtask) -> list[str]:
    """What a predecessor left."""
    if not (subtask.start and subtask.work) or subtask.work.commit == subtask.start.commit:
        return []
    workspace = context.workspace
    workspace.fetch(subtask.start)
    return workspace.git("diff", "--name-status", subtask.start.commit, subtask.work.commit).splitlines()


class NoteInbox:
    """Rule D7: another ministry's notes arrive with the briefing, or else with the next tool result."""

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._read = 0

    def collect(self, edict: Edict) -> str:
        unread, self._read = edict.notes[self._read :], len(edict.notes)
        mine = [note for note in unread if note.recipient == self._context.agent]
        return "\n".join(material(note.text, f"a note from {note.sender}") for note in mine)

    def serving(self, tool: AnyTool) -> AnyTool:
        if isinstance(tool, AnswerTool):
            return tool
        attempt, handler = self._context.attempt, tool.handler

        def with_notes(arguments: Any) -> str | ToolResult | Outcome:
            outcome = handler(arguments)
            result = ToolResult(outcome) if isinstance(outcome, str) else outcome
            if not isinstance(result, ToolResult):
                return result
            if not (
                notes := self.collect(attempt.store.get(dockets.EDICTS, attempt.edict.id) or attempt.edict)
            ):
                return result
            content = [result.content] if isinstance(result.content, str) else result.content
            return replace(result, content=[*content, notes])

        return replace(tool, handler=with_notes)
