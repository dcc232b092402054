"""The tools that read, list and search the files of a step's workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from pydantic import Field

from config.prompting import material
from pipeline.agents.context import AgentContext
from pipeline.agents.tools.function import tool
from pipeline.agents.tools.protocol import ToolError, ToolResult
from pipeline.research import ResearchError, documents
from pipeline.research.documents import Image
from pipeline.workspace import WorkspaceError
from storage.records.base import Record

DOCUMENTS_SEARCHED = 5
NO_MATCH = "No line matches."


class ReadFile(Record):
    path: str
    start: int = Field(default=1, description="The first line; in a document, the first page")
    lines: int | None = Field(default=None, description="How many lines, if not all")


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
    except (WorkspaceError, ResearchError) as error:
        raise ToolError(str(error)) from error


@refusals()
def contents(
    context: AgentContext, path: str, start: int = 1, lines: int | None = None, numbered: bool = False
) -> list[str | Image]:
    files = context.workspace.files
    if documents.is_image(path):
        return [material("The picture that follows.", path), documents.image(path, files.read_bytes(path))]
    if documents.is_document(path):
        return _document(context, path, start, lines)
    return [material(files.read(path, start, lines, numbered), path)]


def _document(context: AgentContext, path: str, start: int, lines: int | None) -> list[str | Image]:
    data = context.workspace.files.read_bytes(path)
    try:
        rows = documents.document_text(path, data, start).splitlines()
    except documents.Scanned:
        if context.sees and (pages := documents.scanned_pages(path, data, start)):
            return [material("It is a scan, so pictures of its pages follow.", path), *pages]
        raise
    # The first row is the page's heading.
    shown = rows if lines is None else rows[: max(lines, 1) + 1]
    return [material("\n".join(shown + ["[There is more.]"] * (len(shown) < len(rows))), path)]


@refusals()
def _matching_lines(context: AgentContext, call: SearchFiles) -> str:
    """A search of everything takes in the documents that came through the chat, but not a project's."""
    files = context.workspace.files
    if documents.is_document(call.path):
        return "\n".join(documents.matches(call.path, files.read_bytes(call.path), call.pattern)) or NO_MATCH
    found = [files.search(call.pattern, call.path, call.glob)]
    given = filter(documents.is_document, context.given_paths) if files.locate(call.path) == "." else ()
    wanted = [
        path for path in given if PurePosixPath(path).match((call.glob or "*").removeprefix("**/") or "*")
    ]
    for path in wanted[:DOCUMENTS_SEARCHED]:
        try:
            found += documents.matches(path, files.read_bytes(path), call.pattern)
        except (ResearchError, WorkspaceError) as error:
            found.append(f"[{error}]")
    found += [f"[{path} was not searched. Give it as the path.]" for path in wanted[DOCUMENTS_SEARCHED:]]
    return "\n".join(line for line in found if line != NO_MATCH) or NO_MATCH


@tool("read", "Read a text file (lines numbered), a PDF, .docx, .xlsx or picture.")
def read_file(context: AgentContext, call: ReadFile) -> ToolResult:
    return ToolResult(contents(context, call.path, call.start, call.lines, numbered=True))


@tool("read", "List the files under a folder, with their sizes.")
@refusals()
def list_files(context: AgentContext, call: ListFiles) -> str:
    return material(context.workspace.files.listing(call.path, call.glob), "file list")


@tool("read", "Find lines in text files, as path:line:text; or by page, if path is a PDF, .docx or .xlsx.")
def search_files(context: AgentContext, call: SearchFiles) -> str:
    return material(_matching_lines(context, call), "matching lines")
