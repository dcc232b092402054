"""The pure rules, played by hand: no store, no model and no clock."""

from pathlib import Path

from config.settings import Settings
from config.words import flatten, words_for
from pipeline.rules import choices, intake, orders, routing, triage
from pipeline.rules import events as ev
from pipeline.rules.form_checks import objections
from pipeline.rules.turn import EdictTurn, Post, Turn
from storage.records import forms, tasks
from storage.records.chat import Chat, Person, Say, UserMessage
from storage.records.docket import Court, Desk, Overspend
from storage.records.edict import Edict
from storage.records.report import AuditEntry
from storage.records.work import (
    CheckResult,
    HostAction,
    Integration,
    Publication,
    Scan,
    Snapshot,
    Verification,
)

CHAT = Chat(channel="telegram", id="1")
EMPEROR = Person(channel="telegram", id="1")
APPROVE = forms.ReviewForm(approve=True)
VETO = forms.ReviewForm(approve=False, reasons=["No rollback."], suggestions=["Add one."])
FINDING = forms.Finding(rule="R01", path="a.py", reason="SQL is concatenated.")
REJECT = forms.InspectionForm(approve=False, findings=[FINDING])
YES = forms.ConfirmForm(approve=True, reason="Sound.")
NO = forms.ConfirmForm(approve=False, reason="Not so.")
TRANSIENT = ev.Failed("transient", "overloaded")
INVALID = ev.Failed("invalid", "only prose")
SPENT = ev.OverBudget(Overspend(scope="edict", unit="usd", spent=5, base=5))


def spec(id="T1", *paths, check="true", **fields):
    criteria = [forms.Criterion(id=f"C-{id}", text="It works", check=check)]
    defaults = {"assigned_to": "gongbu", "description": f"Do {id}", "acceptance_criteria": criteria}
    return forms.SubtaskSpec(id=id, paths=list(paths) or [f"{id}.py"], **defaults | fields)


def plan(*specs, **fields):
    defaults = {"objective": "Do it", "approaches": ["a", "b"], "rollback": "Undo", "responses": ["Mended."]}
    return forms.Plan(subtasks=list(specs) or [spec()], **defaults | fields)


def fast(*paths, assigned_to="gongbu", check="true"):
    criteria = [forms.Criterion(id="C1", text="It works", check=check)]
    track = forms.FastTrack(
        assigned_to=assigned_to, paths=list(paths) or ["a.py"], acceptance_criteria=criteria
    )
    return forms.EdictForm(title="Mend the typo", summary="Mend it", fast_track=track)


def remedy(action, subtask="T1", **fields):
    return forms.RemedyForm(action=action, subtask=subtask, note="Do better.", **fields)


def checks(criteria, exit_code=0):
    return [
        CheckResult(criterion=c.id, command=c.check, exit_code=exit_code, output="out")
        for c in criteria
        if c.check
    ]


