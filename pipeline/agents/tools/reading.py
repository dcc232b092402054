"""The tools that read, list and search the files of a step's workspace."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from pydantic import Field

from config.prompting import material
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolError, ToolResult
from pipeline.documents.formats import is_media, is_plain_text
from pipeline.documents.pages import Image
from pipeline.workspace import WorkspaceError
from pipeline.workspace.document_reader import DocumentReader, Reading, Source
from pipeline.workspace.files import NO_MATCH
from pipeline.workspace.text_file import foreign_encoding
from storage.records.base import Record

DOCUMENTS_SEARCHED = 5
DOCUMENT_SUFFIXES = (".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".zip", ".jpg", ".png")


class ReadFile(Record):
    path: str
    start: int = Field(default=1, description="The first line; in a document, the first page")
    lines: int | None = Field(default=None, description="How many lines, if not all")
    as_pictures: bool = Field(default=False, description="See a PDF's pages too")


class ListFiles(Record):
    path: str = "."
    glob: str | None = Field(default=None, description="Such as *.py")


class SearchFiles(ListFiles):
    pattern: str = Field(description="A Python regular expression; begin with (?i) to ignore case")


@contextmanager
def refusals() -> Iterator[None]:
    """Hand the workspace's refusal to the model, so that the phase goes on."""
    try:
        yield
    except WorkspaceError as error:
        raise ToolError(str(error)) from error


@refusals()
def contents(
    context: AgentContext,
    path: str,
    start: int = 1,
    lines: int | None = None,
    numbered: bool = False,
    draw: bool = False,
) -> list[str | Image]:
    """A file as a model reads it. Its content decides how, and not its name."""
    source = _source(context, path)
    if not _is_document(source):
        text = context.workspace.files.read(path, start, lines, numbered)
        return [*_text_notes(source), material(text, path)]
    reading = _reader(context).read(source, start, sees=context.sees, draw=draw)
    if lines is not None and len(reading.parts) == 1 and isinstance(only := reading.parts[0], str):
        # The first row is the page's heading.
        rows = only.splitlines()
        shown = rows[: max(lines, 1) + 1]
        reading = Reading(reading.notes, ["\n".join(shown + ["[There is more.]"] * (len(shown) < len(rows)))])
    return as_material(reading, path)


def as_material(reading: Reading, name: str) -> list[str | Image]:
    parts = (
        reading.parts if isinstance(reading.parts[0], str) else ["The picture that follows.", *reading.parts]
    )
    notes = [f"[{' '.join(reading.notes)}]"] if reading.notes else []
    return [*notes, *(material(part, name) if isinstance(part, str) else part for part in parts)]


def _reader(context: AgentContext) -> DocumentReader:
    return DocumentReader(context.attempt.settings, context.attempt.stop)


def _source(context: AgentContext, path: str) -> Source:
    files = context.workspace.files
    file, member = files.holder(path)
    return Source(path, files.read_bytes(file), member)


def _is_document(source: Source) -> bool:
    return bool(source.member) or not is_plain_text(source.data)


def _text_notes(source: Source) -> list[str]:
    notes = []
    if source.name.lower().endswith(DOCUMENT_SUFFIXES):
        cause = "is damaged, or is not what its name says" if source.data else "is empty"
        notes.append(f"[{source.name} {cause}. It cannot be read as such, and is shown as plain text.]")
    if codec := foreign_encoding(source.data):
        notes.append(f"[It is not UTF-8, and was read as {codec}. Edits keep that, and a script needs it.]")
    return notes


def _documents(context: AgentContext, paths: list[str]) -> Iterator[Source]:
    for path in paths:
        with suppress(WorkspaceError):
            if _is_document(source := _source(context, path)):
                yield source


@refusals()
def _matching_lines(context: AgentContext, call: SearchFiles) -> str:
    """A search of everything takes in the documents that came through the chat, but not a project's."""
    files, reader = context.workspace.files, _reader(context)
    for source in _documents(context, [call.path]):
        return "\n".join(reader.matches(source, call.pattern)) or NO_MATCH
    found = [files.search(call.pattern, call.path, call.glob)]
    glob = (call.glob or "*").removeprefix("**/") or "*"
    wanted = [
        path
        for path in (context.given_paths if files.locate(call.path) == "." else ())
        if PurePosixPath(path).match(glob) and not is_media(path)
    ]
    for count, source in enumerate(_documents(context, wanted)):
        if count >= DOCUMENTS_SEARCHED:
            found.append(f"[{source.name} was not searched. Give it as the path.]")
            continue
        try:
            found += reader.matches(source, call.pattern)
        except WorkspaceError as error:
            found.append(f"[{error}]")
    return "\n".join(line for line in found if line != NO_MATCH) or NO_MATCH


@tool("read", "Read text (lines numbered), PDF, Word, Excel, slides, a picture, a zip or x.zip/FILE.")
def read_file(context: AgentContext, call: ReadFile) -> ToolResult:
    return ToolResult(
        contents(context, call.path, call.start, call.lines, numbered=True, draw=call.as_pictures)
    )


@tool("read", "List the files under a folder, with their sizes.")
@refusals()
def list_files(context: AgentContext, call: ListFiles) -> str:
    return material(context.workspace.files.listing(call.path, call.glob), "file list")


@tool("read", "Find lines in text files, as path:line:text; or by page, if path is a document.")
def search_files(context: AgentContext, call: SearchFiles) -> str:
    return material(_matching_lines(context, call), "matching lines")
