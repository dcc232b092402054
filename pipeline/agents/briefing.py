"""The parts of a phase's first message that phases share: the order, the background, files and memories."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from config.settings import local_time
from config.text import cut
from pipeline import projects
from pipeline.agents.context import AgentContext
from pipeline.agents.tools import remember
from pipeline.projects.shell import HostShell
from pipeline.workspace.attachments import attachment_paths
from pipeline.workspace.description import describe_tools
from storage import dockets, memory, roster
from storage.records.chat import File
from storage.records.edict import Edict, PlanVersion

GUIDES = ("AGENTS.md", "CLAUDE.md")
GUIDE_CHARS = 16_000
NOTES_CHARS = 3_000


@dataclass(frozen=True)
class Guide:
    name: str
    text: str


def opening(context: AgentContext, instructions: Callable[[bool], str], fresh: bool) -> str:
    """The whole message. A conversation that is not `fresh` has had the background already."""
    parts = [
        _background(context) if fresh else "",
        _preferences(context) if fresh else "",
        _order(context),
        _github(context) if fresh else "",
        instructions(fresh),
    ]
    return "\n\n".join(filter(None, parts))


def sandbox(context: AgentContext) -> str:
    """What a command or a check can use."""
    attempt = context.attempt
    return describe_tools(attempt.store, attempt.settings, attempt.project)


def standing_veto(edict: Edict, versions: Sequence[PlanVersion]) -> PlanVersion | None:
    """The last of these plans, if menxia vetoed it and the emperor has not since adopted it."""
    last = versions[-1] if versions else None
    unsettled = edict.plan is None or edict.strikes or edict.must_adopt_view
    return last if unsettled and last and last.review and not last.review.approve else None


def listing(context: AgentContext, chars: int) -> str:
    """The step's files, which saves the call that would list them. Empty if they are only attachments."""
    docket = context.attempt.docket
    inherited = isinstance(docket, Edict) and (docket.follows or docket.merged)
    return cut(context.workspace.files.listing(), chars) if context.attempt.project or inherited else ""


def changed_so_far(context: AgentContext) -> list[str]:
    """The files that earlier steps changed for this subtask, each with git's status letter."""
    start, work = context.subtask.start, context.subtask.work
    if not (start and work) or work.commit == start.commit:
        return []
    context.workspace.fetch(start)
    return context.workspace.git("diff", "--name-status", start.commit, work.commit).splitlines()


def file_list(files: Iterable[File]) -> str:
    return "\n".join(f"{file.name} ({file.size} bytes)" for file in files)


def recalled(context: AgentContext, book: str) -> str:
    """As much of a memory as fits a briefing, pinned entries first. A guest's steps get none (rule H3)."""
    lines, room = [], NOTES_CHARS
    for entry in [] if context.for_guest else memory.entries(context.attempt.store, book):
        line = "- " + cut(entry.text, remember.NOTE_CHARS)
        if (room := room - len(line)) < 0:
            break
        lines.append(line)
    return "\n".join(lines)


def _order(context: AgentContext) -> str:
    """The order and all that has been added to it; in a conversation that has had it, only what is new."""
    attempt, shown = context.attempt, context.shown
    if not isinstance(attempt.docket, Edict):
        return ""
    edict = context.edict_in_brief
    placed = zip(edict.attachments, attachment_paths(edict), strict=False)
    files = [file.model_copy(update={"name": path}) for file, path in placed]
    memo, reforms = recalled(context, memory.memo_of(edict.id)), _reforms(context, edict)
    news = {
        "attachments": file_list(file for file in files if shown.is_new(f"file {file.name}", file.blob)),
        "reforms": reforms if shown.is_new("reforms", reforms) else "",
        "memo": "\n".join(line for line in memo.splitlines() if shown.is_new(f"memo {line}")),
    }
    later = [(n, said) for n, said in enumerate(edict.instructions) if shown.is_new(f"instruction {n}")]
    if not shown.is_new("order"):
        return context.render("parts/edict_news", continued=True, later=later, **news)
    # An owner's copy of parts/edict may know nothing of zhongshu's question, so that comes after it.
    asked_at = edict.inquiry.place if edict.inquiry else len(later)
    order = context.render(
        "parts/edict",
        edict=edict.model_copy(update={"instructions": edict.instructions[:asked_at]}),
        given=local_time(attempt.settings, edict.created_at),
        earlier=attempt.store.get(dockets.EDICTS, edict.follows) if edict.follows else None,
        **news,
    )
    if not later[asked_at:]:
        return order
    answer = context.render("parts/edict_news", continued=False, later=later[asked_at:])
    return f"{order}\n\n{answer}"


def _github(context: AgentContext) -> str:
    """A part of its own, so that an owner's copy of the order's prompt does not drop it."""
    edict = context.attempt.docket
    if not (isinstance(edict, Edict) and (edict.issues or edict.pasted_issue or edict.update)):
        return ""
    context.note_private()
    return context.render("parts/github")


def _reforms(context: AgentContext, edict: Edict) -> str:
    """The edict's changes to agents. They leave no file, so this is the audit's only evidence of them."""
    if all(subtask.assigned_to != "libu_hr" for subtask in edict.subtasks.values()):
        return ""
    made = [
        each for each in roster.revisions(context.attempt.store) if each.edict == edict.id and not each.undone
    ]
    return "\n".join(each.change.model_dump_json(exclude_defaults=True) for each in made)


def _background(context: AgentContext) -> str:
    return context.render(
        "parts/background",
        name=context.attempt.queued.project,
        project=context.attempt.project,
        guide=_guide(context),
        own=recalled(context, context.agent),
        shared=recalled(context, memory.SHARED),
    )


def _preferences(context: AgentContext) -> str:
    """What the emperor told taizi to remember. Reviewers see it too, or they would reject what follows it."""
    serves_an_edict = isinstance(context.attempt.docket, Edict) and context.agent != "taizi"
    notes = recalled(context, "taizi") if serves_an_edict else ""
    return context.render("parts/preferences", notes=notes) if notes else ""


def _guide(context: AgentContext) -> Guide | None:
    """The project's AGENTS.md or CLAUDE.md, from the owner's commit, so that no work can rewrite it."""
    attempt = context.attempt
    start = attempt.docket.start if isinstance(attempt.docket, Edict) else None
    if not (attempt.queued.project and start and start.base):
        return None
    mirror = projects.repository(attempt.settings, attempt.queued.project, start.base, attempt.stop)
    for name in GUIDES:
        found = HostShell(attempt.settings, attempt.stop).try_git(
            mirror,
            "cat-file",
            "--batch=%(objecttype)",
            "--follow-symlinks",
            stdin=f"{start.base}:{name}\n".encode(),
        )
        kind, _, text = found.text.partition("\n")
        if kind == "blob":
            context.note_private()
            return Guide(name, cut(text, GUIDE_CHARS))
    return None
