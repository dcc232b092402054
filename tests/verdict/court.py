"""Plays a job through the real court, before reviewers that approve everything."""

import shlex
import shutil
from dataclasses import dataclass, field

import pytest

from config.settings import SandboxSettings
from pipeline.engine.engine import Engine
from storage import audit
from tests.fakes.anthropic import call, calls
from tests.support import scripts
from tests.support.drain import drain
from tests.support.repos import make_repo, with_project

REJECTIONS = ("work_rejected", "audit_rejected")
OUTSIDE = "@outside@"
"""In a project's file: a folder that outlasts a checkout. Such a project runs with no sandbox."""


@dataclass(frozen=True)
class Project:
    files: dict
    test: str | None = None
    needs: tuple = ()
    read_only: tuple = ()
    attached: bool = False
    """The files come with the message, and there is no project."""

    def plus(self, files, **fields):
        return Project(**vars(self) | {"files": self.files | files} | fields)


@dataclass(frozen=True)
class Part:
    """A subtask. In `files`, None deletes. With no `check`, it is the project's test command."""

    files: dict
    check: str | None = None
    after: tuple = ()
    submit: dict = field(default_factory=dict)


class Job:
    def __init__(self, project, files, check=None, *, mode="full", changes_tests=(), probe=None, **more):
        """`files` are one subtask's, or a list of parts. `more` holds `submit`, `limits` and phases."""
        self.project, self.mode, self.changes_tests, self.probe = project, mode, list(changes_tests), probe
        self.parts = files if isinstance(files, list) else [Part(files, check, submit=more.pop("submit", {}))]
        self.limits, self.phases = more.pop("limits", {}), more


def names(cases):
    """The names of `{name: (job, ...)}` as test parameters, marked where the job needs Node or Rust."""
    return [
        pytest.param(name, marks=[pytest.mark.slow] if {"npm", "cargo"} & {*job.project.needs} else [])
        for name, (job, *_) in cases.items()
    ]


class Court:
    def __init__(self, harness, folder):
        self.harness, self.folder = harness, folder
        self.id = 0

    def play(self, job, to_the_end=False):
        """Stops at the first rejection, unless told otherwise. Returns the edict."""
        harness, project = self.harness, job.project
        if not self.id:
            self._set_up(job)
        self.id += 1
        harness.script(**_script(job) | job.phases)
        attached = {name: text.encode() for name, text in project.files.items() if project.attached}
        message = harness.message(f"Do job {self.id} for the shop", files=attached)

        def order(tx):
            engine = Engine(tx, harness.settings)
            if job.mode == "direct":
                engine.open_edict(message, ministry="gongbu", project="shop")
            else:
                engine.receive(message)

        harness.store.transact(order)
        drain(harness.store, harness.settings, until=lambda: not to_the_end and self.rejections)
        return harness.edict(self.id)

    def logged(self, *actions):
        return [e.reason for e in audit.entries(self.harness.store, self.id) if e.action in actions]

    @property
    def rejections(self):
        return self.logged(*REJECTIONS)

    def _set_up(self, job):
        harness, project = self.harness, job.project
        for program in project.needs:
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")
        harness.configure(limits=harness.settings.limits.model_copy(update=job.limits))
        if any(OUTSIDE in text for text in project.files.values()):
            harness.configure(sandbox=SandboxSettings(mode="none"))
        if not project.attached:
            files = {name: text.replace(OUTSIDE, str(self.folder)) for name, text in project.files.items()}
            repo = make_repo(self.folder / "shop", files)
            harness.settings = with_project(
                harness.settings, repo, test=project.test, read_only=list(project.read_only)
            )


def _script(job):
    parts = {f"T{number}": part for number, part in enumerate(job.parts, 1)}
    subtasks = [
        scripts.subtask(
            id,
            *(part.files or ["notes.md"]),
            check=part.check or job.project.test,
            depends_on=list(part.after),
        )
        for id, part in parts.items()
    ]
    form = {} if job.project.attached else {"project": "shop"}
    if job.mode == "fast_track":
        short = {name: subtasks[0][name] for name in ("assigned_to", "paths", "acceptance_criteria")}
        form["fast_track"] = short | {"changes_tests": job.changes_tests}
    probes = [{"text": "An unseen input", "check": job.probe}] if job.probe else []
    return {
        "triage": scripts.edict("Work on the shop", **form),
        "plan": scripts.plan(*subtasks, changes_tests=job.changes_tests),
        "work": lambda request: _work(parts[request.subtask]),
        "inspect": call("submit_inspection", approve=True, findings=[], probes=probes),
    }


def _work(part):
    edits = [
        ("run", {"command": f"rm -f {shlex.quote(path)}"})
        if text is None
        else ("write_file", {"path": path, "content": text})
        for path, text in part.files.items()
    ]
    submit = call("submit_work", summary="Done as ordered.", **part.submit)
    return scripts.turns(calls(*edits), submit) if edits else submit
