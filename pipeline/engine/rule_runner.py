"""The one way in which a docket changes: a rule is applied to a copy, and its effects are written.

An effect may call for a rule on another docket, which is applied in the same transaction.
"""

import time
from collections.abc import Callable
from typing import TypeVar, cast

from config.settings import Settings
from config.words import Text, words_for
from pipeline.engine import commit, offers
from pipeline.engine.new_edicts import limit_reached, new_edict
from pipeline.rules import budgets, closing, intake, mcp, orders, pull_requests, triage, trial, voice
from pipeline.rules import events as ev
from pipeline.rules.plans import title_from
from pipeline.rules.states import IllegalMove
from pipeline.rules.turn import (
    Cost,
    EdictTurn,
    Effect,
    Enact,
    KeepCommands,
    Memo,
    Offer,
    Post,
    Raised,
    Relay,
    Remind,
    Steer,
    Superseded,
    Tally,
    Told,
    Turn,
)
from storage import audit, chat_log, dockets, ledger, memory, outbox, preferences, roster
from storage.records.chat import Chat, Decision, Exchange, Person, Say, UserMessage
from storage.records.docket import Court, Desk, Docket, EdictRequest, HoldReason
from storage.records.edict import Edict
from storage.records.forms import EdictForm
from storage.records.report import AuditEntry
from storage.store import Reader, Tx

T = TypeVar("T")
D = TypeVar("D", bound=Docket)


def _copy(docket: D) -> D:
    """Several times quicker than `deepcopy`, and every attempt at a transaction makes one."""
    return docket.model_validate_json(docket.model_dump_json())


def held_for(reader: Reader, reason: HoldReason) -> list[str]:
    """The dockets held for credentials or for a budget, each of which has asked about it."""
    return [
        docket for each in dockets.open_decisions(reader) if each.kind == reason for docket in each.dockets
    ]


