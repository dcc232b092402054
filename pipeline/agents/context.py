"""What prompts and tools know of the step in hand: its agent, its files, and whom it serves."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property

from config import prompting
from config.roles import MINISTRIES, AgentId
from pipeline import projects, skills
from pipeline.agents.repeats import Shown, abridged
from pipeline.agents.tools.protocol import PhaseName, Tool, ToolResult
from pipeline.engine.attempt import Attempt
from pipeline.model.endpoint import takes_images
from pipeline.research import trail
from pipeline.rules import form_checks
from pipeline.rules.authority import ToolRight, may_use
from pipeline.rules.events import Interim
from pipeline.steps.dependencies import scope_for
from pipeline.workspace.attachments import attachment_paths
from pipeline.workspace.workspace import Workspace, open_workspace
from storage import blobs, dockets, roster
from storage.records.chat import File, Person
from storage.records.edict import Edict, Subtask
from storage.records.forms import Form
from storage.records.tasks import ChatTask, Inspect, LookInto, Remedy, ReviewCheck, RewriteCheck, Work
from storage.records.work import Snapshot


class AgentContext:
    def __init__(
        self, attempt: Attempt, cleanup: ExitStack, phase: PhaseName, tool_rights: Mapping[str, ToolRight]
    ) -> None:
        assert attempt.step.agent != "workshop"
        self.attempt, self.phase, self.tool_rights = attempt, phase, tool_rights
        self.agent: AgentId = attempt.step.agent
        self.standing = roster.in_force(attempt.store, self.agent)
        self.chat_files: list[File] = []
        """Laid over the tree when the workspace opens: outside an edict, no tree holds them."""
        self.unsaved: str | None = None
        """Why the workspace's latest changes could not be checkpointed, if so."""
        self.written: set[str] = set()
        """The files that this attempt is known to have written."""
        self.shown = Shown()
        self.coder_folder: str | None = None
        """Set if a coding agent does the step: the lasting name of its home and its clone's folder."""
        self._cleanup = cleanup
        self._workspace_cleanup = cleanup.enter_context(ExitStack())
        self._notes_read = 0

    @property
    def subtask_id(self) -> str | None:
        return getattr(self.attempt.step.task, "subtask", None)

    @property
    def subtask(self) -> Subtask:
        """Only for a task that names one."""
        assert self.subtask_id is not None
        return self.attempt.edict.subtasks[self.subtask_id]

    @cached_property
    def edict_in_brief(self) -> Edict:
        """The edict as prompts show it, with the order's words only once."""
        return abridged(self.attempt.edict, replanning=self.phase == "plan")

    @property
    def subtask_in_brief(self) -> Subtask:
        return self.edict_in_brief.subtasks[self.subtask.id]

    @property
    def person(self) -> Person | None:
        """Whom this step serves; nobody, for the court's own business."""
        task, docket = self.attempt.step.task, self.attempt.docket
        if isinstance(task, ChatTask):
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
                return self.subtask.work or self.subtask.start or attempt.edict.head
            case _:
                return attempt.docket.head if isinstance(attempt.docket, Edict) else None

    @cached_property
    def saved(self) -> Snapshot | None:
        """The workspace's last checkpoint. The editing tools move it on."""
        return self.tree

    @cached_property
    def lost(self) -> list[str]:
        """The subtask's writes that git does not keep. The editing tools keep it up to date."""
        return self.subtask.lost

    @cached_property
    def workspace(self) -> Workspace:
        """A clone of `tree`. It is made on first use, as most steps never look at a file."""
        return self._clone(self._workspace_cleanup, self.coder_folder)

    @cached_property
    def throwaway(self) -> Workspace:
        """Another clone of `tree`, for a reviewer's commands."""
        return self._clone(self._cleanup)

    def reopen(self, work: Snapshot) -> None:
        """Go on in a fresh clone of this work, since a setup can be brought only into an unused one."""
        self.__dict__.pop("workspace", None)
        self._workspace_cleanup.close()
        self.tree = work
        self.written.clear()

    def _clone(self, cleanup: ExitStack, name: str | None = None) -> Workspace:
        attempt, docket = self.attempt, self.attempt.docket
        given = isinstance(docket, Edict) and (docket.attachments or docket.follows)
        if given or attempt.project or self.chat_files:
            self.note_private()
        workspace = cleanup.enter_context(open_workspace(scope_for(attempt, self.tree), self.tree, name))
        if not self.for_guest:
            workspace.show(skills.home_folders(attempt.settings.home))
        for file in self.chat_files:
            workspace.attach(file.name, blobs.get(attempt.store, file.blob))
        return workspace

    def note_private(self) -> None:
        """Record that private files were read: from now on, a URL that a model makes up could leak them."""
        self.attempt.commit(lambda tx: trail.note_private(tx, self.attempt.docket.key))

    def note_material(self, *, private: bool) -> None:
        """Call this before a model is shown what a page, a feed, an MCP server or the archive holds.

        The conversation can then keep no lasting note. If the text is `private`, `note_private` applies too.
        """
        docket, conversation = self.attempt.docket.key, self.attempt.step.conversation
        self.attempt.commit(lambda tx: trail.note_material(tx, docket, conversation))
        if private:
            self.note_private()

    def render(self, prompt: str, /, **values: object) -> str:
        attempt = self.attempt
        always = {
            "agent": self.agent,
            "task": attempt.step.task,
            "searching": self.searching,
            "sees": self.sees,
            "coder": self.coder_folder is not None,
            "auditor_sees": takes_images(attempt.settings, "menxia"),
        }
        edict = self.edict_in_brief if isinstance(attempt.docket, Edict) else None
        return prompting.render(attempt.settings.home, prompt, **{"edict": edict} | always | values)

    def system(self) -> str:
        home, additions = self.attempt.settings.home, self.standing.additions
        prompt = prompting.render(
            home, self.agent, inspecting=self.phase == "inspect", coder=bool(self.coder_folder)
        )
        if additions:
            prompt += "\n\n" + prompting.render(home, "parts/additions", additions=additions)
        return prompt

    def may_use(self, tool: Tool) -> bool:
        """Rule F2. Whoever takes over a subtask has a plain ministry's rights while doing it."""
        taking_over = isinstance(self.attempt.step.task, Work) and self.agent not in MINISTRIES
        holder: AgentId = "gongbu" if taking_over else self.agent
        granted, revoked = tool.name in self.standing.granted, tool.name in self.standing.revoked
        return may_use(holder, tool.right, granted, revoked)

    def reporting(self, event: Interim, text: str) -> ToolResult:
        """A tool result that is saved in one transaction with the event. The rules may refuse the event."""
        return ToolResult(text, effects=lambda tx: self.attempt.report(event, tx))

    def unread_notes(self, edict: Edict) -> str:
        """What other ministries have sent this agent since the last call (rule D7)."""
        unread, self._notes_read = edict.notes[self._notes_read :], len(edict.notes)
        mine = [note for note in unread if note.recipient == self.agent]
        return "\n".join(prompting.material(note.text, f"a note from {note.sender}") for note in mine)

    def objections(self, form: Form) -> list[str]:
        attempt = self.attempt
        unsaved = [f"Your latest changes are not saved. {self.unsaved}"] if self.unsaved else []
        # Read again: a ministry's checklist has changed since the attempt began.
        docket = dockets.load(attempt.store, attempt.docket.key) or attempt.docket
        return unsaved + form_checks.objections(docket, attempt.step, form, attempt.settings)