class Sim:
    def __init__(self, docket, at=None, **settings):
        self.docket = docket
        self.court = at or Court(key="court", chat=CHAT)
        self.settings = Settings(home=Path("unused"), **settings)
        self.now = 1000.0
        self.effects = []
        self.plan = plan()

    def turn(self, docket=None):
        docket = docket or self.docket
        kind = EdictTurn if isinstance(docket, Edict) else Turn
        return kind(
            docket, self.court, self.settings, words_for(self.settings.language), self.now, self.effects
        )

    @property
    def running(self):
        return [step for step in self.docket.steps.values() if self.docket.runs(step)]

    @property
    def kinds(self):
        return [(step.agent, step.task.kind) for step in self.running]

    def step(self, kind=None, subtask=None):
        return next(
            step
            for step in self.running
            if kind in (None, step.task.kind) and subtask in (None, getattr(step.task, "subtask", None))
        )

    def report(self, event, subtask=None):
        return routing.report(self.turn(), self.step("work", subtask), event)

    def objections(self, form, kind=None):
        return objections(self.docket, self.step(kind), form, self.settings)

    def end(self, outcome=None, kind=None, subtask=None):
        """End a running step: with the form or event given, or else as well as it could end."""
        self.finish(self.step(kind, subtask), outcome)
        return self

    def finish(self, step, outcome=None, docket=None):
        if isinstance(step.task, tasks.Work):
            routing.report(self.turn(), step, ev.Started())
        outcome = outcome or self.success(step)
        if isinstance(outcome, forms.Form):
            assert not objections(docket or self.docket, step, outcome, self.settings)
            if isinstance(outcome, forms.WorkForm):
                routing.report(self.turn(), step, ev.Checkpointed(Snapshot(commit=step.id)))
            outcome = ev.Answered(outcome)
        routing.finish(self.turn(docket), step, outcome)

    def end_at_court(self, outcome=None):
        self.finish(next(iter(self.court.steps.values())), outcome, self.court)

    def to(self, kind, subtask=None):
        """End every other step well, until one of this kind is running."""
        for _ in range(200):
            if any(
                d.task.kind == kind and subtask in (None, getattr(d.task, "subtask", None))
                for d in self.running
            ):
                return self
            self.end()
        raise AssertionError(f"No {kind} duty came")

    def through(self):
        for _ in range(500):
            if not self.running:
                return self
            self.end()
        raise AssertionError("It never ends")

    def fail(self, fault, times=1, kind=None):
        for _ in range(times):
            self.end(fault, kind)
        return self

    def wait(self, seconds):
        self.now += seconds
        routing.tick(self.turn())

    @property
    def question(self):
        (question,) = self.docket.questions.values()
        return question

    def rule(self, action, text="", question=None):
        question = question or self.question
        option = next(option for option in question.options if option.action == action)
        choices.rule(self.turn(), question, choices.Choice(option, text))
        return self

    def order(self, order):
        orders.obey(self.turn(), order)
        return self

    def hear(self, text, sender=EMPEROR, **fields):
        triage.hear(self.turn(), UserMessage(chat=CHAT, sender=sender, text=text, **fields))
        return self

    def of(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    def audit(self, action):
        return [entry for entry in self.of(AuditEntry) if entry.action == action]

    @property
    def route(self):
        return [entry.to for entry in self.of(AuditEntry) if entry.action in ("state", "park", "return")]

    @property
    def said(self):
        return [flatten(post.body.text) for post in self.of(Post) if isinstance(post.body, Say)]

    def verification(self, subtask="T1", exit_code=0, certain=(), changed=("a.py",)):
        results = checks(self.docket.subtasks[subtask].spec.acceptance_criteria, exit_code)
        return ev.Verified(
            Verification(changed=list(changed), diff="", checks=results, scan=Scan(certain=list(certain)))
        )

    def integration(self, exit_code=0, **fields):
        return ev.Integrated(
            Integration(changed=["a.py"], checks=checks(self.docket.criteria, exit_code), **fields)
        )

    def audit_form(self, *unmet):
        results = [
            forms.AuditResult(criterion=c.id, met=c.id not in unmet, evidence="Seen.")
            for c in self.docket.criteria
        ]
        return forms.AuditForm(approve=not unmet, results=results)

    def success(self, step):
        task, tree = step.task, Snapshot(commit=step.id)
        offers = [
            HostAction(name="merge", command="git merge edict/1"),
            HostAction(name="push", command="git push"),
        ]
        return {
            "triage": lambda: forms.Prose(text="Good morning."),
            "answer": lambda: forms.Prose(text="It is on page 2."),
            "prepare": lambda: ev.Prepared(tree),
            "plan": lambda: self.plan.model_copy(deep=True),
            "review": lambda: APPROVE,
            "baseline": lambda: ev.Baselined(checks(self.docket.criteria, 1)),
            "work": lambda: forms.WorkForm(summary="Done."),
            "verify": lambda: self.verification(task.subtask),
            "inspect": lambda: forms.InspectionForm(approve=True),
            "merge": lambda: ev.Merged(tree),
            "remedy": lambda: remedy("retry", task.subtask or next(iter(self.docket.subtasks))),
            "rewrite_check": lambda: self.docket.versions[-1].plan.model_copy(deep=True),
            "review_check": lambda: APPROVE,
            "integrate": self.integration,
            "report": lambda: forms.ReportForm(summary="All done."),
            "audit": self.audit_form,
            "confirm": lambda: YES,
            "probe": lambda: forms.Prose(text="ready"),
            "publish": lambda: ev.Published(Publication(branch="edict/1", offers=offers)),
            "catch_up": lambda: ev.CaughtUp(self.docket.head, tree, []),
            "unpublish": lambda: ev.Unpublished([]),
            "gather": lambda: ev.Diffed("") if task.as_diff else ev.Gathered([]),
            "errand": lambda: ev.HostActionRan(True, "ok"),
        }[task.kind]()


def edict(*specs, form=None, ministry=None, at=None, request="Write the converter", on=None, **settings):
    """A new edict, which zhongshu will plan as `specs`. `on` is its project, `at` a shared court."""
    record = Edict(
        key="e1",
        id=1,
        chat=CHAT,
        sender=EMPEROR,
        created_at=1000,
        title="Write the converter",
        summary="",
        request=request,
        priority=form.priority if form else "P2",
        project=on,
    )
    sim = Sim(record, at, **settings)
    sim.plan = plan(*specs)
    intake.open_edict(sim.turn(), form, ministry)
    return sim


def edict_with(kind):
    """The simplest edict that has a step of this kind. shangshu writes a report only for several subtasks."""
    return edict(spec("T1"), spec("T2", depends_on=["T1"])) if kind == "report" else edict()


def desk(at=None, **settings):
    return Sim(Desk(key="d1", chat=CHAT), at, **settings)
