"""An edict whose code steps a test performs one at a time, standing in for the rules and the ministries."""

from config.settings import SandboxSettings
from pipeline import projects
from pipeline.engine.attempt import Attempt
from pipeline.rules import events
from pipeline.rules.routing import step_for
from pipeline.steps.dispatch import perform
from pipeline.workspace.workspace import open_workspace
from storage import blobs, dockets, steps
from storage.records import tasks
from storage.records.chat import Chat, Person
from storage.records.docket import Step
from storage.records.edict import Edict, Subtask
from storage.records.forms import Criterion, Plan, SubtaskSpec
from storage.records.work import Snapshot


def criteria(*checks):
    return [Criterion(id=f"C{n}", text="It works", check=check) for n, check in enumerate(checks, 1)]


class Job:
    def __init__(self, store, settings, id=1, attachments=(), checks=(), mode="none", **fields):
        self.store = store
        self.settings = settings.model_copy(update={"sandbox": SandboxSettings(mode=mode)})
        self.edict = Edict(
            key=dockets.edict_key(id),
            id=id,
            chat=Chat(channel="terminal", id="local"),
            sender=Person(channel="terminal", id="local"),
            title="Add rate limiting",
            summary="",
            request="",
            created_at=0,
            attachments=self.files(attachments),
            project=next(iter(settings.projects), None),
            plan=Plan(
                objective="", approaches=[], subtasks=[], rollback="", acceptance_criteria=criteria(*checks)
            ),
            **fields,
        )

    def files(self, named):
        return [blobs.put_file(self.store, name, data) for name, data in named]

    def run(self, task, **duty_fields):
        step = Step(id=f"{self.edict.key}-1", agent="workshop", task=task, conversation="", **duty_fields)
        self.edict.steps = {step.id: step}
        self.save()
        queued = self.store.transact(lambda tx: steps.enqueue(tx, step_for(self.edict, step, self.settings)))
        return Attempt(self.store, self.settings, queued, step, self.edict, dockets.court(self.store))

    def save(self):
        self.store.transact(lambda tx: dockets.save(tx, self.edict))

    def do(self, task, **duty_fields):
        return perform(self.run(task, **duty_fields))

    def project_head(self):
        commit = projects.head(self.settings, self.edict.project)
        return Snapshot(commit=commit, base=commit)

    def prepare(self):
        outcome = self.do(tasks.Prepare())
        assert isinstance(outcome, events.Prepared), outcome
        self.edict.head = outcome.tree
        self.edict.start = self.edict.start or outcome.tree
        self.edict.attachments += self.edict.late_files
        self.edict.late_files = []
        return self

    def work(self, id, command, paths=("**",), checks=()):
        """Begin the subtask if need be, and change its files with a shell command."""
        spec = SubtaskSpec(
            id=id,
            assigned_to="gongbu",
            description=f"Do {id}",
            paths=paths,
            acceptance_criteria=criteria(*checks),
        )
        fresh = Subtask(
            spec=spec, assigned_to="gongbu", paths=paths, start=self.edict.head, summary=f"Did {id}."
        )
        subtask = self.edict.subtasks.setdefault(id, fresh)
        with open_workspace(
            self.run(tasks.Verify(subtask=id)).scope, subtask.work or subtask.start
        ) as workspace:
            result = workspace.run(command)
            assert result.exit_code == 0, result.output
            subtask.work = workspace.snapshot()
        return self

    def verify(self, id):
        return self.do(tasks.Verify(subtask=id)).verification

    def merge(self, *ids):
        for id in ids:
            outcome = self.do(tasks.Merge(subtask=id))
            assert isinstance(outcome, events.Merged), outcome
            self.edict.head, self.edict.subtasks[id].merged = outcome.head, True
        return self

    def integrate(self):
        outcome = self.do(tasks.Integrate())
        assert isinstance(outcome, events.Integrated), outcome
        self.edict.integration = outcome.integration
        self.save()
        return outcome.integration

    def publish(self):
        self.edict.publication = self.do(tasks.Publish()).publication
        return self.edict.publication

    def contents(self, files):
        return {file.name: blobs.get(self.store, file.blob) for file in files}

    def tree(self):
        """The files of a checkout of the head."""
        with open_workspace(self.run(tasks.Integrate()).scope, self.edict.head) as workspace:
            names = workspace.run("git ls-files -z").output.split("\0")[:-1]
            return {name: workspace.files.read_bytes(name) for name in names}

    def expire(self):
        self.store.transact(lambda tx: blobs.drop(tx, blobs.work_scope(self.edict.id)))
