"""From the merged work to a closed edict (rules A2 to A4, E5, F5)."""

from config.words import Text, code, join
from pipeline.rules import deliverables, dispatch, gist, planning, pull_requests, remedies, reports
from pipeline.rules.turn import EdictTurn, Superseded, Turn
from storage.records import tasks
from storage.records.chat import File, Option, Say, Send
from storage.records.docket import Docket, Question
from storage.records.edict import Edict, State, SubtaskState
from storage.records.forms import AuditForm, ReportForm, ReviewForm
from storage.records.work import HostAction, Integration, Publication


def integrated(turn: EdictTurn, integration: Integration) -> None:
    edict = turn.edict
    edict.integration = integration
    turn.log_checks(integration.checks)
    faults = remedies.failed_checks(c for c in integration.checks if c.criterion not in edict.waived_criteria)
    if not (integration.changed or edict.has_result_beside_files):
        faults.append(remedies.NOTHING_DONE)
    subtasks = [subtask for subtask in edict.subtasks.values() if not subtask.helps]
    if edict.accepted:
        conclude(turn)
    elif faults:
        edict.account = edict.audit = None
        remedies.result_rejected(turn, "engine", "\n".join(faults))
    elif not dispatch.needs_audit(edict):
        conclude(turn)
    elif len(subtasks) == 1:
        reported(turn, "shangshu", ReportForm(summary=subtasks[0].summary))
    else:
        turn.assign("shangshu", tasks.WriteReport())


def reported(turn: EdictTurn, author: str, account: ReportForm) -> None:
    turn.edict.account = account
    turn.park(State.DONE, author, "for the audit")
    turn.hand("shangshu", "menxia", "result")
    _mark(turn.edict, "done", "auditing")
    turn.assign("menxia", tasks.Review(late=True) if turn.edict.unreviewed else tasks.Audit())


def reviewed_late(turn: EdictTurn, review: ReviewForm) -> None:
    """A note on a plan that went ahead while menxia was down. It reopens nothing (rule G5)."""
    verdict = "approved" if review.approve else "; ".join(review.reasons)
    turn.log("menxia", "late_review", verdict)
    if not review.approve:
        turn.note_for_report("remark.late_review", reasons=verdict)
    turn.edict.unreviewed = False
    turn.assign("menxia", tasks.Audit())


def audited(turn: EdictTurn, audit: AuditForm) -> None:
    edict = turn.edict
    edict.audit = audit
    _mark(edict, "auditing", "done")
    unmet = [result for result in audit.results if not result.met]
    held_against = [result for result in unmet if result.criterion not in edict.waived_criteria]
    turn.hand("menxia", "shangshu", "audit")
    if held_against or not (audit.approve or unmet):
        turn.unpark("menxia", "the audit failed")
        detail = "\n".join(f"{result.criterion} is not met: {result.evidence}" for result in held_against)
        remedies.result_rejected(turn, "menxia", detail or "menxia rejected the result.")
    else:
        turn.log("menxia", "audit_passed")
        conclude(turn)


def _mark(edict: Edict, old: SubtaskState, new: SubtaskState) -> None:
    for subtask in edict.subtasks.values():
        if subtask.state == old:
            subtask.state = new


def accept(turn: EdictTurn) -> None:
    """The emperor takes what has been merged, unfinished as it is."""
    edict = turn.edict
    planning.stop_work(turn)
    edict.questions, edict.holds, edict.accepted = {}, {}, True
    turn.block("emperor", "takes what there is")
    if edict.merged:
        turn.assign("workshop", tasks.Integrate())
    else:
        conclude(turn)


def conclude(turn: EdictTurn) -> None:
    edict = turn.edict
    if edict.project and edict.integration and (edict.integration.changed or edict.actions):
        turn.assign("workshop", tasks.Publish())
    else:
        deliver(turn, None)


def deliver(turn: EdictTurn, publication: Publication | None) -> None:
    edict = turn.edict
    edict.publication = publication
    if edict.accepted:
        turn.move(State.REVIEW, "emperor", "accepted as it stands")
        turn.move(State.PENDING_CONFIRM, "shangshu", "the emperor is the confirmer")
        turn.move(State.DONE, "emperor", "accepted as it stands")
    elif edict.parked:
        turn.move(State.DONE, "menxia", "the audit passed")
    else:
        turn.move(State.DONE, "shangshu", f"{edict.mode}: no audit")
    _close(turn)
    edict.report = report = reports.compile_report(turn)
    turn.hand("shangshu", "taizi", f"report: {report.status}")
    turn.post(Say(text=reports.message(turn, report), buttons=reports.buttons(turn), heads_files=True))
    send(turn, deliverables.with_report(edict, report.deliverables))
    if _has_loose_work(edict):
        turn.assign("workshop", tasks.Gather())
    if publication is None and edict.half_published:
        turn.assign("workshop", tasks.Unpublish())
    if not pull_requests.push_unasked(turn):
        _offer(turn)


