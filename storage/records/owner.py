"""What the owner has set up from the chat: people, preferences, schedules, memory and changes to agents."""

from typing import Literal

from pydantic import Field

from config.roles import AgentId
from config.settings import Language, Project
from storage.records.base import Record, Stored
from storage.records.chat import Chat, Person, UserMessage
from storage.records.forms import RosterChange
from storage.records.work import ProjectCommands


class MemoryEntry(Record):
    id: int
    """Unique across all books."""
    text: str
    pinned: bool = False


class MemoryBook(Stored):
    entries: list[MemoryEntry] = []
    """Oldest first."""


class Member(Stored):
    person: Person
    paired_at: float


class Preferences(Stored):
    language: Language | None = None
    models: dict[AgentId, str] = {}
    budget: dict[str, float] = {}
    """By the name of the `[budget]` key."""
    projects: dict[str, Project] = {}
    found_commands: dict[str, ProjectCommands] = {}
    """By project: found in its files, and accepted with a tap. config.toml wins over these."""
    project_commands: dict[str, ProjectCommands] = {}
    """By project: given with `/project set`."""
    default_projects: dict[str, str] = {}
    """By chat key."""


class Revision(Record):
    number: int
    change: RosterChange
    edict: int | None
    at: float
    undone: bool = False


class Roster(Stored):
    revisions: list[Revision] = []


SkipReason = Literal["overlap", "no_rights"]
ScheduleKind = Literal["edict", "reminder", "watch", "briefing"]


class Timing(Record):
    """When something runs: by a cron line, at a moment, at intervals from one, or with the morning court."""

    cron: str = ""
    at: float | None = None
    every_s: float | None = None
    with_court: bool = False
    zone: str | None = None
    """An IANA name, if it is not the owner's zone."""

    @property
    def recurs(self) -> bool:
        return bool(self.cron or self.every_s or self.with_court)


class Schedule(Stored, Timing):
    id: int
    kind: ScheduleKind = "edict"
    message: UserMessage = Field(alias="remark")
    """The order, with who gave it and where its results go."""
    after: float
    """When it was added or last ran. Its next run is the first match after this."""
    edict: int | None = None
    """Its last run."""
    skipped_for: SkipReason | None = None
    """Why runs have been skipped since then. The chat has been told."""
    snoozed_until: float | None = None
    """One more run of a recurring reminder."""


class CommandOffer(Stored):
    """Chat commands that wait for a tap. One tap carries out one choice, and uses the offer up."""

    chat: Chat
    person: Person
    choices: list[list[str]]


class MorningCourt(Stored):
    after: float


class BoardLogin(Stored):
    holder: Person | None = None
    """The emperor who asked for it in a chat. It is good only while they are one."""


class ApprovedPackages(Stored):
    requirements: list[str] = []
    """In the order of installation, since each may rely on those before it."""
