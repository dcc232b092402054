"""taizi's desk: what becomes of each thing said in a chat (rules B1, B2, B5, B9, B10)."""

from config.masking import mask
from config.text import cut
from config.words import Text, markdown
from pipeline.rules import breakers, gist, joining, recovery, time_limits
from pipeline.rules import events as ev
from pipeline.rules.plans import title_from
from pipeline.rules.small_talk import asks_for_work, may_be_an_order
from pipeline.rules.turn import Offer, Steer, Turn
from storage.records import forms, tasks
from storage.records.chat import Exchange, File, Option, Person, Say, UserMessage
from storage.records.docket import ChatLine, Desk, EdictRequest, Question, Step

HISTORY_LINES = 12
HISTORY_CHARS = 1200
EXCHANGE_CHARS = 6_000
REMEMBERED = 20
STOP_WORDS = {"stop", "stop it", "pause", "halt", "停", "停下", "停止", "暂停", "停一下", "先停", "先停一下"}
STEERS: dict[str, ev.Order] = {"pause": ev.Pause(), "resume": ev.Resume()}


def means_stop(text: str) -> bool:
    return text.strip(" \n.!。！").casefold() in STOP_WORDS


def hear(turn: Turn[Desk], message: UserMessage) -> None:
    desk = turn.docket
    running = next((step for step in desk.steps.values() if isinstance(step.task, tasks.Triage)), None)
    current = running.task.message if running and isinstance(running.task, tasks.Triage) else None
    last = desk.queue[-1] if desk.queue else current
    joins = last is not None and joining.may_join(last, message, turn.settings.limits)
    if not (message.text.strip() or joins or message.recording):
        _keep_files(turn, message)
        return
    if not (message.recording or message.unread_time):
        message = _with_what_was_unclear(turn, with_waiting_files(turn, message))
    if last and joins and desk.queue:
        desk.queue[-1] = joining.joined(last, message)
    elif last and joins:
        turn.revoke(lambda step: step is running)
        desk.queue.append(joining.joined(last, message))
    else:
        desk.queue.append(message)
    # A new message is a fair moment to find out whether the key has been mended.
    turn.lift("credentials")
    if desk.held:
        turn.say("desk.held", reason=turn.words(f"hold.{desk.held}"))
    elif turn.court.is_tripped("taizi"):
        turn.say("desk.stopped")
    read_next(turn)


def hear_first(turn: Turn[Desk], message: UserMessage) -> None:
    """Put a transcribed message back at the head of the queue, with what its sender typed meanwhile."""
    queue = turn.docket.queue
    if not message.text:
        _keep_files(turn, message)
        return
    message = with_waiting_files(turn, message)
    if queue and joining.may_join(message, queue[0], turn.settings.limits):
        message = joining.joined(message, queue.pop(0))
    queue.insert(0, message)


def _with_what_was_unclear(turn: Turn[Desk], message: UserMessage) -> UserMessage:
    """Withdraw taizi's question to this person, and join the message that it was about."""
    for question in list(turn.docket.questions.values()):
        unclear = question.message
        if unclear and unclear.sender.key == message.sender.key and not joining.is_separate(unclear, message):
            del turn.docket.questions[question.id]
            answer = message.model_copy(update={"is_answer": not asks_for_work(message.text)})
            message = joining.joined(unclear, answer)
    return message


def _keep_files(turn: Turn[Desk], message: UserMessage) -> None:
    tray = turn.docket.trays.get(message.sender.key, [])
    most = turn.settings.limits.attachments
    if len(tray) + len(message.files) > most:
        turn.say("desk.tray_full", most=most)
    elif message.files:
        turn.docket.trays[message.sender.key] = tray + message.files
        turn.say("desk.kept", names=", ".join(file.name for file in message.files))


def with_waiting_files(turn: Turn[Desk], message: UserMessage) -> UserMessage:
    return message.model_copy(update={"files": turn.docket.trays.pop(message.sender.key, []) + message.files})


def read_next(turn: Turn[Desk]) -> None:
    desk = turn.docket
    busy = any(isinstance(step.task, tasks.Triage | tasks.Transcribe) for step in desk.steps.values())
    if desk.queue and not busy:
        message = desk.queue.pop(0)
        turn.assign("taizi", (tasks.Transcribe if message.recording else tasks.Triage)(message=message))


def split(turn: Turn[Desk], step: Step, found: ev.MessagesSplit) -> None:
    """The requests go back to the head of the queue, in the order in which they came."""
    assert isinstance(step.task, tasks.Triage)
    requests = joining.split(step.task.message, found.starts)
    turn.docket.queue[:0] = requests
    turn.log("taizi", "triage", f"split into {len(requests)} requests")
    read_next(turn)


