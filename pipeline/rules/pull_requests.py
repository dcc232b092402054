"""Following a pull request: when to look, what to say, and which news becomes a follow-up.

One step of the edict that opened it looks again and again, and never calls a model.
"""

from typing import Literal

from config.text import one_line, shorten
from config.words import Text, code, join, plain
from pipeline.rules import events as ev
from pipeline.rules.turn import EdictTurn, Relay
from storage.records import tasks
from storage.records.chat import UserMessage
from storage.records.docket import EdictRequest, Step
from storage.records.edict import Edict
from storage.records.forms import EdictForm
from storage.records.github import Comment, FailedJob, Feedback, Material, PullRequest, PullUpdate
from storage.records.work import HostAction

ROUNDS = 3
SLOWEST = 60
"""The longest wait between looks, as a multiple of the shortest."""
PATIENCE = 40
"""How many shortest waits a failed job is kept back for the jobs that still run."""
FAILED_LOOKS_TOLD = 5
SHOWN_COMMENTS = 3
MOST_COMMENTS = 50


def update_after(earlier: Edict | None, feedback: Feedback | None) -> PullUpdate | None:
    """The pull request that a follow-up to this edict goes to."""
    unasked = feedback is not None and feedback.unasked
    if earlier and (pull := earlier.pull_request):
        is_open = pull.state == "open"
        return PullUpdate(link=pull.link, holder=earlier.id, unasked=unasked) if is_open else None
    if not (earlier and (update := earlier.update)):
        return None
    if update.spent or feedback:
        return PullUpdate(link=update.link, holder=update.holder, unasked=unasked)
    return update.model_copy(update={"start": None, "unasked": False})


def may_still_push(edict: Edict) -> bool:
    waits = any(question.kind in ("offer", "pull_request") for question in edict.questions.values())
    return edict.open or bool(edict.update and not edict.update.spent and (waits or edict.steps))


# The edict that pushes.


def push_unasked(turn: EdictTurn) -> bool:
    """Push a round of "Keep it green", if this delivery is one and nothing about it needs a tap."""
    edict = turn.edict
    offers = edict.publication.offers if edict.publication else []
    offer = next((each for each in offers if each.name.startswith("update:")), None)
    if not (offer and edict.update and edict.update.unasked and edict.publication and edict.report):
        return False
    if paths := edict.publication.needs_a_tap:
        turn.say("github.needs_a_tap", paths=shorten(", ".join(paths), 200))
        return False
    if edict.report.status != "delivered" or edict.instructions:
        return False
    turn.log("engine", "push_unasked", offer.command)
    turn.assign("workshop", tasks.RunHostAction(offer=offer))
    return True


def pushed(turn: EdictTurn, offer: HostAction, ran: ev.HostActionRan) -> None:
    """What a host action means for the offers that remain. Call it before they are made again."""
    edict = turn.edict
    assert edict.publication
    offers = edict.publication.offers
    if ran.next_offer and ran.next_offer not in offers:
        offers.append(ran.next_offer)
    if ran.opened:
        offers[:] = [each for each in offers if each == offer or not each.pushes]
    if edict.update and offer.name.startswith("update:") and (ran.ok or ran.overtaken):
        edict.update.spent = True
        if ran.ok:
            turn.effects.append(
                Relay(edict.update.holder, ev.FollowUpPushed(edict.id, edict.publication.commit))
            )
        else:
            offers.remove(offer)


def after_push(turn: EdictTurn, ran: ev.HostActionRan) -> None:
    if ran.overtaken:
        turn.ask("pull_request", turn.text("github.ask_redo"), ["redo", "leave"], grants=True)
    elif ran.opened:
        turn.edict.pull_request = PullRequest(link=ran.opened, latest=turn.edict.id)
        _follow(turn)
        days = turn.settings.limits.pull_request_days
        text = _text(turn, "github.following", days=days, terms=turn.words("github.terms", rounds=ROUNDS))
        turn.ask("pull_request", text, ["keep_green", "ask_each_time"], grants=True)


# The edict that opened it.


def heard(turn: EdictTurn, news: ev.PullRequestNews) -> None:
    match news:
        case ev.FollowUpOpened(id):
            _pull(turn).follow_ups.append(id)
            _withdraw(turn)
        case ev.FollowUpPushed(id, commit):
            pull = _pull(turn)
            pull.latest = id
            # A look may have found the new commit red already, and will not bring that news again.
            if pull.head != commit:
                pull.failures = []
            _follow(turn)
        case ev.FollowUpDeleted(id):
            _forget_follow_up(turn, id)
        case ev.FollowingEnded() if turn.edict.update:
            turn.edict.update.unasked = False


def _forget_follow_up(turn: EdictTurn, id: int) -> None:
    """The next follow-up must neither build on a deleted edict nor wait for one."""
    pull = _pull(turn)
    if pull.latest == id:
        pull.latest = turn.edict.id
    if id in pull.follow_ups:
        pull.follow_ups.remove(id)
        if is_followed(turn.edict):
            _offer(turn)


