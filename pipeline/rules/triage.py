"""taizi's desk: what becomes of each thing said in a chat (rules B1, B2, B5, B9, B10)."""

from config.words import Text, markdown
from pipeline.rules import breakers, recovery
from pipeline.rules import events as ev
from pipeline.rules.plans import title_from
from pipeline.rules.remedies import shorten
from pipeline.rules.turn import Steer, Turn
from storage.records import forms, tasks
from storage.records.chat import File, Option, Person, Remark, Say
from storage.records.docket import Desk, Duty, Line, Question, Ticket

HISTORY_LINES = 12
HISTORY_CHARS = 1200
REMEMBERED = 20
STOP_WORDS = {"stop", "stop it", "pause", "halt", "停", "停下", "停止", "暂停", "停一下", "先停", "先停一下"}
STEERS: dict[str, ev.Order] = {"pause": ev.Pause(), "resume": ev.Resume()}


def means_stop(text: str) -> bool:
    return text.strip(" \n.!。！").casefold() in STOP_WORDS


def hear(turn: Turn[Desk], remark: Remark) -> None:
    desk = turn.docket
    running = next((duty for duty in desk.duties.values() if isinstance(duty.task, tasks.Triage)), None)
    current = running.task.remark if running and isinstance(running.task, tasks.Triage) else None
    last = desk.queue[-1] if desk.queue else current
    joins = last is not None and _may_join(turn, last, remark)
    if not remark.text.strip() and not joins:
        _keep_files(turn, remark)
        return
    remark = with_tray(turn, remark)
    for question in list(desk.questions.values()):
        if question.remark and question.remark.sender.key == remark.sender.key:
            del desk.questions[question.id]
            remark = _joined(question.remark, remark)
    if last and joins and desk.queue:
        desk.queue[-1] = _joined(last, remark)
    elif last and joins:
        turn.revoke(lambda duty: duty is running)
        desk.queue.append(_joined(last, remark))
    else:
        desk.queue.append(remark)
    # A new message is a fair moment to find out whether the key has been mended.
    turn.lift("credentials")
    if desk.held:
        turn.say("desk.held", reason=turn.words(f"hold.{desk.held}"))
    elif turn.court.is_tripped("taizi"):
        turn.say("desk.stopped")
    _next(turn)


def _may_join(turn: Turn[Desk], first: Remark, second: Remark) -> bool:
    limits = turn.settings.limits
    return (
        first.sender.key == second.sender.key
        and len(first.text) + len(second.text) <= limits.message_chars
        and len(first.files) + len(second.files) <= limits.attachments
    )


def _joined(first: Remark, second: Remark) -> Remark:
    return second.model_copy(
        update={
            "text": "\n\n".join(filter(None, [first.text, second.text])),
            "files": first.files + second.files,
            "about": second.about or first.about,
        }
    )


def _keep_files(turn: Turn[Desk], remark: Remark) -> None:
    tray = turn.docket.trays.get(remark.sender.key, [])
    most = turn.settings.limits.attachments
    if len(tray) + len(remark.files) > most:
        turn.say("desk.tray_full", most=most)
    elif remark.files:
        turn.docket.trays[remark.sender.key] = tray + remark.files
        turn.say("desk.kept", names=", ".join(file.name for file in remark.files))


def with_tray(turn: Turn[Desk], remark: Remark) -> Remark:
    return remark.model_copy(update={"files": turn.docket.trays.pop(remark.sender.key, []) + remark.files})


def _next(turn: Turn[Desk]) -> None:
    desk = turn.docket
    if desk.queue and not any(isinstance(duty.task, tasks.Triage) for duty in desk.duties.values()):
        turn.assign("taizi", tasks.Triage(remark=desk.queue.pop(0)))


def answered(turn: Turn[Desk], duty: Duty, form: forms.Form) -> None:
    assert isinstance(duty.task, tasks.Triage | tasks.LookInto)
    remark = duty.task.remark
    match form:
        case forms.Prose(text=text):
            _remember(turn, remark, text)
            offer(turn, Ticket(remark=remark), markdown(text))
        case forms.EdictForm():
            recent = remark.files or _recent_files(turn.docket, remark.sender)
            turn.effects.append(Ticket(remark=remark.model_copy(update={"files": recent}), form=form))
        case forms.AskForm(question=question, options=options):
            _remember(turn, _words_of(remark), question)
            choices: list[str | Option] = [Option(action="answer", label=o) for o in options if o.strip()]
            turn.ask("clarify", markdown(question), choices or ["as_edict"], remark=remark)
        case forms.LookForm(question=question, project=project):
            turn.assign("taizi", tasks.LookInto(remark=remark, question=question, project=project))
        case forms.AmendForm(id=id, text=gist):
            _remember(turn, _words_of(remark), f"(passed on to edict {id})")
            turn.effects.append(Steer(id, ev.Amend(remark.text, remark.files, gist), remark))
        case forms.SteerForm(id=id, action=action):
            _remember(turn, remark, f"({action} edict {id})")
            turn.effects.append(Steer(id, STEERS.get(action) or ev.Cancel(remark.text), remark))
    turn.log("taizi", duty.task.kind, type(form).__name__.removesuffix("Form").lower())
    _next(turn)