def _as_one_request(turn: Turn[Desk], message: UserMessage) -> UserMessage:
    """Code cannot tell that a single answer covers every joined message, so the sender is told of it."""
    if joining.may_hide_a_request(message):
        turn.say("desk.read_as_one", count=len(message.parts))
    return joining.without_parts(message)


def answered(turn: Turn[Desk], step: Step, form: forms.Form) -> None:
    assert isinstance(step.task, tasks.Triage | tasks.LookInto)
    message = step.task.message
    if message.spoken and isinstance(form, forms.EdictForm | forms.AskForm | forms.LookForm):
        # A transcript leaves taizi's question open, until taizi has gone on without the answer.
        message = _with_what_was_unclear(turn, message)
    if not isinstance(form, forms.AskForm):
        message = _as_one_request(turn, message)
    match form:
        case forms.Prose(text=text):
            converse(turn, message, text)
            if isinstance(step.task, tasks.LookInto) or message.files or may_be_an_order(message.text):
                offer(turn, EdictRequest(message=message), markdown(text))
            else:
                turn.post(Say(text=markdown(text)))
        case forms.OfferForm(commands=commands):
            offered = "; ".join(f"{each.text} [{each.when}]".removesuffix(" []") for each in commands)
            remember(turn, _words_of(message), f"(offer_command: {offered})")
            turn.effects.append(Offer(form, message))
        case forms.EdictForm():
            recent = message.files or _recent_files(turn.docket, message.sender)
            turn.effects.append(EdictRequest(message=message.model_copy(update={"files": recent}), form=form))
        case forms.AskForm(question=question, options=options):
            converse(turn, _words_of(message), question)
            choices: list[str | Option] = [Option(action="answer", label=o) for o in options if o.strip()]
            if choices or not message.unread_time:
                turn.ask("clarify", markdown(question), choices or ["as_edict"], message=message)
            else:
                turn.post(Say(text=markdown(question)))
        case forms.LookForm(question=question, project=project):
            turn.assign("taizi", tasks.LookInto(message=message, question=question, project=project))
        case forms.AmendForm(id=id, text=gist):
            remember(turn, _words_of(message), f"(passed on to edict {id})")
            turn.effects.append(Steer(id, ev.Amend(message.text, message.files, gist), message))
        case forms.SteerForm(id=id, action=action):
            remember(turn, message, f"({action} edict {id})")
            turn.effects.append(Steer(id, STEERS.get(action) or ev.Cancel(message.text), message))
    if not isinstance(form, forms.LookForm):
        turn.docket.time_factor = 1
    turn.log("taizi", step.task.kind, type(form).__name__.removesuffix("Form").lower())
    read_next(turn)


def _recent_files(desk: Desk, person: Person) -> list[File]:
    """The files that came with this person's last message, if that was only talked about."""
    said = [line for line in desk.history if line.person == person.key and line.speaker == "person"]
    return said[-1].files if said else []


def _words_of(message: UserMessage) -> UserMessage:
    """For the history, when the files have found their place and must not join a later order."""
    return message.model_copy(update={"files": []})


def converse(turn: Turn[Desk], message: UserMessage, reply: str) -> None:
    """Put an exchange in the recent history, and in the log that recall searches.

    An order goes only in the history: its edict keeps it, and may be deleted.
    """
    remember(turn, message, reply)
    said = message.text + "".join(f" [{file.name}]" for file in message.files)
    said, reply = (cut(mask(text), EXCHANGE_CHARS) for text in (said, reply))
    turn.effects.append(
        Exchange(at=turn.now, chat=message.chat.key, person=message.sender.key, said=said, answer=reply)
    )


def remember(turn: Turn[Desk], message: UserMessage, reply: str) -> None:
    person = message.sender.key
    turn.docket.history = [
        *turn.docket.history,
        ChatLine(
            person=person,
            speaker="person",
            text=gist.both_ends(message.text, HISTORY_CHARS),
            files=message.files,
        ),
        ChatLine(person=person, speaker="taizi", text=gist.both_ends(reply, HISTORY_CHARS)),
    ][-HISTORY_LINES:]


def told(turn: Turn[Desk], person: Person, text: str) -> None:
    """A reminder or a watch has spoken. Only the latest stays, so that none crowds out the conversation."""
    history = turn.docket.history
    if len(history) > 1 and history[-1].speaker == history[-2].speaker == "taizi":
        history = history[:-1]
    line = ChatLine(person=person.key, speaker="taizi", text=gist.both_ends(text, HISTORY_CHARS))
    turn.docket.history = [*history, line][-HISTORY_LINES:]


def offer(turn: Turn[Desk], request: EdictRequest, reply: Text, *others: str) -> None:
    """Answer with a way to have the message treated as an edict after all. `others` are further commands."""
    if request.message.unread_time:
        turn.post(Say(text=reply))
        return
    turn.docket.offers_made += 1
    number = turn.docket.offers_made
    turn.docket.offered = dict([*turn.docket.offered.items(), (number, request)][-REMEMBERED:])
    buttons = [turn.button(command, f"/{command} {number}") for command in ("promote", *others)]
    turn.post(Say(text=reply, buttons=buttons))


