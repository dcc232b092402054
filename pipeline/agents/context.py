"""What one agent has at hand for one step."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from config import prompting
from config.roles import MINISTRIES, AgentId
from pipeline import projects
from pipeline.agents.tools.protocol import AnswerTool, Tool
from pipeline.engine.attempt import Attempt
from pipeline.model.endpoint import takes_images
from pipeline.research import trail
from pipeline.rules import form_checks
from pipeline.rules.authority import may_use
from pipeline.workspace.attachments import attachment_paths
from pipeline.workspace.workspace import Workspace, open_workspace
from storage import blobs, dockets, roster
from storage.records.chat import File, Person
from storage.records.edict import Edict
from storage.records.forms import Form
from storage.records.tasks import Inspect, LookInto, Remedy, ReviewCheck, RewriteCheck, Triage, Work
from storage.records.work import Snapshot

AnyTool = Tool[Any] | AnswerTool


class AgentContext:
    def __init__(self, attempt: Attempt, cleanup: ExitStack) -> None:
        assert attempt.step.agent != "workshop"
        self.attempt = attempt
        self.agent: AgentId = attempt.step.agent
        self.standing = roster.in_force(attempt.store, self.agent)
        self.chat_files: list[File] = []
        """Laid over the tree when the workspace opens: outside an edict, no tree holds them."""
        self._cleanup = cleanup

    @property
    def person(self) -> Person | None:
        """Whom this step serves; nobody, for the court's own business."""
        task, docket = self.attempt.step.task, self.attempt.docket
        if isinstance(task, Triage | LookInto):
            return task.message.sender
        return docket.sender if isinstance(docket, Edict) else None

    @property
    def for_guest(self) -> bool:
        return self.person is not None and self.person.role == "guest"

    @property
    def searching(self) -> bool:
        return self.attempt.settings.search.provider != "none"

    @property
    def sees(self) -> bool:
        """Whether the agent's model takes pictures."""
        return takes_images(self.attempt.settings, self.agent)

    @property
    def given_paths(self) -> list[str]:
        """Where the files that came through the chat are."""
        docket = self.attempt.docket
        return attachment_paths(docket) if isinstance(docket, Edict) else [f.name for f in self.chat_files]

    @cached_property
    def tree(self) -> Snapshot | None:
        """The files that this step is about."""
        attempt = self.attempt
        match task := attempt.step.task:
            case LookInto(project=str(name)):
                commit = projects.head(attempt.settings, name, attempt.stop)
                return Snapshot(commit=commit, base=commit)
            case Work() | Inspect() | Remedy() | RewriteCheck() | ReviewCheck() if task.subtask:
                subtask = attempt.edict.subtasks[task.subtask]
                return subtask.work or subtask.start or attempt.edict.head
            case _:
                return attempt.docket.head if isinstance(attempt.docket, Edict) else None

    @cached_property
    def workspace(self) -> Workspace:
        """A clone of `tree`. It is made on first use, as most steps never look at a file."""
        attempt, docket = self.attempt, self.attempt.docket
        given = isinstance(docket, Edict) and (docket.attachments or docket.follows)
        if given or attempt.project or self.chat_files:
            self.note_private()
        workspace = self._cleanup.enter_context(open_workspace(attempt.scope, self.tree))
        for file in self.chat_files:
            workspace.attach(file.name, blobs.get(attempt.store, file.blob))
        return workspace

    def note_private(self) -> None:
        """The emperor's files are being read, so an address that a model makes up could carry them off."""
        self.attempt.commit(lambda tx: trail.note_private(tx, self.attempt.docket.key))

    def render(self, prompt: str, /, **values: object) -> str:
        attempt = self.attempt
        always = {
            "agent": self.agent,
            "task": attempt.step.task,
            "searching": self.searching,
            "sees": self.sees,
            "auditor_sees": takes_images(attempt.settings, "menxia"),
        }
        edict = attempt.docket if isinstance(attempt.docket, Edict) else None
        return prompting.render(attempt.settings.home, prompt, edict=edict, **always, **values)

    def system(self) -> str:
        home, additions = self.attempt.settings.home, self.standing.additions
        prompt = prompting.render(home, self.agent)
        if additions:
            prompt += "\n\n" + prompting.render(home, "parts/additions", additions=additions)
        return prompt

    def allowed(self, tools: Iterable[AnyTool]) -> list[AnyTool]:
        """Rule F2. Whoever takes over a subtask has a plain ministry's rights while doing it."""
        granted, revoked = self.standing.granted, self.standing.revoked
        taking_over = isinstance(self.attempt.step.task, Work) and self.agent not in MINISTRIES
        holder: AgentId = "gongbu" if taking_over else self.agent
        return [tool for tool in tools if may_use(holder, tool.name, granted, revoked)]

    def objections(self, form: Form) -> list[str]:
        attempt = self.attempt
        # Read again: a ministry's checklist has changed since the attempt began.
        docket = dockets.load(attempt.store, attempt.docket.key) or attempt.docket
        return form_checks.objections(docket, attempt.step, form, attempt.settings)
