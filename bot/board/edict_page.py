"""Gathers the data for one edict's web page, with its diffs parsed, and renders it as one file for /page."""

import json
import re
from dataclasses import dataclass, field
from typing import Literal

from bot.board import graph
from bot.board.overview import stage_of
from bot.board.rendering import render
from config.masking import mask
from config.settings import Settings
from config.text import cut, shorten
from storage import audit, conversations, dockets, ledger
from storage.conversations import LoggedCall
from storage.records.chat import Decision, File
from storage.records.edict import Edict, Subtask
from storage.records.report import AuditEntry, Spend
from storage.store import Reader

VALUE_CHARS = 4000
GIST_CHARS = 120
# Audit actions that are in the full log, but would crowd the timeline.
NOT_IN_TIMELINE = {"state", "park", "return", "todo", "check_passed", "remind"}
HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
NAMES = re.compile(r'diff --git "?a/(.*?)"? "?b/(.*?)"?')
GAP = re.compile(r"\[… \d+ characters cut(?:; in all \+(?P<added>\d+) -(?P<removed>\d+) lines)? …\]")
FILES_CUT = re.compile(r"\[… \d+ more files cut …\]")
PLUMBING = ("index ", "--- ", "+++ ", "new file mode 100644")

Kind = Literal["added", "removed", "same", "note"]
KINDS: dict[str, Kind] = {"+": "added", "-": "removed", " ": "same"}


@dataclass(frozen=True)
class CallRow:
    at: float
    subtask: str | None
    name: str
    gist: str
    arguments: dict[str, str]
    result: str
    error: bool


@dataclass(frozen=True)
class DiffLine:
    kind: Kind
    text: str
    number: int | None = None
    """In the new file."""


@dataclass
class FileDiff:
    name: str
    lines: list[DiffLine] = field(default_factory=list)

    def count(self, kind: Literal["added", "removed"]) -> str:
        """Of the whole file, if it was cut. The first release did not record that, so it is a lower bound."""
        shown = sum(line.kind == kind for line in self.lines)
        gap = next(filter(None, (GAP.fullmatch(line.text) for line in self.lines)), None)
        return str(shown) if gap is None else gap[kind] or f"{shown}…"

    @property
    def has_text(self) -> bool:
        """False for a binary file, one too large to compare, or a mere renaming."""
        return any(line.kind != "note" for line in self.lines)


@dataclass(frozen=True)
class EdictPage:
    edict: Edict
    stage: str | None
    waiting: list[Decision]
    subtasks: list[Subtask]
    graph: graph.Graph | None
    diffs: list[tuple[str, list[FileDiff]]]
    """The merged work, under an empty name; until there is any, each subtask's, under its id."""
    files: list[File]
    timeline: list[AuditEntry]
    log: list[AuditEntry]
    calls: dict[str, list[CallRow]]
    spending: dict[str, Spend]
    spend: Spend


def read(reader: Reader, edict: Edict) -> EdictPage:
    log = audit.entries(reader, edict.id)
    spending = ledger.by_agent(reader, ledger.edict_account(edict.id))
    asked = [question.decision for question in edict.questions.values() if question.decision is not None]
    subtasks = _subtasks(edict)
    needs = {
        each.id: each.spec.depends_on + [helper.id for helper in subtasks if helper.helps == each.id]
        for each in subtasks
    }
    return EdictPage(
        edict=edict,
        stage=stage_of(edict),
        waiting=reader.many(dockets.DECISIONS, asked),
        subtasks=subtasks,
        graph=graph.lay_out(needs) if needs else None,
        diffs=[(name, files) for name, text in _diffs(edict) if (files := parse_diff(text))],
        files=deliverables(edict),
        timeline=[entry for entry in log if entry.action not in NOT_IN_TIMELINE],
        log=log,
        calls={
            agent: [_call(call) for call in calls]
            for agent, calls in conversations.tool_calls(reader, edict.id).items()
        },
        spending=spending,
        spend=sum(spending.values(), Spend()),
    )


def deliverables(edict: Edict) -> list[File]:
    if edict.report:
        return edict.report.deliverables
    return edict.integration.files if edict.integration else []


def _subtasks(edict: Edict) -> list[Subtask]:
    """Those dispatched, or until then those of the newest plan."""
    if edict.subtasks or not edict.versions:
        return list(edict.subtasks.values())
    specs = edict.versions[-1].plan.subtasks
    return [Subtask(spec=spec, assigned_to=spec.assigned_to, paths=spec.paths) for spec in specs]


def _diffs(edict: Edict) -> list[tuple[str, str]]:
    if edict.integration:
        return [("", edict.integration.diff)]
    return [(each.id, each.verification.diff) for each in edict.subtasks.values() if each.verification]


def _call(call: LoggedCall) -> CallRow:
    arguments = {
        name: _shown(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))
        for name, value in call.arguments.items()
    }
    gist = next((shown for name, shown in arguments.items() if isinstance(call.arguments[name], str)), "")
    gist = arguments.get("path", gist)
    return CallRow(
        call.at,
        call.subtask,
        call.name,
        shorten(gist, GIST_CHARS),
        arguments,
        _shown(call.result or ""),
        call.error,
    )


def _shown(text: str) -> str:
    """The page goes to a chat too, so a key that an agent read or wrote must not ride along."""
    return cut(mask(text), VALUE_CHARS)


def standalone_page(reader: Reader, settings: Settings, edict: Edict, language: str = "") -> bytes:
    """Self-contained HTML, with no script. Pass the settings with the chat's preferences in force."""
    return render("edict", settings, language or settings.language, page=read(reader, edict))


def parse_diff(diff: str) -> list[FileDiff]:
    """The stored diff may have pieces cut out. Lines after a cut have no number until the next hunk."""
    files: list[FileDiff] = []
    number: int | None = None
    in_header = False
    for text in filter(None, diff.split("\n")):
        if names := NAMES.fullmatch(text):
            files.append(FileDiff(" → ".join(dict.fromkeys(names.groups()))))
            in_header = True
        elif FILES_CUT.fullmatch(text):
            files.append(FileDiff(text))
        elif not files or (in_header and text.startswith(PLUMBING)):
            continue
        elif kind := KINDS.get(text[0]):
            files[-1].lines.append(DiffLine(kind, text, None if kind == "removed" else number))
            if number is not None and kind != "removed":
                number += 1
        else:
            files[-1].lines.append(DiffLine("note", text))
            if hunk := HUNK.match(text):
                number, in_header = int(hunk[1]), False
            elif not text.startswith("\\"):
                number = None
    return files
