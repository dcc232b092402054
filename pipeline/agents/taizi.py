"""taizi sorts what people say, and looks up what needs no court (rules B1 to B10)."""

import time

from config.timezone import local_time
from pipeline.agents import answers, briefing
from pipeline.agents.office import Office
from pipeline.agents.tools import reading, remembering, web
from pipeline.chores.attachments import FOLDER
from pipeline.model.tools import Content, Image, Phase, ToolError
from pipeline.research import trail
from pipeline.rules.events import Answered, Ending
from pipeline.run import Run
from pipeline.workshop.output import cut
from storage import dockets, memory, preferences
from storage.records.chat import File, Remark
from storage.records.docket import Desk, Line
from storage.records.edict import Edict
from storage.records.forms import Prose
from storage.records.tasks import LookInto, Triage

OPEN_SHOWN = 10
RECENT_SHOWN = 5
LINE_CHARS = 1_500
FILES_OPENED = 3
LISTING_CHARS = 3_000


def triage(office: Office, task: Triage) -> Phase:
    run, remark = office.run, task.remark

    def opening() -> str:
        edicts = _edicts(office, remark)
        projects = [] if office.for_guest else list(run.settings.projects)
        default = preferences.load(run.store).default_projects.get(remark.chat.key)
        return office.render(
            "phases/triage",
            **_setting(office, remark),
            edicts=edicts,
            about=remark.about if any(edict.id == remark.about for edict in edicts) else None,
            projects=projects,
            default_project=default if default in projects else None,
            files=briefing.file_list(remark.files),
        )

    tools = [*answers.TRIAGE, *remembering.desk_tools(office)]
    return Phase("triage", office.system(), tools, opening, objections=office.objections, prose=True)


def look_into(office: Office, task: LookInto) -> Phase:
    remark = task.remark
    earlier = [file for line in _history(office, remark) for file in line.files]
    files = [*_last_edicts_files(office, remark), *earlier, *remark.files]
    # Beside a project they get a folder of their own, so that none hides a file of the project.
    folder = FOLDER if task.project else ""
    placed = {folder + file.name: file for file in files}
    office.chat_files = [file.model_copy(update={"name": path}) for path, file in placed.items()]

    def opening() -> Content:
        # The question is most likely about what came with it, and this saves the call that would read it.
        first = remark.files[:FILES_OPENED]
        opened = [part for file in first for part in _opened(office, folder + file.name)]
        instructions = office.render(
            "phases/answer",
            **_setting(office, remark),
            files=briefing.file_list(office.chat_files),
            listing=briefing.listing(office, LISTING_CHARS),
            opened=bool(opened),
        )
        return [*opened, instructions]

    tools = office.allowed([*reading.tools(office), *web.tools(office, "answer")])
    return Phase("answer", office.system(), tools, opening, objections=office.objections, prose=True)


def with_caveats(run: Run, ending: Ending) -> Ending:
    """Name, under an answer, each page that it cites and that was never fetched."""
    if not (isinstance(ending, Answered) and isinstance(ending.form, Prose)):
        return ending
    unread = trail.unfetched(run.store, run.docket.key, ending.form.text)
    caveats = [run.words.line("remark.unfetched", url=url) for url in unread]
    return Answered(Prose(text="\n\n".join([ending.form.text, *caveats])))


def _last_edicts_files(office: Office, remark: Remark) -> list[File]:
    """What was given to and delivered by the edict replied to, or else by this chat's latest."""
    edicts = [edict for edict in _edicts(office, remark) if edict.chat == remark.chat]
    edict = next((each for each in edicts if each.id == remark.about), edicts[-1] if edicts else None)
    if edict is None:
        return []
    files = [*edict.attachments, *(edict.report.deliverables if edict.report else [])]
    return [file.model_copy(update={"name": f"edict-{edict.id}/{file.name}"}) for file in files]


def _opened(office: Office, name: str) -> list[str | Image]:
    try:
        return reading.contents(office, name)
    except ToolError as error:
        return [office.render("parts/unreadable", fault=str(error))]


def _setting(office: Office, remark: Remark) -> dict[str, object]:
    def speaker(line: Line) -> str:
        own = line.person == remark.sender.key
        if line.speaker == "taizi":
            return "you" if own else "you, to someone else"
        return "emperor" if own else "someone else"

    chat = [
        f"{speaker(line)}: {cut(line.text, LINE_CHARS)}" + "".join(f" [{file.name}]" for file in line.files)
        for line in _history(office, remark)
    ]
    books = (briefing.notes(office, book) for book in (office.agent, memory.SHARED))
    return {
        "now": local_time(office.run.settings, time.time()),
        "history": "\n".join(chat),
        "notes": "\n".join(filter(None, books)),
    }


def _history(office: Office, remark: Remark) -> list[Line]:
    desk = office.run.docket
    assert isinstance(desk, Desk)
    return [line for line in desk.history if not office.for_guest or line.person == remark.sender.key]


def _edicts(office: Office, remark: Remark) -> list[Edict]:
    """The open and recent edicts that this person may see (rule F6), oldest first."""
    store, desk = office.run.store, office.run.docket
    assert isinstance(desk, Desk)
    newest = {edict.id: edict for edict in dockets.open_edicts(store, OPEN_SHOWN)}
    recent = {*sorted(desk.recent_edicts)[-RECENT_SHOWN:], *([remark.about] if remark.about else [])}
    edicts = [*newest.values(), *store.many(dockets.EDICTS, recent - newest.keys())]
    return sorted((e for e in edicts if remark.sender.may_govern(e.sender)), key=lambda edict: edict.id)
