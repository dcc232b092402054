"""A ministry, or whoever stands in for one, does a subtask."""

from dataclasses import replace
from typing import Any

from config.prompting import material
from config.roles import MINISTRIES
from pipeline.agents import answers, briefing
from pipeline.agents.office import AnyTool, Office
from pipeline.agents.tools import personnel, petitions
from pipeline.agents.tools.bench import Bench
from pipeline.model.tools import AnswerTool, Phase, Result
from pipeline.rules.events import Ending
from storage import dockets
from storage.records.edict import Edict, Subtask
from storage.records.tasks import Work

LISTING_CHARS = 3_000


def work(office: Office, task: Work) -> Phase:
    edict = office.run.edict
    subtask = edict.subtasks[task.subtask]
    bench, letterbox = Bench(office, subtask), Letterbox(office)
    needed = subtask.spec.depends_on

    def instructions(fresh: bool) -> str:
        return office.render(
            "phases/work",
            fresh=fresh,
            subtask=subtask,
            ministries=MINISTRIES,
            sandbox=briefing.sandbox(office),
            specialist=office.standing.specialists.get(subtask.spec.specialist or ""),
            dependencies=[each for each in edict.subtasks.values() if each.id in needed],
            others=[s for s in edict.subtasks.values() if s.id not in (subtask.id, *needed) and not s.helps],
            listing=briefing.listing(office, LISTING_CHARS) if fresh else "",
            changed=_changed(office, subtask) if fresh else [],
            notes=letterbox.collect(edict),
        )

    tools = [*bench.tools(), *petitions.tools(office), *personnel.change_tools()]
    phase = briefing.phase(office, "work", answers.WORK, instructions, subtask.id, tools)
    return replace(
        phase,
        tools=[letterbox.serving(tool) for tool in phase.tools],
        objections=lambda form: bench.objections() + office.objections(form),
    )


def _changed(office: Office, subtask: Subtask) -> list[str]:
    """What a predecessor left."""
    if not (subtask.start and subtask.work) or subtask.work.commit == subtask.start.commit:
        return []
    workspace = office.workspace
    workspace.fetch(subtask.start)
    return workspace.git("diff", "--name-status", subtask.start.commit, subtask.work.commit).splitlines()


class Letterbox:
    """Rule D7: another ministry's notes arrive with the briefing, or else with the next tool result."""

    def __init__(self, office: Office) -> None:
        self._office = office
        self._read = 0

    def collect(self, edict: Edict) -> str:
        unread, self._read = edict.notes[self._read :], len(edict.notes)
        mine = [note for note in unread if note.recipient == self._office.agent]
        return "\n".join(material(note.text, f"a note from {note.sender}") for note in mine)

    def serving(self, tool: AnyTool) -> AnyTool:
        if isinstance(tool, AnswerTool):
            return tool
        run, handler = self._office.run, tool.handler

        def with_notes(arguments: Any) -> str | Result | Ending:
            outcome = handler(arguments)
            result = Result(outcome) if isinstance(outcome, str) else outcome
            if not isinstance(result, Result):
                return result
            if not (notes := self.collect(run.store.get(dockets.EDICTS, run.edict.id) or run.edict)):
                return result
            content = [result.content] if isinstance(result.content, str) else result.content
            return replace(result, content=[*content, notes])

        return replace(tool, handler=with_notes)
