"""The tools with which taizi searches and reads old edicts, their files and the earlier chat (rule H6)."""

from datetime import date

from pydantic import Field

from config.masking import mask
from config.prompting import material
from config.settings import local_time
from config.text import cut
from pipeline.agents import recall
from pipeline.agents.context import AgentContext
from pipeline.agents.tools import reading
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import Content, ToolError, ToolResult
from pipeline.research import trail
from pipeline.rules.keywords import Keywords
from pipeline.workspace.document_reader import DocumentReader, Source
from storage import blobs, chat_log, dockets
from storage.errors import FileGone
from storage.records.base import Record
from storage.records.chat import UserMessage
from storage.records.edict import Edict
from storage.records.tasks import LookInto

HITS_SHOWN = 8
LISTED = 20
UNSEARCHED_NAMED = 6
NEIGHBOURS = 2
NEIGHBOUR_CHARS = 1_500
REACH = 50
"""Other chats' exchanges may lie between two of one chat."""
EDICT_CHARS = 12_000


class SearchHistory(Record):
    query: str = Field(default="", description="Keywords, with synonyms. Empty lists the newest")
    since: date | None = None
    until: date | None = None


class ReadEdict(Record):
    id: int
    file: str | None = Field(default=None, description="One of its files, in place of its record")
    start: int = Field(default=1, description="The file's first page")


class ReadChat(Record):
    exchange: int


@tool(
    "read",
    "Search earlier edicts, their files and the earlier chat. Any keyword may match, and nothing is "
    "translated: give them in both English and Chinese if either may have been used.",
)
def search_history(context: AgentContext, call: SearchHistory) -> str | ToolResult:
    keywords, message = Keywords(call.query), _message(context)
    search = recall.Search(context.attempt, message, keywords, call.since or date.min, call.until or date.max)
    hits = search.run()
    shown = hits[: HITS_SHOWN if keywords else LISTED]
    notes = [] if hits else ["Nothing was found. Try other words or dates once, then say so."]
    if len(hits) > len(shown):
        notes.append(f"{len(hits) - len(shown)} more are not shown. Narrow the words or the dates.")
    parts = [material(mask(keywords.excerpt(hit.text)), _label(context, hit)) for hit in shown]
    if left_out := search.unsearched:
        names = "\n".join(left_out[:UNSEARCHED_NAMED] + ["…"] * (len(left_out) > UNSEARCHED_NAMED))
        parts.append(material(names, "not searched; narrow the dates, or use read_edict"))
    if not parts:
        return notes[0]
    sources = [_source(context, hit.at, hit.number if hit.title is not None else None) for hit in shown]
    return _recalled(context, "\n".join([*parts, *notes]), sources)


@tool("read", "Read an earlier edict's order, plan, result and list of files, or one of those files.")
def read_edict(context: AgentContext, call: ReadEdict) -> ToolResult:
    store = context.attempt.store
    edict = store.get(dockets.EDICTS, call.id)
    if edict is None or not _message(context).sender.may_govern(edict.sender):
        raise ToolError(f"There is no edict {call.id} that this person may see.")
    sources = [_source(context, edict.created_at, edict.id)]
    if call.file:
        return _recalled(context, _file(context, edict, call.file, call.start), sources)
    memorial = store.get(dockets.MEMORIALS, edict.id)
    record = memorial.text if memorial else f"{mask(edict.title)} (still open)\n\n{recall.open_text(edict)}"
    text = f"{cut(record, EDICT_CHARS)}\nFiles: {', '.join(recall.files_of(edict)) or 'none'}"
    return _recalled(
        context, material(text, f"edict #{edict.id}, {_day(context, edict.created_at)}"), sources
    )


@tool("read", "Read an exchange that search_history found, with those just before and after it.")
def read_chat(context: AgentContext, call: ReadChat) -> ToolResult:
    attempt, message = context.attempt, _message(context)
    near = chat_log.around(attempt.store, call.exchange, REACH, attempt.settings.limits.chat_exchanges)
    visible = [each for each in near if recall.may_see(message, each)]
    wanted = next((each for each in visible if each.id == call.exchange), None)
    if wanted is None:
        raise ToolError(f"There is no exchange {call.exchange} that this person may see.")
    chat = [each for each in visible if each.chat == wanted.chat]
    place, parts = chat.index(wanted), []
    for each in chat[max(0, place - NEIGHBOURS) : place + NEIGHBOURS + 1]:
        text = recall.exchange_text(each, message)
        label = f"chat of {_day(context, each.at)}, exchange {each.id}"
        parts.append(material(text if each is wanted else cut(text, NEIGHBOUR_CHARS), label))
    return _recalled(context, "\n".join(parts), [_source(context, wanted.at)])


@reading.refusals()
def _file(context: AgentContext, edict: Edict, name: str, start: int) -> Content:
    attempt, files = context.attempt, recall.files_of(edict)
    holder = name if name in files else next((each for each in files if name.startswith(f"{each}/")), None)
    if holder is None:
        context.note_material(private=True)
        raise ToolError(f"Edict {edict.id} has no such file. It has: {', '.join(files) or 'none'}.")
    try:
        data = blobs.get(attempt.store, files[holder].blob)
    except FileGone as error:
        raise ToolError(str(error)) from error
    source = Source(name, data, name[len(holder) + 1 :])
    found = DocumentReader(attempt.settings, attempt.stop).read(source, start, sees=context.sees)
    return reading.as_material(found, f"edict #{edict.id}, {name}")


def _recalled(context: AgentContext, content: Content, sources: list[str]) -> ToolResult:
    context.note_material(private=True)
    return ToolResult(content, effects=lambda tx: trail.note_sources(tx, context.attempt.step.id, sources))


def _label(context: AgentContext, hit: recall.Hit) -> str:
    if hit.title is None:
        return f"chat of {_day(context, hit.at)}, exchange {hit.number}"
    file = f", file {hit.file}" if hit.file else ""
    return f"edict #{hit.number} ({hit.title}), {_day(context, hit.at)}{file}"


def _source(context: AgentContext, at: float, edict: int | None = None) -> str:
    """As an answer cites it: an edict's number, or the day of a chat."""
    return f"#{edict}" if edict else _day(context, at)


def _day(context: AgentContext, at: float) -> str:
    return f"{local_time(context.attempt.settings, at):%Y-%m-%d}"


def _message(context: AgentContext) -> UserMessage:
    task = context.attempt.step.task
    assert isinstance(task, LookInto)
    return task.message