def cancel(turn: EdictTurn, by: str, reason: str) -> None:
    edict = turn.edict
    turn.move(State.CANCELLED, by, reason)
    planning.stop_work(turn)
    _close(turn)
    if _has_loose_work(edict) or edict.head != edict.start:
        turn.post(
            Say(text=turn.text("cancelled_with_work"), buttons=[turn.button("files", f"/files {edict.id}")])
        )
    else:
        turn.say("cancelled")
    if edict.half_published:
        turn.assign("workshop", tasks.Unpublish())


def unpublished(turn: EdictTurn, kept: list[str]) -> None:
    turn.edict.half_published = []
    for branch in kept:
        turn.say("branch_remains", branch=branch)


def _close(turn: EdictTurn) -> None:
    edict = turn.edict
    edict.steps = {id: step for id, step in edict.steps.items() if planning.shows_diff(step)}
    edict.questions, edict.holds, edict.grants, edict.closed_at = {}, {}, [], turn.now


def _has_loose_work(edict: Edict) -> bool:
    return any(not subtask.helps for subtask in edict.unmerged)


def send(turn: EdictTurn, files: list[File], original: bool = False) -> None:
    for file in files:
        turn.post(Send(file=file, original=original))


def gathered(turn: EdictTurn, files: list[File]) -> None:
    turn.say("work_so_far" if files else "no_work_yet")
    send(turn, files, original=True)


def diffed(turn: EdictTurn, text: str, file: File | None) -> None:
    edict = turn.edict
    if not text:
        turn.say("diff.none_yet" if edict.open else "diff.none")
        return
    checked = edict.report and not edict.accepted
    heading = turn.text("diff.delivered" if checked else "diff.so_far")
    turn.post(Say(text=join([heading, code(text), turn.words("diff.as_file") if file else []])))
    send(turn, [file] if file else [])


def _offer(turn: EdictTurn) -> None:
    publication = turn.edict.publication
    if not publication or not publication.offers:
        return
    options = [Option(action=offer.name, label=_label(turn, offer)) for offer in publication.offers]
    commands = join(
        turn.words("offer.line", label=_label(turn, offer), command=code(offer.command))
        for offer in publication.offers
    )
    where = turn.words("offer.branch", branch=publication.branch) if publication.branch else []
    text = turn.text("ask.offer", where=_merge_question(turn, publication) or where, commands=commands)
    turn.ask("offer", text, [*options, "leave"], grants=True)


def _merge_question(turn: EdictTurn, publication: Publication) -> Text:
    merge = publication.merge
    if not (merge and merge.target):
        return []
    earlier = ", ".join(f"#{id}" for id in publication.includes)
    return turn.words(
        "offer.merge_into",
        target=merge.target,
        diffstat=code(publication.diffstat) if publication.diffstat else [],
        includes=turn.words("offer.includes", edicts=earlier) if earlier else [],
    )


def offers_merge(question: Question) -> bool:
    return question.kind == "offer" and any(option.action == "merge" for option in question.options)


def merged_by_hand(turn: EdictTurn) -> None:
    """The owner has merged the work with git. What else was offered still is."""
    publication = turn.edict.publication
    if publication and (merge := publication.merge) and _withdraw_merge(turn, "the owner merged it"):
        turn.say("offer.merged_by_hand", target=merge.target)
        _supersede_earlier(turn, publication)
        _offer(turn)


def superseded(turn: EdictTurn, by: int) -> None:
    """Nothing is offered again, since a push or an action would now be of an outdated commit."""
    if _withdraw_merge(turn, f"merged with edict {by}"):
        turn.say("offer.superseded", by=by)


def offer_expired(turn: Turn[Docket]) -> None:
    turn.withdraw(lambda question: question.kind == "offer")
    turn.log("engine", "offer_closed", "nobody answered it")


def _withdraw_merge(turn: EdictTurn, why: str) -> bool:
    """Whether a merge was on offer."""
    publication = turn.edict.publication
    if not (publication and publication.merge and any(map(offers_merge, turn.edict.questions.values()))):
        return False
    turn.withdraw(offers_merge)
    publication.offers.remove(publication.merge)
    turn.log("engine", "offer_closed", why)
    return True


def _supersede_earlier(turn: EdictTurn, publication: Publication) -> None:
    turn.effects += [Superseded(id, by=turn.edict.id) for id in publication.includes]


def _label(turn: EdictTurn, offer: HostAction) -> str:
    kind, _, name = offer.name.partition(":")
    return turn.words.line(f"offer.{kind}", name=name)


def offer_taken(turn: EdictTurn, name: str) -> None:
    publication = turn.edict.publication
    for offer in publication.offers if publication else []:
        if offer.name == name:
            turn.assign("workshop", tasks.RunHostAction(offer=offer))


def host_action_ran(turn: EdictTurn, offer: HostAction, ok: bool, output: str) -> None:
    """What failed is offered again, since only the emperor may repeat it (rule F5)."""
    assert turn.edict.publication
    turn.log("engine", "errand_done" if ok else "errand_failed", f"{offer.command}: {output}")
    key = "host_action.done" if ok else "host_action.failed"
    turn.say(key, label=_label(turn, offer), output=gist.explained(output))
    if ok:
        turn.edict.publication.offers.remove(offer)
    if ok and offer.name == "merge":
        _supersede_earlier(turn, turn.edict.publication)
    _offer(turn)
