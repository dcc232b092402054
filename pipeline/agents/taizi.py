"""taizi's phases outside an edict: triage, answering a message, and a watch's run (rules B1 to B16)."""

import re
import time

from config.settings import local_time, zone
from config.text import cut, one_line
from config.words import words_for
from pipeline.agents import briefing
from pipeline.agents.context import AgentContext
from pipeline.agents.tools import reading, registry
from pipeline.agents.tools.protocol import AnswerTool, Content, Phase, Tool, ToolError
from pipeline.documents.pages import Image
from pipeline.engine.attempt import Attempt
from pipeline.research import trail
from pipeline.rules import offers, recurrence
from pipeline.rules.events import Answered, Outcome
from pipeline.workspace.attachments import FOLDER
from storage import dockets, memory, preferences, schedules
from storage.records import forms
from storage.records.chat import File, UserMessage
from storage.records.docket import ChatLine, Desk, Watch
from storage.records.edict import Edict
from storage.records.forms import Prose
from storage.records.tasks import JudgeNews, LookInto, Triage

OPEN_SHOWN = 10
RECENT_SHOWN = 5
SCHEDULES_SHOWN = 12
LINE_CHARS = 1_500
FILES_OPENED = 3
SOURCES_NAMED = 3
LISTING_CHARS = 3_000
ASK = AnswerTool("ask_emperor", "Ask what is meant.", forms.AskForm)
OFFER = AnswerTool("offer_command", "Offer chat commands as one button.", forms.OfferForm)
NO_NEWS = AnswerTool("nothing_new", "End the run with no message.", forms.NoNewsForm)
TRIAGE_ANSWERS = (
    AnswerTool("submit_edict", "Hand an order to the court.", forms.EdictForm),
    ASK,
    AnswerTool("look_into", "Look something up, then answer.", forms.LookForm),
    AnswerTool("amend_edict", "Change or follow up an edict.", forms.AmendForm),
    AnswerTool("steer_edict", "Pause, resume or cancel an edict.", forms.SteerForm),
    OFFER,
)


def triage(context: AgentContext, task: Triage) -> Phase:
    attempt, message = context.attempt, task.message

    def opening() -> str:
        edicts = _edicts(context, message)
        projects = [] if context.for_guest else list(attempt.settings.projects)
        default = preferences.load(attempt.store).default_projects.get(message.chat.key)
        return context.render(
            "phases/triage",
            **_chat_values(context, message),
            edicts=edicts,
            about=message.about if any(edict.id == message.about for edict in edicts) else None,
            projects=projects,
            default_project=default if default in projects else None,
            files=briefing.file_list(message.files),
            schedules=_schedules(context, message),
        )

    def objections(form: forms.Form) -> list[str]:
        if isinstance(form, forms.OfferForm):
            return offers.faults(form, attempt.settings, words_for("en"), time.time())
        return context.objections(form)

    tools: list[Tool | AnswerTool] = [*TRIAGE_ANSWERS, *registry.offered(context, registry.TRIAGE)]
    if message.unread_time:
        tools = [OFFER, ASK]
    return Phase("triage", context.system(), tools, opening, objections=objections, prose=True)


def look_into(context: AgentContext, task: LookInto) -> Phase:
    message = task.message
    earlier = [file for line in _history(context, message) for file in line.files]
    files = [*_last_edicts_files(context, message), *earlier, *message.files]
    # Beside a project they get a folder of their own, so that none hides a file of the project.
    folder = FOLDER if task.project else ""
    placed = {folder + file.name: file for file in files}
    context.chat_files = [file.model_copy(update={"name": path}) for path, file in placed.items()]

    def opening() -> Content:
        # The question is most likely about what came with it, and this saves the call that would read it.
        first = message.files[:FILES_OPENED]
        opened = [part for file in first for part in _opened(context, folder + file.name)]
        instructions = context.render(
            "phases/answer",
            **_chat_values(context, message),
            files=briefing.file_list(context.chat_files),
            listing=briefing.listing(context, LISTING_CHARS),
            opened=bool(opened),
        )
        return [*opened, instructions]

    tools = registry.offered(context, (*registry.LOOKUP, *registry.RECALL))
    return Phase("answer", context.system(), tools, opening, objections=context.objections, prose=True)


def judge_news(context: AgentContext, task: JudgeNews) -> Phase:
    """What a feed says is material, so this phase has no tool that writes, orders or offers."""
    watch, settings = context.attempt.docket, context.attempt.settings
    assert isinstance(watch, Watch)

    def opening() -> str:
        context.note_material(private=False)
        now, told_at = (local_time(settings, at) for at in (time.time(), watch.told_at))
        return context.render("phases/watch", watch=watch, now=now, told_at=told_at, notes=_notes(context))

    tools: list[Tool | AnswerTool] = [*registry.offered(context, registry.WATCH), NO_NEWS]
    return Phase("answer", context.system(), tools, opening, prose=True)