def _recent_files(desk: Desk, person: Person) -> list[File]:
    """The files that came with this person's last message, if that was only talked about."""
    said = [line for line in desk.history if line.person == person.key and line.speaker == "person"]
    return said[-1].files if said else []


def _words_of(remark: Remark) -> Remark:
    """For the history, when the files have found their place and must not join a later order."""
    return remark.model_copy(update={"files": []})


def _remember(turn: Turn[Desk], remark: Remark, reply: str) -> None:
    person = remark.sender.key
    turn.docket.history = [
        *turn.docket.history,
        Line(person=person, speaker="person", text=shorten(remark.text, HISTORY_CHARS), files=remark.files),
        Line(person=person, speaker="taizi", text=shorten(reply, HISTORY_CHARS)),
    ][-HISTORY_LINES:]


def offer(turn: Turn[Desk], ticket: Ticket, reply: Text) -> None:
    """Answer with a way to have the remark treated as an edict after all."""
    turn.docket.offers_made += 1
    number = turn.docket.offers_made
    turn.docket.offered = dict([*turn.docket.offered.items(), (number, ticket)][-REMEMBERED:])
    turn.post(Say(text=reply, buttons=[turn.button("promote", f"/promote {number}")]))


def founded(turn: Turn[Desk], remark: Remark, id: int, title: str) -> None:
    history = turn.docket.history
    if len(history) > 1 and history[-2].text == shorten(remark.text, HISTORY_CHARS):
        # It was first taken for small talk or an amendment. Said twice, it would read as a second order.
        del history[-2:]
    _remember(turn, _words_of(remark), f"(opened edict {id}: {title})")
    turn.docket.recent_edicts = [*turn.docket.recent_edicts, id][-REMEMBERED:]


def promote(turn: Turn[Desk], person: Person, number: int) -> None:
    ticket = turn.docket.offered.get(number)
    if ticket is None:
        turn.say("desk.offer_gone")
    elif not person.may_govern(ticket.remark.sender):
        turn.say("refusal.not_yours")
    else:
        del turn.docket.offered[number]
        if person.key == ticket.remark.sender.key:
            # Their role may have changed since they spoke.
            ticket.remark.sender = person
        turn.effects.append(ticket)


def clarified(turn: Turn[Desk], question: Question, option: Option, text: str) -> None:
    assert question.remark
    said = f"{option.label} {text}".strip() if option.action == "answer" else ""
    answer = with_tray(turn, question.remark.model_copy(update={"text": said, "files": []}))
    if said:
        turn.docket.queue.append(_joined(question.remark, answer))
        _next(turn)
    else:
        turn.effects.append(Ticket(remark=_joined(question.remark, answer)))


def failed(turn: Turn[Desk], duty: Duty, fault: ev.Failed) -> None:
    assert isinstance(duty.task, tasks.Triage | tasks.LookInto)
    remark = duty.task.remark
    if fault.kind == "breaker":
        breakers.wait_for_return(turn, duty)
        return
    if fault.kind == "transient":
        since = breakers.down_since(turn.court, "taizi")
        if (
            isinstance(duty.task, tasks.Triage)
            and turn.now - (since or turn.now) <= turn.settings.limits.stand_in_s
        ):
            recovery.probe_for(turn, duty, "zhongshu")
        else:
            recovery.wait_out(turn, duty)
        return
    del turn.docket.duties[duty.id]
    if isinstance(fault.form, forms.EdictForm) and fault.form.project in (None, *turn.settings.projects):
        # A bad title never costs the order (rule B4).
        answered(turn, duty, fault.form.model_copy(update={"title": title_from(remark.text)}))
        return
    breakers.count_fault(turn, "taizi", fault.detail)
    _remember(turn, remark, "(no answer)")
    offer(turn, Ticket(remark=remark), turn.words("desk.failed", why=shorten(fault.detail, 300)))
    _next(turn)


def probed(turn: Turn[Desk], duty: Duty) -> None:
    """Only taizi is down, so the message counts as an edict (rule G5)."""
    assert isinstance(duty.task, tasks.Triage)
    del turn.docket.duties[duty.id]
    breakers.mark_down(turn, "taizi", duty.error)
    turn.log("taizi", "stand_in", "degradation: the message counts as an edict", "taizi", "zhongshu")
    turn.say_once("taizi", "trouble.taizi", why=duty.error)
    turn.effects.append(Ticket(remark=duty.task.remark))
    _next(turn)
