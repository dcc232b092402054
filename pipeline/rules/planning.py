"""Plan, veto and replan (rules C3 to C5, A9)."""

from config.roles import AgentId
from config.words import Text, bullets, join, markdown
from pipeline.rules import dispatch, gist, project_tests
from pipeline.rules.turn import EdictTurn, Tally
from storage.records import tasks
from storage.records.chat import Option
from storage.records.docket import Step
from storage.records.edict import Inquiry, PlanVersion, State, Subtask
from storage.records.forms import AskForm, Plan, ReviewForm, SubtaskSpec
from storage.records.work import CheckResult

STRIKES = 3
REPLANS = 3
WEAK_CHECKS = (
    "Every check in your plan already passes on the starting files, so none can show that the work was "
    "done. Give a check that fails now and passes once it is. If no check can (as for a pure refactoring), "
    "submit the same plan again: it goes ahead, and the result is marked as judged, not proved."
)
AMENDED = "The emperor has given further instructions."


def asked(turn: EdictTurn, task: tasks.WritePlan, form: AskForm) -> None:
    """Planning waits for the answer. An amendment serves as one, since it too withdraws the question."""
    edict = turn.edict
    edict.inquiry = Inquiry(question=form.question, place=len(edict.instructions), note=task.note)
    answers = [Option(action="answer", label=label.strip()) for label in form.options if label.strip()]
    text = turn.text("ask.inquiry", question=markdown(form.question))
    turn.ask("inquiry", text, [*answers, "own_words", "cancel"])


def answered(turn: EdictTurn, answer: str) -> None:
    assert turn.edict.inquiry
    turn.edict.instructions.append(answer)
    turn.assign("zhongshu", tasks.WritePlan(note=turn.edict.inquiry.note))


def drafted(turn: EdictTurn, author: AgentId, plan: Plan) -> None:
    edict = turn.edict
    last = edict.versions[-1] if edict.versions else None
    edict.versions.append(PlanVersion(plan=plan, author=author, at=turn.now, strict=True))
    turn.move(State.MENXIA, author, f"plan {len(edict.versions)}")
    turn.hand(author, "menxia", "plan")
    sent_back = edict.told_of_weak_checks and edict.plan is None and not edict.instructions
    if sent_back and last and last.review and last.review.approve and _is_same(last.plan, plan):
        edict.versions[-1].review = last.review
        adopt(turn, "menxia", "approved before")
    else:
        turn.assign("menxia", tasks.Review())


def _is_same(old: Plan, new: Plan) -> bool:
    binding = {"subtasks", "acceptance_criteria", "changes_tests"}
    return old.model_dump(include=binding) == new.model_dump(include=binding)


def reviewed(turn: EdictTurn, review: ReviewForm) -> None:
    edict = turn.edict
    version = edict.versions[-1]
    version.review, edict.must_adopt_view = review, False
    if len(edict.versions) == 1:
        turn.effects.append(Tally(version.author, "judged"))
        if review.approve:
            turn.effects.append(Tally(version.author, "first_pass"))
    if review.approve:
        turn.hand("menxia", "shangshu", "approved plan")
        adopt(turn, "menxia", "approved")
        return
    why = "; ".join(review.reasons)
    turn.log("menxia", "veto", why)
    turn.move(State.ZHONGSHU, "menxia", "vetoed")
    advice = turn.words("veto.suggestions", items=bullets(review.suggestions)) if review.suggestions else []
    objections = {"reasons": bullets(review.reasons), "suggestions": advice}
    if edict.mode == "fast_track":
        edict.mode = "full"
        turn.say("veto.fast_track", **objections)
    else:
        edict.strikes += 1
        # The third veto is told by the question that it raises.
        if edict.strikes < STRIKES:
            turn.say("veto.plan", strike=edict.strikes, strikes=STRIKES, **objections)
    if edict.strikes < STRIKES:
        turn.hand("menxia", "zhongshu", "veto")
        turn.assign("zhongshu", tasks.WritePlan())
        return
    turn.block("menxia", "third veto")
    turn.hand("menxia", "taizi", "third veto")
    answers = version.plan.responses
    text = turn.text(
        "ask.three_strikes",
        plan=outline(turn, version.plan),
        responses=turn.words("veto.responses", items=bullets(answers)) if answers else [],
        **objections,
    )
    turn.ask("three_strikes", text, ["adopt_plan", "adopt_view", "instruct", "cancel"])