def is_followed(edict: Edict) -> bool:
    return any(map(_watches, edict.steps.values()))


def look_now(turn: EdictTurn) -> None:
    """It also takes up a pull request that was no longer followed."""
    was_followed = is_followed(turn.edict)
    _follow(turn, at_once=True)
    if not was_followed:
        _offer(turn)


def stop_following(turn: EdictTurn) -> None:
    _stop(turn, "dropped")


def _watches(step: Step) -> bool:
    return isinstance(step.task, tasks.WatchPullRequest)


def _follow(turn: EdictTurn, at_once: bool = False) -> None:
    pull, limits = _pull(turn), turn.settings.limits
    pull.state, pull.changed_at, pull.failed_looks = "open", turn.now, 0
    pull.until = turn.now + limits.pull_request_days * 86400
    turn.revoke(_watches)
    step = turn.assign("workshop", tasks.WatchPullRequest())
    turn.run_again(step, 0 if at_once else limits.pull_request_poll_s)


def is_red(pull: PullRequest, seen: ev.PullRequestSeen, now: float, poll_s: float) -> bool:
    """One job that never ends must not hide another's failure."""
    stuck = (seen.head, seen.ci) == (pull.head, pull.ci) and now - pull.changed_at > PATIENCE * poll_s
    return seen.ci == "red" or (bool(seen.failed) and stuck)


def looked(turn: EdictTurn, step: Step, seen: ev.PullRequestSeen) -> None:
    pull = _pull(turn)
    pull.failed_looks = 0
    if seen.state != "open":
        pull.state = seen.state
        _stop(turn, seen.state)
        return
    waiting = (list(pull.failures), list(pull.comments), list(pull.follow_ups))
    _note_ci(turn, seen)
    pull.seen += seen.read
    pull.comments += seen.comments
    pull.follow_ups = [id for id in pull.follow_ups if id not in seen.finished]
    if seen.comments:
        pull.changed_at = turn.now
    if waiting != (pull.failures, pull.comments, pull.follow_ups):
        _offer(turn)
    _look_again(turn, step)


def _note_ci(turn: EdictTurn, seen: ev.PullRequestSeen) -> None:
    pull = _pull(turn)
    steady = (seen.head, seen.ci) == (pull.head, pull.ci)
    if seen.head != pull.head or not seen.failed:
        pull.failures = []
    if not steady:
        pull.head, pull.ci, pull.changed_at = seen.head, seen.ci, turn.now
    if seen.failures:
        pull.failures, pull.told = seen.failures, f"{seen.head} red"
        turn.log("engine", "ci_red", ", ".join(job.name for job in seen.failures))
    # A quick job can pass before the others are listed, so green must be seen twice.
    elif seen.ci == "green" and steady and pull.told != f"{seen.head} green":
        pull.told = f"{seen.head} green"
        turn.log("engine", "ci_green", seen.head)
        turn.say("github.green", number=pull.link.number, url=pull.link.url)
        if not pull.comments:
            _withdraw(turn)
    elif seen.ci == "pending" and not seen.failed and pull.told == f"{seen.head} red":
        # Someone runs it again, and a second failure is news.
        pull.told = ""


def could_not_look(turn: EdictTurn, step: Step, cause: str, lasting: bool) -> None:
    """Said once for each spell of trouble: at once if it will not pass by itself."""
    pull = _pull(turn)
    before = pull.failed_looks
    pull.failed_looks = max(before + 1, FAILED_LOOKS_TOLD if lasting else 0)
    if before < FAILED_LOOKS_TOLD <= pull.failed_looks:
        turn.log("workshop", "fault", cause)
        turn.say("github.blind", cause=one_line(cause, 400), number=pull.link.number, url=pull.link.url)
    _look_again(turn, step)


def _look_again(turn: EdictTurn, step: Step) -> None:
    pull, shortest = _pull(turn), turn.settings.limits.pull_request_poll_s
    if turn.now >= pull.until:
        _stop(turn, "expired")
    else:
        turn.run_again(step, min(max((turn.now - pull.changed_at) / 4, shortest), SLOWEST * shortest))


def _stop(turn: EdictTurn, why: Literal["merged", "closed", "expired", "dropped"]) -> None:
    edict, pull = turn.edict, _pull(turn)
    turn.revoke(_watches)
    _withdraw(turn)
    turn.effects += [Relay(id, ev.FollowingEnded()) for id in pull.follow_ups]
    pull.failures, pull.told, pull.rounds_left = [], "", None
    turn.log("engine", f"pull_request_{why}", pull.link.url)
    if why in ("closed", "expired"):
        text = _text(turn, f"github.{why}", days=turn.settings.limits.pull_request_days)
        turn.ask("pull_request", text, ["follow_again", "leave"], grants=True)
        return
    turn.say(f"github.{why}", number=pull.link.number, url=pull.link.url)
    if (
        why == "merged"
        and edict.publication
        and all(offer.name == "merge" for offer in edict.publication.offers)
    ):
        turn.withdraw(lambda question: question.kind == "offer")


