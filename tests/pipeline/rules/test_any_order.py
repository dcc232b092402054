"""Whatever happens to an edict, in whatever order, the court's promises hold."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from pipeline.agents.tools.registry import TOOL_RIGHTS
from pipeline.rules import events as ev
from pipeline.rules.authority import RECIPIENTS
from pipeline.rules.paths import overlap
from pipeline.rules.states import CONFIRMERS, MOVES
from storage.records import forms, tasks
from storage.records.chat import File
from storage.records.docket import Overspend, Permission
from storage.records.edict import State
from storage.records.report import AuditEntry
from storage.records.work import Snapshot
from tests.support import sim
from tests.support.sim import spec

PLANS = [
    [spec()],
    [spec("T1"), spec("T2", assigned_to="libu_hr", check=None)],
    [spec("T1", "src/**"), spec("T2", "src/a.py"), spec("T3", assigned_to="xingbu", depends_on=["T1"])],
]
OPENINGS = [{}, {}, {"form": sim.fast()}, {"form": sim.fast(assigned_to="xingbu")}, {"ministry": "gongbu"}]
ORDERS = [
    ev.Cancel(),
    ev.Cancel("forget it"),
    ev.Pause(),
    ev.Resume(),
    ev.Retry(),
    ev.Hasten(),
    ev.Kill("gongbu"),
    ev.Kill("shangshu"),
    ev.Amend("Also TSV"),
    ev.Amend("Use this", [File(name="a.csv", blob="b", size=1)]),
    ev.SendFiles(),
    ev.ShowDiff(),
]
FAULTS = [
    sim.TRANSIENT,
    sim.TRANSIENT,
    ev.Failed("broken", "disk"),
    ev.Failed("timeout", "slow"),
]
MODEL_FAULTS = [
    sim.INVALID,
    ev.Failed("credentials", "bad key"),
    sim.SPENT,
    ev.OverBudget(
        Overspend(scope="daily", period="2026-12-25", unit="usd", spent=20, base=20, resets_at=9000)
    ),
]
CHANGE = forms.RosterChange(agent="libu", change="grant", name="propose_action", reason="Needed.")
REQUESTS = [
    ev.Stuck("No data"),
    ev.HelpWanted("hubu", "Count it"),
    ev.HelpWanted("xingbu", "Look at it"),
    ev.Disputed("C-T1", "It is wrong"),
    ev.LeaveAsked(tasks.WiderPaths(paths=["other.py"], reason="Needed")),
    ev.LeaveAsked(tasks.DirectChannel(ministry="libu", scope="Names")),
    ev.LeaveAsked(tasks.Reform(change=CHANGE), TOOL_RIGHTS),
    ev.NeedsApproval(Permission(need="network", subject="curl")),
]
QUESTION = forms.AskForm(question="Into which format?", options=["CSV", "JSON"])
ACTIONS = ["retry", "extend", "replace", "reassign", "take_over", "replan", "escalate"]
picks = st.integers(0, 839)


def pick(options, number):
    return options[number % len(options)]


class AnEdict(RuleBasedStateMachine):
    @initialize(
        plan=picks, opening=picks, project=st.booleans(), confirm=st.booleans(), head_start=st.integers(0, 12)
    )
    def open(self, plan, opening, project, confirm, head_start):
        self.sim = sim.edict(
            *pick(PLANS, plan),
            **pick(OPENINGS, opening),
            on="shop" if project else None,
            projects={"shop": {"repo": "shop", "test": "pytest"}},
            limits={"retry_delays_s": [1]},
            court={"confirm_plan": confirm},
        )
        self.edict = self.sim.docket
        self.state, self.read = State.PENDING, 0
        for _ in range(head_start):
            self.succeed(0, 1)

    def end(self, step, outcome=None):
        if self.sim.court.is_tripped(step.agent) and step.task.kind != "probe":
            outcome = ev.Failed("breaker", "")
        before = step.attempt
        self.sim.finish(step, outcome)
        # So a second delivery of the same job finds nothing left to end.
        assert step.id not in self.edict.steps or step.attempt > before or not self.edict.runs(step)

    @rule(which=picks, times=st.integers(1, 5))
    def succeed(self, which, times):
        for _ in range(times):
            if self.sim.running:
                self.end(pick(self.sim.running, which))

    @rule(which=picks, how=picks, times=st.integers(1, 3))
    def fail(self, which, how, times):
        for _ in range(times):
            if self.sim.running:
                step = pick(self.sim.running, which)
                self.end(step, pick(FAULTS + MODEL_FAULTS * (step.agent != "workshop"), how))

    @rule(which=picks, how=picks, times=st.sampled_from([1, 1, 6, 20]))
    def go_badly(self, which, how, times):
        """Every step with a bad way to end takes it; the others end well."""
        for _ in range(times):
            if self.sim.running:
                step = pick(self.sim.running, which)
                bad = self.bad_endings(step, requests=times == 1)
                self.end(step, pick(bad, how) if bad else None)

    def bad_endings(self, step, requests):
        task, court = step.task, self.sim
        match task.kind:
            case "plan" if step.agent == "zhongshu" and not self.edict.inquiry:
                return [QUESTION]
            case "review" | "review_check":
                return [sim.VETO]
            case "work" if requests:
                return REQUESTS
            case "verify":
                changed = ["a", "b", "c", "d"]
                return [
                    court.verification(task.subtask, exit_code=1),
                    court.verification(task.subtask, certain=[sim.FINDING]),
                    court.verification(task.subtask, changed=changed),
                    None,
                    None,
                ]
            case "inspect":
                return [sim.REJECT, None]
            case "merge":
                return [ev.Conflicted(["a.py"], Snapshot(commit="both")), None, None]
            case "remedy":
                id = task.subtask or next(iter(self.edict.subtasks))
                return [sim.remedy(action, id, assigned_to="hubu") for action in ACTIONS]
            case "integrate":
                return [court.integration(exit_code=1), None]
            case "audit" if self.edict.criteria:
                return [court.audit_form(self.edict.criteria[0].id)]
            case "confirm":
                return [sim.NO]
            case "errand":
                return [ev.HostActionRan(False, "dirty")]
        return []

    @rule(which=picks, option=picks)
    def answer(self, which, option):
        if self.edict.questions:
            question = pick(list(self.edict.questions.values()), which)
            self.sim.rule(pick(question.options, option).action, "Be careful", question)

    @rule(which=picks)
    def give_order(self, which):
        self.sim.order(pick(ORDERS, which))

    @rule(seconds=st.sampled_from([1, 100, 20_000]), how=picks)
    def let_time_pass(self, seconds, how):
        self.sim.wait(seconds)
        if self.sim.court.steps:
            confirming = next(iter(self.sim.court.steps.values())).task.kind == "confirm"
            self.sim.end_at_court(pick([None, sim.TRANSIENT, sim.NO if confirming else None], how))

    @invariant()
    def only_legal_moves_happen_and_closed_stays_closed(self):
        entries = [effect for effect in self.sim.effects[self.read :] if isinstance(effect, AuditEntry)]
        self.read = len(self.sim.effects)
        for entry in entries:
            if entry.action == "handoff" and not entry.reason.endswith(")"):
                assert entry.to in RECIPIENTS[entry.origin]
            if entry.action not in ("state", "park", "return"):
                continue
            origin, target = State(entry.origin), State(entry.to)
            assert origin is self.state
            if entry.action == "state":
                assert target in MOVES[origin]
            elif entry.action == "park":
                assert any(origin is risky for risky, _ in CONFIRMERS) and target is State.PENDING_CONFIRM
                self.parked_from = origin
            else:
                assert (origin, target) == (State.PENDING_CONFIRM, self.parked_from)
            self.state = target
        assert self.state is self.edict.state
        if not self.edict.open:
            assert {step.task.kind for step in self.edict.steps.values()} <= {"gather", "errand", "unpublish"}

    @invariant()
    def an_open_edict_has_a_step_a_timer_or_a_question(self):
        edict = self.edict
        if edict.open:
            timer = any(until is not None for until in edict.holds.values())
            assert any(d.task.kind != "gather" for d in self.sim.running) or timer or edict.questions
        for step in edict.steps.values():
            probes = [d.task.step for d in edict.steps.values() if d.task.kind == "probe"]
            assert not step.waiting or step.id in probes + [q.step for q in edict.questions.values()]

    @invariant()
    def no_gate_is_skipped(self):
        edict = self.edict
        for subtask in edict.subtasks.values():
            if subtask.cleared and not subtask.waived:
                assert all(check.passed for check in subtask.verification.checks)
                assert not subtask.verification.scan.certain
                assert subtask.assigned_to == "xingbu" or subtask.inspection.approve
        if any(step.task.kind == "work" for step in edict.steps.values()) and edict.mode != "imperial_direct":
            review = edict.versions[-1].review
            assert (
                (review and review.approve)
                or edict.unreviewed
                or self.sim.audit("ruling")
                or self.sim.audit("late_review")
            )
        if edict.report:
            assert (edict.report.status == "failed") == (not self.sim.audit("merged"))
        if edict.report and edict.report.status == "delivered":
            commands = {c.id for c in edict.criteria if c.check}
            assert commands == {check.criterion for check in edict.integration.checks if check.passed}
            assert all(subtask.merged or subtask.helps for subtask in edict.subtasks.values())
            uninspected = any(s.assigned_to == "xingbu" and not s.helps for s in edict.subtasks.values())
            assert (edict.mode != "full" and not uninspected) or edict.audit.approve

    @invariant()
    def zhongshu_asks_once_and_nobody_plans_before_the_answer(self):
        edict = self.edict
        assert sum(entry.reason == "inquiry" for entry in self.sim.audit("ask")) == bool(edict.inquiry)
        if edict.inquiry and any(step.task.kind == "plan" for step in edict.steps.values()):
            assert len(edict.instructions) > edict.inquiry.place
            assert all(question.kind != "inquiry" for question in edict.questions.values())

    @invariant()
    def nothing_that_must_be_alone_runs_twice(self):
        steps = list(self.edict.steps.values())
        assert sum(step.task.kind == "merge" for step in steps) <= 1
        assert len({step.conversation for step in steps}) == len(steps)
        subtasks = [step.task.subtask for step in steps if getattr(step.task, "subtask", None)]
        assert len(set(subtasks)) == len(subtasks)
        working = [self.edict.subtasks[id] for id in subtasks if not self.edict.subtasks[id].helps]
        assert not any(overlap(a.spec.paths, b.spec.paths) for a in working for b in working if a is not b)

    def teardown(self):
        """However it has gone, it ends once steps succeed and questions get their first option."""
        if not hasattr(self, "sim"):
            return
        for _ in range(400):
            if not self.edict.open:
                return
            if self.sim.court.steps:
                self.sim.end_at_court()
            self.sim.court.health.clear()
            if self.sim.running:
                self.succeed(0, 1)
            elif self.edict.questions:
                self.answer(0, 0)
            else:
                self.sim.wait(100)
            self.only_legal_moves_happen_and_closed_stays_closed()
            self.no_gate_is_skipped()
        raise AssertionError("The edict never closes")


TestAnEdict = AnEdict.TestCase
TestAnEdict.settings = settings(
    max_examples=300,
    stateful_step_count=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
