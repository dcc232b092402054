"""What a ministry may tell or ask the court while it works (rules A7, D5 to D7, E4, F3, F4)."""

from collections.abc import Mapping

from config.roles import MINISTRIES, AgentId
from config.words import code, markdown
from pipeline.rules import authority, dispatch, paths, remedies
from pipeline.rules import events as ev
from pipeline.rules.project_tests import is_project_tests
from pipeline.rules.turn import EdictTurn, Enact
from storage.records import tasks
from storage.records.edict import Note, NoteChannel, Problem, State, Subtask
from storage.records.forms import ConfirmForm, Criterion, Plan, ReviewForm, RosterChange, SubtaskSpec

DELEGATION_DEPTH = 3
DISPUTES = 2
REQUESTS = 12
LINK_S = 1800


def reported(turn: EdictTurn, subtask: Subtask, event: ev.Interim) -> str | None:
    """Returns the reason if it is refused."""
    edict, agent = turn.edict, subtask.assigned_to
    match event:
        case ev.Started():
            subtask.state = "in_progress"
            if edict.state is State.NEXT:
                turn.move(State.DOING, agent, f"{subtask.id} has begun")
        case ev.Checkpointed(work):
            subtask.work = work
        case ev.WritesLost(lost):
            subtask.lost = lost
        case ev.TodoSet(items):
            if sum(item.status == "in_progress" for item in items) > 1:
                return _refuse(turn, agent, "todo_rejected", "At most one item may be in progress.")
            subtask.todo = items
            turn.log(agent, "todo", f"{subtask.id}: {sum(i.status == 'done' for i in items)}/{len(items)}")
        case ev.ProblemNoted(level, text):
            edict.problems.append(Problem(subtask=subtask.id, level=level, text=text))
            turn.log(agent, "problem", f"{level} {subtask.id}: {text}", agent, "shangshu")
        case ev.NoteSent(recipient, text):
            return _relay(turn, agent, recipient, text)
        case ev.ActionProposed(name):
            known = list(turn.project.actions) if turn.project else []
            if name not in known:
                return _refuse(
                    turn, agent, "action_refused", f"The actions are: {', '.join(known) or 'none'}."
                )
            edict.actions = list(dict.fromkeys([*edict.actions, name]))
            turn.log(agent, "action_proposed", name)
    return None


def _refuse(turn: EdictTurn, agent: str, action: str, reason: str) -> str:
    turn.log(agent, action, reason)
    return reason


def _relay(turn: EdictTurn, sender: AgentId, recipient: str, text: str) -> str | None:
    for link in turn.edict.links:
        asker = turn.edict.subtasks.get(link.subtask)
        if (
            {sender, recipient} == set(link.between)
            and turn.now < link.until
            and asker
            and not asker.finished
        ):
            to = link.between[0] if link.between[1] == sender else link.between[1]
            turn.edict.notes.append(Note(sender=sender, recipient=to, text=text))
            turn.log(sender, "note", f"copied to shangshu: {text}", sender, to)
            return None
    reason = f"R10: no direct channel to {recipient} is open. Use request_channel or request_help."
    return _refuse(turn, sender, "message_refused", reason)


def requested(turn: EdictTurn, subtask: Subtask, request: ev.Request) -> None:
    subtask.requests += 1
    subtask.state = "blocked"
    if isinstance(request, ev.Stuck):
        turn.edict.problems.append(Problem(subtask=subtask.id, level="P0", text=request.text))
        turn.log(subtask.assigned_to, "problem", f"P0 {subtask.id}: {request.text}")
        cannot_go_on(turn, subtask, "problem", request.text)
        return
    if subtask.requests > REQUESTS:
        cannot_go_on(turn, subtask, "fault", f"It has made more than {REQUESTS} requests and not finished.")
        return
    match request:
        case ev.HelpWanted(ministry, text):
            refusal = _delegate(turn, subtask, ministry, text)
        case ev.Disputed(criterion, reason):
            refusal = _dispute(turn, subtask, criterion, reason)
        case ev.LeaveAsked():
            refusal = _petition(turn, subtask, request)
    if refusal:
        turn.put_to_work(
            subtask, "Refused. " + _refuse(turn, subtask.assigned_to, "request_refused", refusal)
        )


def cannot_go_on(turn: EdictTurn, subtask: Subtask, cause: remedies.Cause, detail: str) -> None:
    if subtask.helps:
        subtask.work = None
        helped(turn, subtask, f"It could not help: {detail}")
    else:
        remedies.refer(turn, subtask, cause, detail)