class RuleRunner:
    """The base of `Engine`, which adds the entry points."""

    def __init__(self, tx: Tx, settings: Settings, now: float | None = None) -> None:
        self.tx = tx
        self._configured = settings
        self.settings = preferences.in_force(tx, settings)
        self.words = words_for(self.settings.language)
        self.now = time.time() if now is None else now

    def _apply(
        self,
        docket: Docket,
        rule: Callable[[Turn[Docket]], T],
        asked_in: Chat | None = None,
        by: Person | None = None,
    ) -> T | None:
        """Returns None, and changes nothing, if the rule attempts an illegal move."""
        court = dockets.court(self.tx)
        turn = self._turn(_copy(docket), court)
        try:
            result = rule(turn)
            mcp.cut_off(turn, docket)
        except IllegalMove as move:
            refused = EdictTurn(cast(Edict, docket), court, self.settings, self.words, self.now)
            refused.log(move.agent, "state_rejected", move.why, move.origin.value, move.target.value)
            if asked_in:
                refused.say("refusal.illegal_move")
            turn, result = refused, None
        # Messages go first, so that a veto comes before the question that it raises.
        later = [effect for effect in turn.effects if not self._write_effect(effect, turn, asked_in, by)]
        if turn.docket != docket:
            commit.write(self.tx, turn, docket, turn.docket)
        if turn.court != court and turn.court is not turn.docket:
            commit.write(self.tx, turn, court, turn.court)
        for effect in later:
            self._apply_to_other_docket(effect)
        return result

    def _change(
        self, docket_key: str, rule: Callable[[Turn[Docket]], T], by: Person | None = None
    ) -> T | None:
        docket = dockets.load(self.tx, docket_key)
        return self._apply(docket, rule, by=by) if docket else None

    def _at_desk(self, chat: Chat, rule: Callable[[Turn[Desk]], T]) -> T | None:
        return self._apply(dockets.desk(self.tx, chat), lambda turn: rule(cast(Turn[Desk], turn)))

    def _turn(self, docket: Docket, court: Court) -> Turn[Docket]:
        court = docket if isinstance(docket, Court) else _copy(court)
        if not isinstance(docket, Edict):
            return Turn(docket, court, self.settings, self.words, self.now)
        spend = ledger.edict_spend(self.tx, docket.id)
        cost = Cost(spend.usd, spend.unpriced_tokens)
        return EdictTurn(docket, court, self.settings, self.words, self.now, cost=cost)

    def _write_effect(
        self, effect: Effect, turn: Turn[Docket], asked_in: Chat | None, by: Person | None
    ) -> bool:
        """Write an effect that touches no other docket. False if it is not of that kind."""
        match effect:
            case AuditEntry():
                guest = by is not None and by.role == "guest" and effect.agent == "emperor"
                audit.append(self.tx, effect.model_copy(update={"agent": "guest"}) if guest else effect)
            case Post(chat, body, edict):
                for each in dict.fromkeys([asked_in or chat, chat]):
                    outbox.post(self.tx, each, body, edict)
            case Exchange():
                chat_log.append(self.tx, effect, self.settings.limits.chat_exchanges)
            case Tally(agent, what):
                dockets.tally(self.tx, agent, what)
            case Enact(change):
                roster.apply(self.tx, change, turn.edict_id, self.now)
            case Memo(text):
                if isinstance(turn, EdictTurn) and turn.edict.sender.role == "emperor":
                    memory.add(self.tx, memory.memo_of(turn.edict.id), text)
            case _:
                return False
        return True

    def _apply_to_other_docket(self, effect: Effect) -> None:
        match effect:
            case EdictRequest():
                self._create_edict(effect)
            case Remind(id) if decision := self.tx.get(dockets.DECISIONS, id):
                self.ask_again(decision)
            case Steer(id, order, message):
                self._steer(id, order, message)
            case Offer():
                offers.make(self.tx, self.settings, self.words, effect, self.now)
            case Told(to, text):
                self.note_told(to, text)
            case Superseded(id, by):
                self._change(
                    dockets.edict_key(id), lambda turn: closing.superseded(cast(EdictTurn, turn), by)
                )
            case KeepCommands(project, found):
                chosen = preferences.load(self.tx)
                chosen.found_commands[project] = found
                preferences.save(self.tx, chosen)
                self.commands_changed(project)
            case Relay(id, news):
                self._change(
                    dockets.edict_key(id), lambda turn: pull_requests.heard(cast(EdictTurn, turn), news)
                )
            case Raised(period):
                for held in held_for(self.tx, "budget"):
                    self._change(held, lambda turn: budgets.period_raised(turn, period))

    # What an effect may ask for.

    def note_told(self, to: UserMessage, text: str) -> None:
        """Add to the recent chat something that was sent unasked."""
        self._at_desk(to.chat, lambda turn: triage.told(turn, to.sender, text))

    def ask_again(self, decision: Decision, chat: Chat | None = None) -> None:
        commit.ask(self.tx, decision, chat or decision.chat, self.words("decision.reminder"))

    def commands_changed(self, project: str) -> None:
        """Bring the open edicts in line with the project's commands, as the preferences now have them."""
        self.settings = preferences.in_force(self.tx, self._configured)
        for edict in dockets.open_edicts(self.tx):
            if edict.project == project:
                self._apply(edict, lambda turn: trial.corrected(cast(EdictTurn, turn)))

    def _create_edict(self, request: EdictRequest) -> int | None:
        message = request.message
        if (most := limit_reached(self.tx, self.settings, message.sender)) is not None:
            self._log(None, message.sender, "edict_refused", f"{most} edicts are open")
            refusal = self.words("refusal.too_many", most=most)
            self._at_desk(message.chat, lambda turn: triage.offer(turn, request, refusal))
            return None
        edict = new_edict(self.tx, self.settings, request, self.now)
        self._apply(
            edict, lambda turn: intake.open_edict(cast(EdictTurn, turn), request.form, request.ministry)
        )
        self._at_desk(message.chat, lambda turn: triage.edict_opened(turn, message, edict.id, edict.title))
        return edict.id

    def _steer(self, id: int, order: ev.Order, message: UserMessage) -> None:
        edict = self._edict_if_allowed(id, message.sender)
        if edict is None:
            # taizi may have taken a new order for a message about an old one.
            refusal = self.words("refusal.no_edict", id=id)
            self._at_desk(
                message.chat, lambda turn: triage.offer(turn, EdictRequest(message=message), refusal)
            )
        elif voice.would_decide(message, edict, order):
            self._tell(message.chat, self.words("voice.no_decisions", id=id), id)
        elif isinstance(order, ev.Amend) and not edict.open:
            self._follow_up(edict, message, order.gist)
        else:
            self._apply_order(edict, order, message.sender, message.chat)

    def _follow_up(self, closed: Edict, message: UserMessage, gist: str) -> None:
        form = EdictForm(title=title_from(message.text), summary=gist, follows=closed.id)
        self._create_edict(EdictRequest(message=message, form=form, project=closed.project))

    def _apply_order(self, edict: Edict, order: ev.Order, by: Person, chat: Chat) -> None:
        self._apply(edict, lambda turn: orders.obey(cast(EdictTurn, turn), order), chat, by)

    def _edict_if_allowed(self, id: int, by: Person) -> Edict | None:
        edict = self.tx.get(dockets.EDICTS, id)
        if edict and by.may_govern(edict.sender):
            return edict
        if edict:
            self._log(id, by, "order_refused", "the edict is not theirs")
        return None

    def _tell(self, chat: Chat, text: Text, edict: int | None = None) -> None:
        outbox.post(self.tx, chat, Say(text=text), edict)

    def _log(self, edict: int | None, by: Person, action: str, reason: str) -> None:
        entry = AuditEntry(
            ts=self.now, task=edict, agent=by.role, action=action, reason=f"{by.key}: {reason}"
        )
        audit.append(self.tx, entry)
