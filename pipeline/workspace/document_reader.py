"""Reads documents, pictures, archives and web pages by running `pipeline.documents` in a sandbox.

The sandbox is a new, empty one with no network, and no parser stays in a worker's memory.
"""

import json
from base64 import b64decode
from dataclasses import dataclass
from threading import Event
from typing import Any

from config.settings import Settings
from config.text import clean
from pipeline.documents.pages import Image
from pipeline.sandbox.own_program import own_program
from pipeline.sandbox.process import MB, Bounds, execute
from pipeline.workspace import WorkspaceError
from pipeline.workspace.folders import private_folder, sandbox_dir

READ_S = 30
CHARS = 28_000
PATTERN_CHARS = 2_000
ANSWER_BYTES = 32 * MB


@dataclass(frozen=True)
class Source:
    name: str
    data: bytes
    member: str = ""
    """The path of the wanted file, if `data` is an archive that holds it."""


@dataclass(frozen=True)
class Reading:
    notes: list[str]
    """What is left out or changed."""
    parts: list[str | Image]
    """No two texts are neighbours."""


class DocumentReader:
    """Every failure is a `WorkspaceError` that names the file and the cause."""

    def __init__(self, settings: Settings, stop: Event) -> None:
        self._settings, self._stop = settings, stop

    def read(
        self, source: Source, first_page: int = 1, chars: int = CHARS, sees: bool = True, draw: bool = False
    ) -> Reading:
        """Whole pages, as many as fit `chars`. If the model `sees`, a scan's pages come as pictures.

        With `draw`, so do all the pages of a PDF.
        """
        answer = self._run(source, "read", first_page=max(first_page, 1), chars=chars, sees=sees, draw=draw)
        parts: list[str | Image] = []
        for part in answer["parts"]:
            if not isinstance(part, str):
                parts.append(Image(source.name, part[0], b64decode(part[1])))
            elif parts and isinstance(parts[-1], str):
                parts[-1] += "\n\n" + clean(part)
            else:
                parts.append(clean(part))
        return Reading(answer["notes"], parts)

    def matches(self, source: Source, pattern: str) -> list[str]:
        """`name:page N:text` for each line that matches a regular expression."""
        found = self._run(source, "search", pattern=pattern[:PATTERN_CHARS])
        return [clean(f"{source.name}:{line}") for line in found]

    def web_page(self, source: Source, charset: str | None) -> str:
        """Its main text, as Markdown."""
        return clean(self._run(source, "html", url=source.name, charset=charset))

    def visible_text(self, source: Source, charset: str | None) -> str:
        """All that a reader sees between a page's menus and its footer."""
        return clean(self._run(source, "visible", charset=charset))

    def feed_items(self, source: Source, charset: str | None) -> list[tuple[str, str]]:
        """Each item's id and text, newest first."""
        return [(clean(id), clean(text)) for id, text in self._run(source, "feed", charset=charset)]

    def _run(self, source: Source, action: str, **options: object) -> Any:
        name = source.name
        if not source.data:
            raise WorkspaceError(f"{name} is empty.")
        request = json.dumps([action, source.member, options]).encode() + b"\n" + source.data
        with private_folder(self._settings) as folder:
            directory = sandbox_dir(self._settings, folder, self._stop)
            view, argv = own_program(directory, "pipeline.documents.main")
            bounds = Bounds(READ_S, ANSWER_BYTES)
            done = execute(
                directory.sandbox, view, argv, bounds, self._stop, stdin=request, errors_apart=True
            )
        if done.cut_off:
            raise WorkspaceError(f"{name} could not be read. {done.cut_off}")
        if done.exit_code != 0:
            raise WorkspaceError(
                f"{name} could not be read: it is damaged, or takes more than 1 GB of memory."
            )
        answer = json.loads(done.output.data)
        if "fault" in answer:
            raise WorkspaceError(f"{name} {answer['fault']}")
        return answer["value"]
