"""What every phase of an edict has in common: the emperor's words, the background, and the seat's tools."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from config.timezone import local_time
from pipeline import projects
from pipeline.agents import answers
from pipeline.agents.office import AnyTool, Office
from pipeline.agents.tools import personnel, reading, remembering, web
from pipeline.chores.attachments import attachment_paths
from pipeline.model.tools import AnswerTool, Phase, PhaseName
from pipeline.projects.host import Host
from pipeline.workshop.briefing import describe_tools
from pipeline.workshop.output import cut
from storage import dockets, memory, roster
from storage.records.chat import File
from storage.records.edict import Edict, Version

GUIDES = ("AGENTS.md", "CLAUDE.md")
GUIDE_CHARS = 16_000
NOTES_CHARS = 3_000


@dataclass(frozen=True)
class Guide:
    name: str
    text: str


def phase(
    office: Office,
    name: PhaseName,
    answer: AnswerTool,
    instructions: Callable[[bool], str],
    subtask: str | None = None,
    tools: Sequence[AnyTool] = (),
) -> Phase:
    """`instructions` is told whether the conversation is fresh; if not, it may leave out what was said."""
    everyday = [
        *reading.tools(office),
        *web.tools(office, name),
        *remembering.tools(office),
        *personnel.review_tools(office),
    ]
    working = office.allowed([*everyday, *tools])

    def opening(fresh: bool) -> str:
        parts = [_background(office) if fresh else "", _order(office), instructions(fresh)]
        return "\n\n".join(filter(None, parts))

    return Phase(
        name=name,
        system=office.system(),
        tools=[*working, *answers.held_with(office.agent, answer)],
        usable={tool.name for tool in [*working, answer]},
        briefing=lambda: opening(True),
        continuation=lambda: opening(False),
        objections=office.objections,
        subtask=subtask,
    )


def sandbox(office: Office) -> str:
    """What a command or a check can use."""
    run = office.run
    return describe_tools(run.store, run.settings, run.project)


def standing_veto(edict: Edict, versions: Sequence[Version]) -> Version | None:
    """The last of these plans, if menxia vetoed it and the emperor has not since adopted it."""
    last = versions[-1] if versions else None
    unsettled = edict.plan is None or edict.strikes or edict.must_adopt_view
    return last if unsettled and last and last.review and not last.review.approve else None


def listing(office: Office, chars: int) -> str:
    """The duty's files, which saves the call that would list them. Empty if they are only attachments."""
    docket = office.run.docket
    inherited = isinstance(docket, Edict) and (docket.follows or docket.merged)
    return cut(office.workspace.files.listing(), chars) if office.run.project or inherited else ""


def file_list(files: Iterable[File]) -> str:
    return "\n".join(f"{file.name} ({file.size} bytes)" for file in files)


def notes(office: Office, book: str) -> str:
    """As much of a book as fits a briefing, pinned entries first. A guest's business reads none (H3)."""
    lines, room = [], NOTES_CHARS
    for entry in [] if office.for_guest else memory.entries(office.run.store, book):
        line = "- " + cut(entry.text, remembering.NOTE_CHARS)
        if (room := room - len(line)) < 0:
            break
        lines.append(line)
    return "\n".join(lines)


def _order(office: Office) -> str:
    run = office.run
    if not isinstance(edict := run.docket, Edict):
        return ""
    placed = zip(edict.attachments, attachment_paths(edict), strict=False)
    attachments = [file.model_copy(update={"name": path}) for file, path in placed]
    return office.render(
        "parts/edict",
        given=local_time(run.settings, edict.created_at),
        attachments=file_list(attachments),
        earlier=run.store.get(dockets.EDICTS, edict.follows) if edict.follows else None,
        reforms=_reforms(office, edict),
        memo=notes(office, memory.memo_of(edict.id)),
    )


def _reforms(office: Office, edict: Edict) -> str:
    """They leave no file, so this is the audit's only evidence of them."""
    if all(subtask.assigned_to != "libu_hr" for subtask in edict.subtasks.values()):
        return ""
    made = [each for each in roster.revisions(office.run.store) if each.edict == edict.id and not each.undone]
    return "\n".join(each.change.model_dump_json(exclude_defaults=True) for each in made)


def _background(office: Office) -> str:
    return office.render(
        "parts/background",
        name=office.run.step.project,
        project=office.run.project,
        guide=_guide(office),
        own=notes(office, office.agent),
        shared=notes(office, memory.SHARED),
    )


def _guide(office: Office) -> Guide | None:
    """Read from the owner's commit: it needs no clone, and work cannot rewrite what its inspector is told."""
    run = office.run
    start = run.docket.start if isinstance(run.docket, Edict) else None
    if not (run.step.project and start and start.base):
        return None
    mirror = projects.repository(run.settings, run.step.project, start.base, run.stop)
    for name in GUIDES:
        found = Host(run.settings, run.stop).try_git(
            mirror,
            "cat-file",
            "--batch=%(objecttype)",
            "--follow-symlinks",
            stdin=f"{start.base}:{name}\n".encode(),
        )
        kind, _, text = found.text.partition("\n")
        if kind == "blob":
            office.note_private()
            return Guide(name, cut(text, GUIDE_CHARS))
    return None
