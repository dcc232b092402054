"""The report that closes an edict, and the audit log's entries."""

from typing import Literal

from pydantic import Field

from storage.records.base import Record, Stored
from storage.records.chat import File


class Evidence(Record):
    criterion: str
    text: str
    met: bool
    proof: Literal["command", "model", "none"]
    command: str | None = None
    exit_code: int | None = None
    detail: str = ""
    passed_before: bool | None = None


class SubtaskResult(Record):
    id: str
    assigned_to: str
    state: str
    summary: str


class Report(Record):
    plan_id: str
    title: str
    status: Literal["delivered", "partial", "failed"]
    summary: str
    subtask_results: list[SubtaskResult]
    issues: list[str]
    recommendations: list[str]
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
    closed_at: float
    owner: str
    text: str


class AuditEntry(Record):
    """A hand-off has agents in `from` and `to`; a move has states."""

    ts: float
    task: int | None
    agent: str
    action: str
    origin: str | None = Field(default=None, alias="from")
    to: str | None = None
    reason: str = ""
