"""What one agent has at hand for one duty."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from config import prompting
from config.roles import MINISTRIES, AgentId
from pipeline import projects
from pipeline.chores.attachments import attachment_paths
from pipeline.model.endpoint import takes_images
from pipeline.model.tools import AnswerTool, Tool
from pipeline.research import trail
from pipeline.rules import answers
from pipeline.rules.authority import may_use
from pipeline.run import Run
from pipeline.workshop.workspace import Workspace, open_workspace
from storage import blobs, dockets, roster
from storage.records.chat import File, Person
from storage.records.edict import Edict
from storage.records.forms import Form
from storage.records.tasks import Inspect, LookInto, Remedy, ReviewCheck, RewriteCheck, Triage, Work
from storage.records.work import Snapshot

AnyTool = Tool[Any] | AnswerTool


class Office:
    def __init__(self, run: Run, cleanup: ExitStack) -> None:
        assert run.duty.agent != "workshop"
        self.run = run
        self.agent: AgentId = run.duty.agent
        self.standing = roster.in_force(run.store, self.agent)
        self.chat_files: list[File] = []
        """Laid over the tree when the workspace opens: outside an edict, no tree holds them."""
        self._cleanup = cleanup

    @property
    def person(self) -> Person | None:
        """Whom this duty serves; nobody, for the court's own business."""
        task, docket = self.run.duty.task, self.run.docket
        if isinstance(task, Triage | LookInto):
            return task.remark.sender
        return docket.sender if isinstance(docket, Edict) else None

    @property
    def for_guest(self) -> bool:
        return self.person is not None and self.person.role == "guest"

    @property
    def searching(self) -> bool:
        return self.run.settings.search.provider != "none"

    @property
    def sees(self) -> bool:
        """Whether the agent's model takes pictures."""
        return takes_images(self.run.settings, self.agent)

    @property
    def given_paths(self) -> list[str]:
        """Where the files that came through the chat are."""
        docket = self.run.docket
        return attachment_paths(docket) if isinstance(docket, Edict) else [f.name for f in self.chat_files]

    @cached_property
    def tree(self) -> Snapshot | None:
        """The files that this duty is about."""
        run = self.run
        match task := run.duty.task:
            case LookInto(project=str(name)):
                commit = projects.head(run.settings, name, run.stop)
                return Snapshot(commit=commit, base=commit)
            case Work() | Inspect() | Remedy() | RewriteCheck() | ReviewCheck() if task.subtask:
                subtask = run.edict.subtasks[task.subtask]
                return subtask.work or subtask.start or run.edict.head
            case _:
                return run.docket.head if isinstance(run.docket, Edict) else None

    @cached_property
    def workspace(self) -> Workspace:
        """A clone of `tree`. It is made on first use, as most duties never look at a file."""
        run, docket = self.run, self.run.docket
        given = isinstance(docket, Edict) and (docket.attachments or docket.follows)
        if given or run.project or self.chat_files:
            self.note_private()
        workspace = self._cleanup.enter_context(open_workspace(run, self.tree))
        for file in self.chat_files:
            workspace.attach(file.name, blobs.get(run.store, file.blob))
        return workspace

    def note_private(self) -> None:
        """The emperor's files are being read, so an address that a model makes up could carry them off."""
        self.run.commit(lambda tx: trail.note_private(tx, self.run.docket.key))

    def render(self, prompt: str, /, **values: object) -> str:
        run = self.run
        always = {
            "agent": self.agent,
            "task": run.duty.task,
            "searching": self.searching,
            "sees": self.sees,
            "auditor_sees": takes_images(run.settings, "menxia"),
        }
        edict = run.docket if isinstance(run.docket, Edict) else None
        return prompting.render(run.settings.home, prompt, edict=edict, **always, **values)

    def system(self) -> str:
        home, additions = self.run.settings.home, self.standing.additions
        prompt = prompting.render(home, self.agent)
        if additions:
            prompt += "\n\n" + prompting.render(home, "parts/additions", additions=additions)
        return prompt

    def allowed(self, tools: Iterable[AnyTool]) -> list[AnyTool]:
        """Rule F2. Whoever takes over a subtask has a plain ministry's rights while doing it."""
        granted, revoked = self.standing.granted, self.standing.revoked
        taking_over = isinstance(self.run.duty.task, Work) and self.agent not in MINISTRIES
        holder: AgentId = "gongbu" if taking_over else self.agent
        return [tool for tool in tools if may_use(holder, tool.name, granted, revoked)]

    def objections(self, form: Form) -> list[str]:
        run = self.run
        # Read again: a ministry's checklist has changed since the attempt began.
        docket = dockets.load(run.store, run.docket.key) or run.docket
        return answers.objections(docket, run.duty, form, run.settings)