def edict_opened(turn: Turn[Desk], message: UserMessage, id: int, title: str) -> None:
    history = turn.docket.history
    if len(history) > 1 and history[-2].text == gist.both_ends(message.text, HISTORY_CHARS):
        # It was first taken for small talk or an amendment. Said twice, it would read as a second order.
        del history[-2:]
    remember(turn, _words_of(message), f"(opened edict {id}: {title})")
    turn.docket.recent_edicts = [*turn.docket.recent_edicts, id][-REMEMBERED:]


def edict_deleted(turn: Turn[Desk], id: int, files: list[File]) -> None:
    """The recent conversation lets go of the edict's files, so that they can be deleted too."""
    desk, gone = turn.docket, {file.blob for file in files}
    desk.recent_edicts = [each for each in desk.recent_edicts if each != id]
    for line in desk.history:
        line.files = [file for file in line.files if file.blob not in gone]
    desk.offered = {
        number: request
        for number, request in desk.offered.items()
        if gone.isdisjoint(file.blob for file in request.message.files)
    }


def promote(turn: Turn[Desk], person: Person, number: int) -> None:
    if request := _take_offer(turn, person, number):
        turn.effects.append(request)


def wait_longer(turn: Turn[Desk], person: Person, number: int) -> None:
    """Read again, with twice the time, a message that ran out of it."""
    if request := _take_offer(turn, person, number):
        time_limits.allow_more(turn.docket)
        turn.say("desk.waiting_longer")
        turn.docket.queue.append(request.message)
        read_next(turn)


def _take_offer(turn: Turn[Desk], person: Person, number: int) -> EdictRequest | None:
    request = turn.docket.offered.get(number)
    if request is None:
        turn.say("desk.offer_gone")
    elif not person.may_govern(request.message.sender):
        turn.say("refusal.not_yours")
    else:
        del turn.docket.offered[number]
        if person.key == request.message.sender.key:
            # Their role may have changed since they spoke.
            request.message.sender = person
        return request
    return None


def clarified(turn: Turn[Desk], question: Question, option: Option, text: str) -> None:
    assert question.message
    said = f"{option.label} {text}".strip() if option.action == "answer" else ""
    tapped = question.message.model_copy(update={"text": said, "files": [], "parts": [], "is_answer": True})
    answer = with_waiting_files(turn, tapped)
    if said:
        turn.docket.queue.append(joining.joined(question.message, answer))
        read_next(turn)
    else:
        turn.effects.append(EdictRequest(message=joining.joined(question.message, answer)))


def failed(turn: Turn[Desk], step: Step, fault: ev.Failed) -> None:
    assert isinstance(step.task, tasks.Triage | tasks.LookInto)
    message = step.task.message
    if fault.kind == "breaker":
        breakers.wait_for_return(turn, step)
        return
    if fault.kind == "transient":
        since = breakers.down_since(turn.court, "taizi")
        if (
            isinstance(step.task, tasks.Triage)
            and not message.unread_time
            and turn.now - (since or turn.now) <= turn.settings.limits.stand_in_s
        ):
            recovery.ping_for(turn, step, "zhongshu")
        else:
            recovery.wait_out(turn, step)
        return
    del turn.docket.steps[step.id]
    if message.unread_time:
        turn.say("schedule.not_set", typed=gist.both_ends(message.text, 80))
        read_next(turn)
        return
    if isinstance(fault.form, forms.EdictForm) and fault.form.project in (None, *turn.settings.projects):
        # A bad title never costs the order (rule B4).
        answered(turn, step, fault.form.model_copy(update={"title": title_from(message.text)}))
        return
    breakers.count_fault(turn, "taizi", fault.detail)
    remember(turn, message, "(no answer)")
    request, why = EdictRequest(message=message), gist.explained(fault.detail)
    if fault.kind == "timeout":
        offer(turn, request, turn.words("desk.out_of_time", why=why), "wait")
    else:
        offer(turn, request, turn.words("desk.failed", why=why))
    read_next(turn)


def pinged(turn: Turn[Desk], step: Step) -> None:
    """Only taizi is down, so the message counts as an edict (rule G5)."""
    assert isinstance(step.task, tasks.Triage)
    del turn.docket.steps[step.id]
    breakers.mark_down(turn, "taizi", step.error)
    turn.log("taizi", "stand_in", "degradation: the message counts as an edict", "taizi", "zhongshu")
    turn.say_once("taizi", "trouble.taizi", why=gist.explained(step.error))
    turn.effects.append(EdictRequest(message=_as_one_request(turn, step.task.message)))
    read_next(turn)