def with_caveats(attempt: Attempt, outcome: Outcome) -> Outcome:
    """Name, under an answer, each page that it cites and that was never fetched."""
    if not (isinstance(outcome, Answered) and isinstance(outcome.form, Prose)):
        return outcome
    unread = trail.unfetched(attempt.store, attempt.docket.key, outcome.form.text)
    caveats = [attempt.words.line("remark.unfetched", url=url) for url in unread]
    return Answered(
        Prose(text="\n\n".join([outcome.form.text, *caveats, *_sources(attempt, outcome.form.text)]))
    )


def _sources(attempt: Attempt, answer: str) -> list[str]:
    """A line on where a recalled answer was looked up, unless it names one of those places itself."""
    found, words = trail.recalled_sources(attempt.store, attempt.step.id), attempt.words
    if not found or any(re.search(rf"{re.escape(source)}(?!\d)", answer) for source in found):
        return []
    kinds = ((source, "edict" if source.startswith("#") else "chat") for source in found[:SOURCES_NAMED])
    places = [words.line(f"recall.{kind}", source=source) for source, kind in kinds]
    return [words.line("recall.looked_in", places=words.line("recall.separator").join(places))]


def _last_edicts_files(context: AgentContext, message: UserMessage) -> list[File]:
    """What was given to and delivered by the edict replied to, or else by this chat's latest."""
    edicts = [edict for edict in _edicts(context, message) if edict.chat == message.chat]
    edict = next((each for each in edicts if each.id == message.about), edicts[-1] if edicts else None)
    if edict is None:
        return []
    files = [*edict.attachments, *(edict.report.deliverables if edict.report else [])]
    return [file.model_copy(update={"name": f"edict-{edict.id}/{file.name}"}) for file in files]


def _opened(context: AgentContext, name: str) -> list[str | Image]:
    try:
        return reading.contents(context, name)
    except ToolError as error:
        return [context.render("parts/unreadable", fault=str(error))]


def _chat_values(context: AgentContext, message: UserMessage) -> dict[str, object]:
    def speaker(line: ChatLine) -> str:
        own = line.person == message.sender.key
        if line.speaker == "taizi":
            return "you" if own else "you, to someone else"
        return "emperor" if own else "someone else"

    chat = [
        f"{speaker(line)}: {cut(line.text, LINE_CHARS)}" + "".join(f" [{file.name}]" for file in line.files)
        for line in _history(context, message)
    ]
    return {
        "now": local_time(context.attempt.settings, time.time()),
        "history": "\n".join(chat),
        "notes": _notes(context),
    }


def _notes(context: AgentContext) -> str:
    books = (briefing.recalled(context, book) for book in (context.agent, memory.SHARED))
    return "\n".join(filter(None, books))


def _schedules(context: AgentContext, message: UserMessage) -> str:
    """The newest reminders, watches and scheduled edicts that this person may see, a line each."""
    settings, lines = context.attempt.settings, []
    listed = schedules.listed(context.attempt.store)
    visible = [each for each in listed if message.sender.may_govern(each.message.sender)]
    for each in visible[-SCHEDULES_SHOWN:]:
        at = recurrence.due_at(each, zone(settings))
        coming = f"next {local_time(settings, at):%a %Y-%m-%d %H:%M}" if at else "with the morning court"
        rule = each.cron or (f"every {each.every_s:g}s" if each.every_s else "")
        when = ", ".join(filter(None, [rule, coming]))
        lines.append(f"{each.kind} {each.id} ({when}): {one_line(each.message.text, 80)}")
    older = len(visible) - len(lines)
    return "\n".join(lines + [f"{older} older ones are not shown."] * bool(older))


def _history(context: AgentContext, message: UserMessage) -> list[ChatLine]:
    desk = context.attempt.docket
    assert isinstance(desk, Desk)
    return [line for line in desk.history if not context.for_guest or line.person == message.sender.key]


def _edicts(context: AgentContext, message: UserMessage) -> list[Edict]:
    """The open and recent edicts that this person may see (rule F6), oldest first."""
    store, desk = context.attempt.store, context.attempt.docket
    assert isinstance(desk, Desk)
    newest = {edict.id: edict for edict in dockets.open_edicts(store, OPEN_SHOWN)}
    recent = {*sorted(desk.recent_edicts)[-RECENT_SHOWN:], *([message.about] if message.about else [])}
    # A finished edict may still wait for an answer, such as whether to merge it.
    recent.update([each.edict for each in dockets.open_decisions(store) if each.edict][-RECENT_SHOWN:])
    edicts = [*newest.values(), *store.many(dockets.EDICTS, recent - newest.keys())]
    return sorted((e for e in edicts if message.sender.may_govern(e.sender)), key=lambda edict: edict.id)
