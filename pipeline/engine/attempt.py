"""`Attempt`, one try at a step: its records, a stop signal, and writes that fail once it is replaced."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import TypeVar

from config.settings import Project, Settings
from config.words import Words, words_for
from pipeline.engine.engine import Engine
from pipeline.rules.events import Interim
from pipeline.workspace.scope import Scope
from storage import steps
from storage.records.docket import Court, Docket, Permission, QueuedStep, Step
from storage.records.edict import Edict
from storage.store import Store, Tx

T = TypeVar("T")


class Unapproved(Exception):
    """A code step needs a permission that the emperor has not been asked for."""

    def __init__(self, permission: Permission) -> None:
        self.permission = permission


@dataclass
class Attempt:
    store: Store
    settings: Settings
    """With the chat's preferences in force."""
    queued: QueuedStep
    step: Step
    docket: Docket
    court: Court
    stop: Event = field(default_factory=Event)
    """Set when this attempt has lost its step. Abort the call or the command, and raise `Fenced`."""

    @property
    def edict(self) -> Edict:
        """The edict, as it was when the attempt began."""
        assert isinstance(self.docket, Edict)
        return self.docket

    @property
    def project(self) -> Project | None:
        return self.settings.projects[self.queued.project] if self.queued.project else None

    @property
    def scope(self) -> Scope:
        edict = self.docket.id if isinstance(self.docket, Edict) else None
        return Scope(self.store, self.settings, self.stop, edict, self.queued.project)

    @property
    def words(self) -> Words:
        return words_for(self.settings.language)

    def commit(self, change: Callable[[Tx], T]) -> T:
        """A transaction that raises `Fenced` unless this attempt still owns the step."""

        def fenced(tx: Tx) -> T:
            steps.fence(tx, self.queued)
            return change(tx)

        return self.store.transact(fenced)

    def report(self, event: Interim, tx: Tx | None = None) -> str | None:
        """Apply a mid-step event, alone or in a `commit`. Returns the reason if the rules refuse."""
        if tx is None:
            return self.commit(lambda tx: self.report(event, tx))
        return Engine.for_step(tx, self.settings, self.queued).report(self.queued, event)

    def verdict(self, permission: Permission) -> bool | None:
        """Whether the emperor has allowed this, or None if they have not been asked."""
        standing = isinstance(self.docket, Edict) and permission.need in self.docket.grants
        online = permission.need == "network" and self.queued.project in self.court.online_projects
        if standing or online or permission in self.step.granted:
            return True
        return False if permission in self.step.denied else None