def _delegate(turn: EdictTurn, asker: Subtask, name: str, text: str) -> str | None:
    subtasks = turn.edict.subtasks
    chain = [asker]
    while chain[-1].helps:
        chain.append(subtasks[chain[-1].helps])
    ministry = next((each for each in MINISTRIES if each == name), None)
    if ministry is None:
        return f"There is no ministry {name!r}. The ministries are {', '.join(MINISTRIES)}."
    if any(link.assigned_to == ministry for link in chain):
        return f"Help may not circle back: {ministry} is already in this chain."
    if len(chain) > DELEGATION_DEPTH:
        return f"Help goes at most {DELEGATION_DEPTH} deep. Do it yourself, or report a problem."
    id = f"{asker.id}.help{turn.next_number()}"
    spec = SubtaskSpec(
        id=id, assigned_to=ministry, description=text, paths=asker.paths, acceptance_criteria=[]
    )
    subtasks[id] = Subtask(
        spec=spec,
        assigned_to=ministry,
        paths=list(asker.paths),
        start=asker.work or asker.start,
        helps=asker.id,
    )
    turn.log("shangshu", "delegate", f"{id}: {text}", asker.assigned_to, ministry)
    turn.hand(asker.assigned_to, ministry, id)
    turn.put_to_work(subtasks[id])
    return None


def helped(turn: EdictTurn, helper: Subtask, summary: str) -> None:
    """The helper's changes join the asker's work, and meet the gates with it."""
    assert helper.helps
    asker = turn.edict.subtasks[helper.helps]
    helper.state, helper.summary = "done", summary
    # xingbu will inspect the asker's work, so none of that work may be its own.
    if helper.work and helper.assigned_to != "xingbu":
        asker.work = helper.work
        asker.lost = sorted({*asker.lost, *helper.lost})
    helper.lost = []
    turn.log(helper.assigned_to, "delegate_result", f"{helper.id}: {summary}")
    turn.hand(helper.assigned_to, asker.assigned_to, f"result of {helper.id}")
    turn.put_to_work(asker, f"{helper.assigned_to} answers: {summary}")


def _dispute(turn: EdictTurn, subtask: Subtask, criterion: str, reason: str) -> str | None:
    assert turn.edict.plan
    planned = subtask.spec.acceptance_criteria + turn.edict.plan.acceptance_criteria + turn.edict.probes
    ids = [each.id for each in planned if each.check and not is_project_tests(turn.project, each)]
    if criterion not in ids:
        return f"You may dispute only these checks: {', '.join(ids) or 'none'}."
    if subtask.disputes >= DISPUTES:
        return f"A subtask may dispute its checks {DISPUTES} times. Meet the check, or report a problem."
    subtask.disputes += 1
    turn.log(subtask.assigned_to, "dispute", f"{criterion}: {reason}")
    if probe := next((each for each in turn.edict.probes if each.id == criterion), None):
        # A probe is no part of the plan, so it is not rewritten: it stands, or is withdrawn.
        withdrawn = Criterion(id=probe.id, text=probe.text)
        turn.hand(subtask.assigned_to, "menxia", f"dispute of {criterion}")
        turn.assign("menxia", tasks.ReviewCheck(subtask=subtask.id, rewritten=withdrawn, reason=reason))
    else:
        turn.hand(subtask.assigned_to, "zhongshu", f"dispute of {criterion}")
        turn.assign("zhongshu", tasks.RewriteCheck(subtask=subtask.id, criterion=criterion, reason=reason))
    return None


def check_rewritten(turn: EdictTurn, author: AgentId, task: tasks.RewriteCheck, plan: Plan) -> None:
    rewritten = next(criterion for criterion in plan.criteria if criterion.id == task.criterion)
    turn.hand(author, "menxia", f"rewritten {task.criterion}")
    turn.assign("menxia", tasks.ReviewCheck(subtask=task.subtask, rewritten=rewritten, reason=task.reason))


def check_reviewed(turn: EdictTurn, task: tasks.ReviewCheck, review: ReviewForm) -> None:
    edict, new = turn.edict, task.rewritten
    subtask = edict.subtasks[task.subtask]
    turn.hand("menxia", subtask.assigned_to, f"ruling on {new.id}")
    if not review.approve:
        turn.log("menxia", "dispute_refused", f"{new.id}: {'; '.join(review.reasons)}")
        turn.put_to_work(
            subtask, f"The check stands. menxia says: {'; '.join(review.reasons + review.suggestions)}"
        )
        return
    if any(probe.id == new.id for probe in edict.probes):
        for each in edict.subtasks.values():
            each.probes = [probe for probe in each.probes if probe.id != new.id]
        turn.note_for_report("remark.probe_withdrawn", text=new.text)
        turn.put_to_work(subtask, f"The probe {new.id} is withdrawn.")
        return
    for criterion in edict.criteria + subtask.spec.acceptance_criteria:
        if criterion.id == new.id:
            _rewrite(turn, criterion, new)
    turn.put_to_work(subtask, f"{new.id} now reads: {new.text}\nIts check is: {new.check or 'none'}")


