"""A trial by the court: the real rules, queues and sandbox, in this process, with a fixed policy as owner."""

import time

from config.words import flatten
from pipeline.engine.engine import Engine
from storage import dockets, outbox
from storage.records.chat import Decision, Say
from storage.records.edict import Edict
from tests.eval.trial import EDICT, Ending, EvalError, Trial
from tests.support.drain import drain
from tests.support.model_steps import CHAT, user_message

NO_HINT = "I have nothing to add to the order. Use your own judgement."
POLICY = f"""\
Questions are answered by a fixed policy, which gives no hint and overrules no gate:
- asked what the order means: "{NO_HINT}"
- asked whether to go on without a search or a deployment: yes;
- asked for the network, a package or a change to an agent: no;
- an order that taizi only talks about is made an edict;
- any other question (a third veto, rejected work, the cap) ends the trial, with nothing delivered."""
ACTIONS = {"inquiry": "own_words", "missing": "proceed", "approval": "deny", "reform": "deny"}
MOST_ANSWERS = 10
IDLE_S = 0.05


def by_the_court(trial: Trial) -> Ending:
    _say(trial, trial.task.message)
    answers = 0
    while not trial.out_of_time:
        ran = drain(trial.store, trial.settings, horizon_s=0, until=iter([False, True]).__next__)
        edict = trial.store.get(dockets.EDICTS, EDICT)
        if edict and not edict.open:
            return _ending(edict, edict.report.status if edict.report else "cancelled")
        for decision in dockets.open_decisions(trial.store):
            answers += 1
            if answers > MOST_ANSWERS or not _answer(trial, decision):
                return _ending(edict, f"asked: {decision.kind}")
        desk = dockets.desk(trial.store, CHAT)
        if not (edict or desk.steps or desk.questions):
            _open_edict(trial)
        if not ran:
            time.sleep(IDLE_S)
    return _ending(trial.store.get(dockets.EDICTS, EDICT), "out of time")


def chat(trial: Trial) -> str:
    """What the court has said to its owner."""
    bodies = [message.body for message in outbox.waiting(trial.store, CHAT)]
    return "\n\n".join(flatten(body.text) for body in bodies if isinstance(body, Say))


def _say(trial: Trial, text: str) -> None:
    trial.store.transact(lambda tx: Engine(tx, trial.settings).receive(user_message(text)))


def _open_edict(trial: Trial) -> None:
    trial.store.transact(lambda tx: Engine(tx, trial.settings).open_edict(user_message(trial.task.message)))


def _answer(trial: Trial, decision: Decision) -> bool:
    """False if the policy has no answer."""
    if decision.kind == "credentials":
        raise EvalError(flatten(decision.text))
    if decision.kind == "clarify":
        _say(trial, NO_HINT)
        return True
    if decision.kind not in ACTIONS:
        return False
    number = 1 + [option.action for option in decision.options].index(ACTIONS[decision.kind])
    answer = user_message(NO_HINT if decision.options[number - 1].wants_text else "")
    trial.store.transact(lambda tx: Engine(tx, trial.settings).decide(decision.id, number, answer))
    return True


def _ending(edict: Edict | None, word: str) -> Ending:
    if edict is None or edict.head is None:
        return Ending(False, word)
    if edict.report and edict.report.status == "delivered":
        return Ending(True, str(edict.report.proof), [edict.head])
    unmerged = [s.work for s in edict.subtasks.values() if s.work and not s.merged and not s.helps]
    return Ending(False, word, [edict.head, *unmerged])
