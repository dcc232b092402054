"""What a workspace needs to know of the step that opens it."""

from dataclasses import dataclass
from pathlib import Path
from threading import Event

from config.settings import Project, Settings
from pipeline.projects import repository
from storage.records.work import WorkSetup
from storage.store import Store


@dataclass(frozen=True)
class Scope:
    store: Store
    settings: Settings
    stop: Event
    edict: int | None
    """Whose bundles hold the work. Outside an edict nothing can be saved."""
    project_name: str | None
    setup: WorkSetup | None = None
    """The work whose setup a workspace gets, in place of the owner's."""

    @property
    def project(self) -> Project | None:
        return self.settings.projects[self.project_name] if self.project_name else None

    def mirror(self, commit: str) -> Path:
        """This host's copy of the project's history, fetched if it lacks the commit."""
        assert self.project_name
        return repository(self.settings, self.project_name, commit, self.stop)