def _rewrite(turn: EdictTurn, criterion: Criterion, new: Criterion) -> None:
    if criterion.check != new.check:
        turn.edict.baseline = [check for check in turn.edict.baseline if check.criterion != new.id]
        turn.note_for_report(
            "remark.rewritten", criterion=criterion.text, old=criterion.check or "", new=new.check or ""
        )
    criterion.text, criterion.check = new.text, new.check


def _petition(turn: EdictTurn, subtask: Subtask, request: ev.LeaveAsked) -> str | None:
    confirmer: AgentId = "shangshu"
    match matter := request.matter:
        case tasks.WiderPaths() | tasks.TestChanges() if subtask.helps:
            return "You work within the asker's paths. Say in your summary what else must change."
        case tasks.WiderPaths(paths=globs) | tasks.TestChanges(paths=globs) if not globs or any(
            map(paths.escapes, globs)
        ):
            return "Name paths inside the root."
        case tasks.TestChanges():
            confirmer = "menxia"
        case tasks.DirectChannel(ministry=other) if other not in MINISTRIES or other == subtask.assigned_to:
            return "A direct channel joins you to another ministry."
        case tasks.Reform(change=change):
            if refusal := _reform_fault(turn, subtask, change, request.tool_rights):
                return refusal
            if turn.edict.priority == "P0" and change.change == "grant":
                _ask_reform(turn, subtask, change)
                return None
            confirmer = "menxia"
    if confirmer == subtask.assigned_to:
        return "Nobody confirms their own request."
    turn.hand(subtask.assigned_to, confirmer, f"request: {matter.kind}")
    turn.assign(confirmer, tasks.Confirm(matter=matter, subtask=subtask.id))
    return None


def _reform_fault(
    turn: EdictTurn, subtask: Subtask, change: RosterChange, tools: Mapping[str, authority.ToolRight]
) -> str | None:
    if subtask.assigned_to != "libu_hr" or turn.edict.sender.role != "emperor":
        return "R09: only libu_hr changes agents, and only on an emperor's edict."
    right = tools.get(change.name)
    if change.change == "grant" and not (right and authority.may_be_granted(change.agent, right)):
        return f"{change.name!r} cannot be granted to {change.agent}."
    if change.change == "revoke" and not right:
        return f"The tools that can be revoked are {', '.join(tools)}."
    if change.change == "specialist" and not (change.agent in MINISTRIES and change.name and change.text):
        return "A specialist serves under a ministry, and needs a name and a brief."
    return "Give the text to add to the prompt." if change.change == "prompt" and not change.text else None


def leave_answered(turn: EdictTurn, agent: str, task: tasks.Confirm, answer: ConfirmForm) -> None:
    verdict = f"{task.matter.kind} {'approved' if answer.approve else 'refused'}: {answer.reason}"
    turn.log(agent, "confirm", verdict)
    assert task.subtask
    subtask = turn.edict.subtasks[task.subtask]
    match task.matter if answer.approve else None:
        case tasks.WiderPaths(paths=globs):
            subtask.paths += globs
            turn.log(agent, "paths_widened", f"{subtask.id}: {', '.join(globs)}")
        case tasks.TestChanges(paths=globs):
            turn.edict.changes_tests += globs
            subtask.paths += [glob for glob in globs if not paths.allows(subtask.paths, glob)]
            turn.log(agent, "test_changes_allowed", f"{subtask.id}: {', '.join(globs)}")
        case tasks.DirectChannel(ministry=other, scope=scope):
            pair = (subtask.assigned_to, other)
            turn.edict.links.append(
                NoteChannel(subtask=subtask.id, between=pair, scope=scope, until=turn.now + LINK_S)
            )
            turn.log(agent, "channel_opened", scope, *pair)
        case tasks.Reform(change=change):
            _ask_reform(turn, subtask, change)
            return
    turn.put_to_work(subtask, f"{agent} answers your request: {verdict}")


def _ask_reform(turn: EdictTurn, subtask: Subtask, change: RosterChange) -> None:
    text = turn.text(
        "ask.reform",
        what=turn.words(f"reform.{change.change}", agent=turn.words(f"agent.{change.agent}")),
        change=code("\n".join(filter(None, [change.name, change.text]))),
        why=markdown(change.reason),
    )
    turn.ask("reform", text, ["enact", "deny"], subtask=subtask.id, change=change, grants=True)


def reform_ruled(turn: EdictTurn, subtask: Subtask, change: RosterChange, enacted: bool) -> None:
    if enacted:
        turn.effects.append(Enact(change))
        turn.edict.changed_agents = True
        turn.log("libu_hr", "reform", f"{change.change} {change.name}: {change.reason}", to=change.agent)
        if turn.edict.priority == "P0" and change.change == "grant":
            # The review belongs to the court, so that it happens even if this edict ends first.
            turn.at_court().assign("menxia", tasks.Confirm(matter=tasks.Reform(change=change, late=True)))
    turn.put_to_work(subtask, "The change is in force." if enacted else "The emperor refused the change.")
    dispatch.advance(turn)
