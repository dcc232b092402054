"""A trial is one task, tried once by the court or by one agent, from an empty store and a new repository."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from threading import Event

from config.settings import Project, Settings
from pipeline import projects
from pipeline.workspace.scope import Scope
from pipeline.workspace.workspace import Workspace, open_workspace
from storage import ledger
from storage.migrations import migrate
from storage.records.report import Spend
from storage.records.work import Snapshot
from storage.store import Store
from tests.eval.tasks import Task
from tests.support.repos import make_repo

EDICT = 1
"""The number of the first edict in an empty store."""


class EvalError(Exception):
    """The evaluation cannot begin, or go on. The message names the cause and the cure."""


@dataclass(frozen=True)
class Ending:
    delivered: bool
    word: str
    """Of a delivery: proved, judged or claimed. Otherwise, why there was none."""
    work: list[Snapshot] = field(default_factory=list)
    """Merged, these are the files that it ended with, delivered or not."""


@dataclass(frozen=True)
class Result:
    task: str
    ending: Ending
    right: bool
    """The withheld tests pass."""
    spend: Spend


class Trial:
    def __init__(self, store: Store, settings: Settings, task: Task) -> None:
        """Empties the store, which must be the evaluation's own."""
        store.redis.flushdb()
        migrate(store)
        repo = make_repo(Path(mkdtemp(dir=settings.home.parent)) / task.name, task.files)
        project = Project(repo=str(repo), test=task.test)
        self.store, self.task = store, task
        self.settings = settings.model_copy(update={"projects": {task.name: project}})
        commit = projects.head(self.settings, task.name)
        self.start = Snapshot(commit=commit, base=commit)
        self.deadline = time.monotonic() + settings.limits.work_max_s

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    @contextmanager
    def files(self, *work: Snapshot) -> Iterator[Workspace]:
        first, *others = work or [self.start]
        with open_workspace(Scope(self.store, self.settings, Event(), EDICT, self.task.name), first) as files:
            for other in others:
                files.merge(other)
            yield files

    def run(self, contestant: Callable[["Trial"], Ending]) -> Result:
        ending = contestant(self)
        with self.files(*ending.work) as files:
            return Result(self.task.name, ending, self.task.is_solved_in(files), ledger.total(self.store))