def outline(turn: EdictTurn, plan: Plan) -> Text:
    lines = [
        turn.words(
            "plan_line", agent=turn.words(f"agent.{subtask.assigned_to}"), what=markdown(subtask.description)
        )
        for subtask in plan.subtasks
    ]
    return join([markdown(plan.objective), *lines])


def adopt_view(turn: EdictTurn) -> None:
    turn.edict.strikes = 0
    turn.edict.must_adopt_view = True
    turn.move(State.ZHONGSHU, "emperor", "adopted menxia's view")
    turn.hand("taizi", "zhongshu", "menxia's view")
    turn.assign("zhongshu", tasks.WritePlan())


def adopt(turn: EdictTurn, by: str, reason: str) -> None:
    """Make the newest plan the approved one."""
    edict = turn.edict
    edict.strikes, edict.must_adopt_view = 0, False
    earlier = edict.criteria
    edict.plan = plan = edict.versions[-1].plan.model_copy(deep=True)
    edict.changes_tests = [*(edict.changes_tests if edict.merged else []), *plan.changes_tests]
    project_tests.add_to(turn, plan)
    for old in earlier:
        if old.check and all(old.check != new.check for new in plan.criteria):
            turn.note_for_report("remark.check_dropped", text=old.text)
    for spec in plan.subtasks:
        kept = edict.subtasks.get(spec.id)
        if kept and _is_unchanged(kept.spec, spec):
            kept.spec = spec
            turn.log("shangshu", "kept", spec.id)
        else:
            edict.subtasks[spec.id] = _subtask_for(turn, spec)
            turn.start_afresh(spec.assigned_to, tasks.Work(subtask=spec.id))
    for dropped in edict.set_aside:
        turn.log("shangshu", "dropped", f"{dropped.id}: the new plan does not repeat it")
    edict.set_aside = []
    turn.move(State.ASSIGNED, by, reason)
    if turn.settings.court.confirm_plan and by != "emperor":
        turn.ask("plan", turn.text("ask.plan", plan=outline(turn, plan)), ["begin", "instruct", "cancel"])
    else:
        begin(turn)


def _is_unchanged(old: SubtaskSpec, new: SubtaskSpec) -> bool:
    return old.description.split() == new.description.split() and set(old.paths) == set(new.paths)


def _subtask_for(turn: EdictTurn, spec: SubtaskSpec) -> Subtask:
    """With the files and checklist of the same subtask in the last plan, but none of its verdicts."""
    subtask = Subtask(spec=spec, assigned_to=spec.assigned_to, paths=list(spec.paths))
    if old := next((each for each in turn.edict.set_aside if _is_unchanged(each.spec, spec)), None):
        turn.edict.set_aside.remove(old)
        turn.log("shangshu", "kept", f"{spec.id} resumes")
        subtask.start, subtask.first_start, subtask.work = old.start, old.first_start, old.work
        subtask.paths, subtask.todo, subtask.lost = old.paths, old.todo, old.lost
        subtask.changed, subtask.conflicts = old.changed, min(old.conflicts, 1)
    return subtask


def begin(turn: EdictTurn) -> None:
    if any(criterion.check for criterion in turn.edict.criteria):
        turn.assign("workshop", tasks.Baseline())
    else:
        baselined(turn, [])


