"""The account of what happened: an edict's report and memorial, audit entries, and the ledger's totals."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from config.masking import Masked, mask
from config.settings import Language
from config.words import words_for
from storage.records.base import Record, Stored
from storage.records.chat import File

SECTIONS = ("order", "plan", "vetoes", "summary", "evidence", "issues", "recommendations", "deliverables")
"""A memorial's sections, in order. The locales hold their headings under `memorial`."""


class Evidence(Record):
    criterion: str
    text: Masked
    met: bool
    proof: Literal["command", "model", "none"]
    command: Masked | None = None
    exit_code: int | None = None
    detail: Masked = ""
    passed_before: bool | None = None
    proved: bool = False
    """Code has seen its check fail for want of the work. Otherwise it rests on a model's judgement."""
    finding: Masked = ""
    """What the check showed, in words and counts."""
    probe: bool = False


class SubtaskResult(Record):
    id: str
    assigned_to: str
    state: str
    summary: Masked


class Report(Record):
    plan_id: str
    title: Masked
    status: Literal["delivered", "partial", "failed"]
    proof: Literal["proved", "judged"] | None = None
    """What a delivery rests on."""
    why_judged: str = ""
    summary: Masked
    subtask_results: list[SubtaskResult]
    issues: list[Masked]
    recommendations: list[Masked]
    evidence: list[Evidence]
    deliverables: list[File]
    branch: str | None = None
    time_s: float
    cost_usd: float
    unpriced_tokens: int = 0


class Memorial(Stored):
    """A closed edict, as Markdown."""

    id: int
    title: str
    status: str
    proof: Literal["proved", "judged"] | None = None
    closed_at: float
    owner: str
    text: str
    content: str = ""
    """What a search looks through: the text without the headings and labels that every memorial has."""

    @model_validator(mode="after")
    def _complete_older(self) -> Self:
        # Not `Masked` fields: a search reads thousands of memorials, and newer ones are stored masked.
        if not self.content:
            self.title, self.text = mask(self.title), mask(self.text)
            self.content = "\n".join(body for _, _, body in self.sections)
        return self

    @property
    def outcome(self) -> str:
        """The line under the title: how it ended, how long it took and what it cost."""
        return self.text.partition("\n\n")[2].partition("\n")[0]

    @property
    def sections(self) -> list[tuple[str, str, str]]:
        """The name, heading and body of each."""
        names = _section_names()
        _, *rest = re.split(rf"\n\n## ({'|'.join(map(re.escape, names))})\n\n", self.text.rstrip())
        bodies = map(_unquoted, rest[1::2])
        return [(names[heading], heading, body) for heading, body in zip(rest[::2], bodies, strict=True)]


def _unquoted(body: str) -> str:
    """A body is stored as a block quote if its own Markdown could end its section."""
    lines = body.split("\n")
    return "\n".join(line[2:] for line in lines) if all(line.startswith("> ") for line in lines) else body


@cache
def _section_names() -> dict[str, str]:
    """By heading. A memorial stays in the language that it was written in."""
    return {
        words_for(each).line(f"memorial.{name}"): name for each in get_args(Language) for name in SECTIONS
    }


class Handoff(Record):
    """What one agent passed to another."""

    subtask: str = ""
    item: str = ""
    """Such as `veto` or `submitted`. The locales translate it under `board.handed`."""


class AuditEntry(Record):
    """A hand-off has agents in `from` and `to`; a move has states."""

    ts: float
    task: int | None
    agent: str
    action: str
    origin: str | None = Field(default=None, alias="from")
    to: str | None = None
    reason: str = ""
    handoff: Handoff | None = None
    """None for other actions, and in hand-offs stored by version 0.1."""


@dataclass(frozen=True)
class Spend:
    usd: float = 0
    tokens: int = 0
    """All tokens, in and out, cached or not."""
    unpriced_tokens: int = 0
    """Those of them that went to models with no known price, and so are not in `usd`."""
    calls: int = 0
    seconds: float = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(**{name: amount + getattr(other, name) for name, amount in vars(self).items()})