def _offer(turn: EdictTurn) -> None:
    """One follow-up at a time, since each builds on the one before."""
    pull = _pull(turn)
    _withdraw(turn)
    if pull.follow_ups or not (pull.failures or pull.comments):
        return
    repairable = any(not job.cancelled for job in pull.failures)
    if repairable and pull.rounds_left:
        pull.rounds_left -= 1
        jobs = _names(pull.failures)
        turn.say(
            "github.round", number=pull.link.number, jobs=jobs, round=ROUNDS - pull.rounds_left, rounds=ROUNDS
        )
        _follow_up(turn, unasked=True)
        return
    parts = [_red(turn, pull.failures), _comments(turn, pull.comments), plain(pull.link.url)]
    if repairable:
        parts.append(turn.words("github.rounds_spent", rounds=ROUNDS) if pull.rounds_left == 0 else [])
        parts.append(turn.words("github.terms", rounds=ROUNDS))
    first = "address_all" if pull.failures and pull.comments else "repair" if pull.failures else "address"
    turn.ask("pull_request", join(parts), [first, *["keep_green"] * repairable, "leave"], grants=True)


def ruled(turn: EdictTurn, action: str) -> None:
    edict = turn.edict
    match action:
        case "redo":
            redo = turn.words.line("github.order_redo")
            order = "\n\n".join([edict.request.removesuffix(redo).strip(), *edict.instructions, redo])
            asked = Feedback(material=edict.feedback.material) if edict.feedback else None
            _request(turn, edict.title, order, edict.id, asked)
        case "repair" | "address" | "address_all":
            _follow_up(turn, unasked=False)
        case "keep_green":
            _pull(turn).rounds_left = ROUNDS
            _offer(turn)
        case "follow_again":
            look_now(turn)
        case "leave" if edict.pull_request:
            edict.pull_request.failures, edict.pull_request.comments = [], []


def _follow_up(turn: EdictTurn, unasked: bool) -> None:
    """The order is in Sansheng's own words. All that others wrote goes with it as material."""
    pull = _pull(turn)
    failures, comments = pull.failures, [] if unasked else pull.comments[:MOST_COMMENTS]
    pull.failures, pull.comments = [], pull.comments[len(comments) :]
    material = [
        Material(source="a failed CI job", text=f"{j.name}\n{j.url}\n{j.log}".strip()) for j in failures
    ]
    material += [
        Material(
            source="a review comment",
            text="\n".join(filter(None, [c.place, c.context, f"{c.author}: {c.text}"])),
        )
        for c in comments
    ]
    kinds = ["repair"] * bool(failures) + ["address"] * bool(comments)
    words, number = turn.words, pull.link.number
    order = "\n".join(words.line(f"github.order_{kind}", number=number) for kind in kinds)
    title = words.line(f"github.title_{kinds[-1]}", number=number)
    _request(turn, title, order, pull.latest, Feedback(material=material, unasked=unasked))


def _request(turn: EdictTurn, title: str, order: str, follows: int, feedback: Feedback | None) -> None:
    message = UserMessage(chat=turn.edict.chat, sender=turn.edict.sender, text=order)
    form = EdictForm(title=title, summary="", follows=follows)
    turn.effects.append(EdictRequest(message=message, form=form, feedback=feedback))


def _red(turn: EdictTurn, failures: list[FailedJob]) -> Text:
    if not failures:
        return []
    key = "github.cancelled" if all(job.cancelled for job in failures) else "github.red"
    end = "\n".join(shorten(line, 120) for line in failures[0].log.splitlines()[-4:])
    return join([_text(turn, key, jobs=_names(failures)), code(end) if end else turn.words("github.no_log")])


def _comments(turn: EdictTurn, comments: list[Comment]) -> Text:
    lines = [
        turn.words(
            "github.comment", who=" · ".join(filter(None, [c.author, c.place])), text=one_line(c.text, 300)
        )
        for c in comments[:SHOWN_COMMENTS]
    ]
    if len(comments) > SHOWN_COMMENTS:
        lines.append(turn.words("github.more_comments", count=len(comments) - SHOWN_COMMENTS))
    return join([_text(turn, "github.reviewed"), *lines]) if comments else []


def _names(failures: list[FailedJob]) -> str:
    return shorten(", ".join(job.name for job in failures), 120)


def _text(turn: EdictTurn, key: str, /, **values: Text | str | float) -> Text:
    link = _pull(turn).link
    return turn.text(key, number=link.number, url=link.url, **values)


def _withdraw(turn: EdictTurn) -> None:
    turn.withdraw(lambda question: question.kind == "pull_request")


def _pull(turn: EdictTurn) -> PullRequest:
    assert turn.edict.pull_request
    return turn.edict.pull_request
