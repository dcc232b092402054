"""Writes what a rule changed: saves the docket, and updates the queued steps and decisions to match."""

from config.words import Text, Words, join
from pipeline.rules.memorial import memorial_of
from pipeline.rules.routing import step_for
from pipeline.rules.turn import Turn
from storage import dockets, outbox, people, steps
from storage.records import tasks
from storage.records.chat import Chat, Decision, Person, Progress, Say, Settle
from storage.records.docket import Docket, Question
from storage.records.edict import Edict
from storage.store import Tx, key


def write(tx: Tx, turn: Turn[Docket], before: Docket, after: Docket) -> None:
    _sync_questions(tx, turn, before, after)
    _sync_steps(tx, turn, before, after)
    dockets.save(tx, after)
    if not (isinstance(before, Edict) and isinstance(after, Edict)):
        return
    if before.open and not after.open:
        dockets.mark_closed(tx, after, turn.now)
        tx.put(dockets.MEMORIALS, after.id, memorial_of(after, turn.words))
    if _progress(before) != _progress(after):
        outbox.post(tx, after.chat, Progress(), after.id)


def _progress(edict: Edict) -> object:
    subtasks = [(s.id, s.state, s.assigned_to, s.todo) for s in edict.subtasks.values()]
    return edict.state, edict.held, subtasks, list(edict.questions), list(edict.steps)


def _sync_steps(tx: Tx, turn: Turn[Docket], before: Docket, after: Docket) -> None:
    for id in before.steps.keys() - after.steps.keys():
        steps.drop(tx, id)
    reranked = isinstance(before, Edict) and isinstance(after, Edict) and before.priority != after.priority
    for id, step in after.steps.items():
        old = before.steps.get(id)
        ran = old is not None and before.runs(old)
        if not after.runs(step):
            if ran:
                steps.park(tx, id)
        elif old is None or not ran or old.attempt != step.attempt:
            steps.enqueue(tx, step_for(after, step, turn.settings))
        elif reranked:
            steps.rerank(tx, id, step_for(after, step, turn.settings).rank)


def _sync_questions(tx: Tx, turn: Turn[Docket], before: Docket, after: Docket) -> None:
    for id in before.questions.keys() - after.questions.keys():
        decision = tx.get(dockets.DECISIONS, before.questions[id].decision or 0)
        if decision and decision.outcome is None:
            decision.dockets.remove(after.key)
            if decision.dockets:
                dockets.save_decision(tx, decision)
            else:
                settle(tx, turn.words, decision, turn.words.line("decision.withdrawn"))
    for question in after.questions.values():
        if question.decision is None:
            question.decision = _open(tx, turn, after, question).id


def _open(tx: Tx, turn: Turn[Docket], docket: Docket, question: Question) -> Decision:
    owner = _owner(docket, question)
    shared = key("shared", docket.chat.key, question.shared or "")
    decision = tx.get(dockets.DECISIONS, int(tx.read(shared) or 0)) if question.shared else None
    if decision and decision.outcome is None:
        decision.dockets.append(docket.key)
        # Whoever asked first reminds for all.
        question.remind_at = None
        dockets.save_decision(tx, decision)
        return decision
    decision = Decision(
        id=tx.next_id("decision"),
        edict=docket.id if isinstance(docket, Edict) else None,
        kind=question.kind,
        chat=docket.chat,
        owner=None if question.grants else owner,
        text=question.text,
        options=question.options,
        asked_at=turn.now,
        dockets=[docket.key],
    )
    dockets.save_decision(tx, decision)
    if question.shared:
        tx.set(shared, str(decision.id).encode())
    for_an_emperor = question.grants or question.kind == "credentials"
    if for_an_emperor and (emperor := _emperor_instead(tx, turn, owner)) and emperor != docket.chat:
        if owner:
            outbox.post(tx, docket.chat, Say(text=turn.words("decision.for_an_emperor")), decision.edict)
        decision.chat = emperor
        dockets.save_decision(tx, decision)
    ask(tx, decision, decision.chat)
    return decision


def _emperor_instead(tx: Tx, turn: Turn[Docket], owner: Person | None) -> Chat | None:
    """Where to ask an emperor, unless the docket's owner is one or none can be reached."""
    if owner and owner.role == "emperor" and people.is_still_emperor(tx, turn.settings, owner):
        return None
    found = people.reach_emperor(tx, turn.settings)
    return found[1] if found else None


def _owner(docket: Docket, question: Question) -> Person | None:
    if isinstance(docket, Edict):
        return docket.sender
    messages = [d.task.message for d in docket.steps.values() if isinstance(d.task, tasks.ChatTask)]
    message = question.message or next(iter(messages), None)
    return message.sender if message else None


def ask(tx: Tx, decision: Decision, chat: Chat, preface: Text | None = None) -> None:
    text = join([preface or [], decision.text])
    outbox.post(tx, chat, Say(text=text, buttons=decision.buttons, decision=decision.id), decision.edict)


def settle(tx: Tx, words: Words, decision: Decision, outcome: str, typed_in: Chat | None = None) -> None:
    decision.outcome = outcome
    dockets.save_decision(tx, decision)
    body = Settle(decision=decision.id, outcome=words("decision.outcome", outcome=outcome), typed_in=typed_in)
    outbox.post(tx, decision.chat, body, decision.edict)
