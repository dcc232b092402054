"""Reading the files that a duty is about."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import Field

from config.prompting import material
from pipeline.agents.office import AnyTool, Office
from pipeline.model.tools import Image, Result, Tool, ToolError
from pipeline.research import documents
from pipeline.workshop.errors import WorkshopError
from storage.records.base import Record


class ReadFile(Record):
    path: str
    start: int = Field(default=1, description="The first line; in a document, the first page or part")
    lines: int | None = Field(default=None, description="How many lines, if not all")


class ListFiles(Record):
    path: str = "."
    glob: str | None = Field(default=None, description="Such as *.py")


class SearchFiles(ListFiles):
    pattern: str = Field(description="A Python regular expression; begin with (?i) to ignore case")


@contextmanager
def refusals() -> Iterator[None]:
    """Hand the workshop's refusal to the model, so that the phase goes on."""
    try:
        yield
    except WorkshopError as error:
        raise ToolError(str(error)) from error


@refusals()
def contents(office: Office, path: str, start: int = 1, lines: int | None = None) -> list[str | Image]:
    files = office.workspace.files
    if documents.is_image(path):
        return [material("The picture that follows.", path), documents.image(path, files.read_bytes(path))]
    if documents.is_document(path):
        return [material(documents.document_text(path, files.read_bytes(path), start), path)]
    return [material(files.read(path, start, lines), path)]


def tools(office: Office) -> list[AnyTool]:
    def read_file(call: ReadFile) -> Result:
        return Result(contents(office, call.path, call.start, call.lines))

    @refusals()
    def list_files(call: ListFiles) -> str:
        return material(office.workspace.files.listing(call.path, call.glob), "file list")

    @refusals()
    def search_files(call: SearchFiles) -> str:
        return material(office.workspace.files.search(call.pattern, call.path, call.glob), "matching lines")

    return [
        Tool(
            "read_file",
            "Read a text file, a PDF, .docx or .xlsx as text, or a picture. A long one says where to go on.",
            ReadFile,
            read_file,
        ),
        Tool("list_files", "List the files under a folder, with their sizes.", ListFiles, list_files),
        Tool("search_files", "Find lines in text files, as path:line:text.", SearchFiles, search_files),
    ]