def baselined(turn: EdictTurn, checks: list[CheckResult]) -> None:
    turn.edict.baseline = checks
    owners = [
        criterion.id
        for criterion in turn.edict.criteria
        if project_tests.is_project_tests(turn.project, criterion)
    ]
    if _shows_nothing(turn, [check for check in checks if check.criterion not in owners]):
        turn.edict.told_of_weak_checks, turn.edict.plan = True, None
        turn.log("engine", "weak_checks", "every check passes on the starting files")
        replan(turn, "shangshu", WEAK_CHECKS)
        return
    for check in checks:
        if check.criterion in owners:
            project_tests.seen_at_start(turn, check)
    dispatch.advance(turn)


def _shows_nothing(turn: EdictTurn, checks: list[CheckResult]) -> bool:
    """Whether zhongshu is yet to hear that its checks pass before any work. A runner may meet new tests."""
    edict, suite = turn.edict, turn.project.test if turn.project else None
    review = edict.versions[-1].review
    if edict.mode != "full" or edict.told_of_weak_checks or edict.merged or not (review and review.approve):
        return False
    return bool(checks) and all(c.passed and not c.is_runner and c.command != suite for c in checks)


def court_replans(turn: EdictTurn, by: str, note: str) -> None:
    turn.edict.replans += 1
    if turn.edict.replans < REPLANS:
        replan(turn, by, note)
        return
    stop_work(turn)
    turn.edict.trouble = note
    turn.block(by, "third replan")
    turn.ask("replan", turn.text("ask.replan", why=gist.explained(note)), ["replan", "accept", "cancel"])


def shows_diff(step: Step) -> bool:
    """Such a step answers /diff, whatever becomes of the edict meanwhile."""
    return step.task == tasks.Gather(as_diff=True)


def stop_work(turn: EdictTurn) -> None:
    """Revoke the running steps, and the questions about them. Holds stay."""
    edict = turn.edict
    if edict.head and any(isinstance(step.task, tasks.Publish) for step in edict.steps.values()):
        edict.half_published.append(edict.head)
    turn.revoke(lambda step: not shows_diff(step))
    turn.withdraw(lambda question: question.kind not in ("paused", "cancel", "budget", "credentials"))
    for subtask in turn.edict.subtasks.values():
        subtask.cleared = False
        if subtask.state == "auditing":
            subtask.state = "done"
        elif subtask.state in ("assigned", "in_progress"):
            subtask.state = "blocked"


def replan(turn: EdictTurn, by: str, note: str) -> None:
    """Back to zhongshu from anywhere, keeping the finished subtasks and setting the unfinished aside."""
    edict = turn.edict
    stop_work(turn)
    for subtask in edict.subtasks.values():
        # They were written for the old plan. Dropping one that has not passed could hide a fault.
        for probe in [] if subtask.merged else subtask.probes:
            turn.note_for_report("remark.check_dropped", text=probe.text)
        subtask.probes = [] if by == "emperor" else subtask.probes
    # When the court itself gives up on a plan, the work that was in trouble begins again.
    edict.set_aside = [s for s in edict.unmerged if not s.helps and (by == "emperor" or not s.trouble)]
    edict.subtasks = {
        id: subtask for id, subtask in edict.subtasks.items() if subtask.merged and subtask.finished
    }
    edict.mode, edict.strikes, edict.audit_rejections = "full", 0, 0
    edict.accepted = edict.unreviewed = edict.must_adopt_view = False
    edict.integration = edict.account = edict.audit = edict.publication = None
    if edict.state not in (State.ZHONGSHU, State.MENXIA):
        turn.block(by, "replan")
    if edict.state is not State.ZHONGSHU:
        turn.move(State.ZHONGSHU, by, note)
    turn.hand("taizi" if by == "emperor" else "shangshu", "zhongshu", "replan")
    if edict.late_files:
        turn.assign("workshop", tasks.Prepare())
    else:
        turn.assign("zhongshu", tasks.WritePlan(note=note))
