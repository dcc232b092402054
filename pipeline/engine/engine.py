"""The way in for messages, orders, decisions and steps' outcomes.

Inside the caller's transaction it checks rights, loads or creates a docket, applies a rule, and writes
the effects.
"""

import time
from collections.abc import Callable
from typing import Self, TypeVar, cast

from config.roles import Ministry
from config.settings import Settings
from config.words import Text, words_for
from pipeline.engine import commit, offers, scheduling
from pipeline.engine.new_edicts import limit_reached, new_edict
from pipeline.research import trail
from pipeline.rules import (
    budgets,
    choices,
    closing,
    debate,
    intake,
    mcp,
    orders,
    project_tests,
    pull_requests,
    triage,
    trial,
    voice,
    watches,
)
from pipeline.rules import events as ev
from pipeline.rules import routing as step_rules
from pipeline.rules.court import note_emperor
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
from storage import (
    audit,
    chat_log,
    dockets,
    ledger,
    memory,
    outbox,
    preferences,
    roster,
    schedules,
    space,
    steps,
)
from storage.records.chat import Button, Chat, Decision, Exchange, Option, Person, Say, UserMessage
from storage.records.docket import (
    Court,
    Desk,
    Docket,
    EdictRequest,
    HoldReason,
    Question,
    QueuedStep,
    Step,
    Watch,
)
from storage.records.edict import Edict
from storage.records.forms import EdictForm
from storage.records.owner import Schedule
from storage.records.report import AuditEntry
from storage.records.tasks import CheckServers
from storage.store import Reader, Tx, key

T = TypeVar("T")
D = TypeVar("D", bound=Docket)

AWAIT_TEXT_S = 24 * 3600


def awaited_choice(reader: Reader, chat: Chat, person: Person) -> tuple[int, int] | None:
    """The open decision, and its option, for which this person's next message is the text."""
    raw = reader.read(_awaiting(chat, person))
    if raw is None:
        return None
    id, option = map(int, raw.split())
    decision = reader.get(dockets.DECISIONS, id)
    return (id, option) if decision and decision.outcome is None else None


def _awaiting(chat: Chat, person: Person) -> str:
    return key("awaiting", chat.key, person.key)


def _copy(docket: D) -> D:
    """Several times quicker than `deepcopy`, and every attempt at a transaction makes one."""
    return docket.model_validate_json(docket.model_dump_json())


def held_for(reader: Reader, reason: HoldReason) -> list[str]:
    """The dockets held for credentials or for a budget, each of which has asked about it."""
    return [
        docket for each in dockets.open_decisions(reader) if each.kind == reason for docket in each.dockets
    ]


class Engine:
    """Lives for one try at a transaction. It checks people's rights, and answers through the outbox."""

    def __init__(self, tx: Tx, settings: Settings, now: float | None = None) -> None:
        self.tx = tx
        self._configured = settings
        self.settings = preferences.in_force(tx, settings)
        self.words = words_for(self.settings.language)
        self.now = time.time() if now is None else now

    @classmethod
    def for_step(cls, tx: Tx, settings: Settings, step: QueuedStep) -> Self:
        """Reads at once what any turn of the step needs, which shortens a hand-off and its races."""
        records = map(dockets.record_key, (dockets.COURT, step.docket))
        tx.read_ahead(preferences.RECORD_KEY, steps.STEPS.key(step.id), *records)
        return cls(tx, settings)

    # Called by the gateway and the chat commands.

    def receive(self, message: UserMessage) -> None:
        """Handle a message that is not a command: an awaited answer, a request to stop, or one for triage."""
        self._note_emperor(message)
        if message.recording:
            self._at_desk(message.chat, lambda turn: triage.hear(turn, message))
        elif message.text.strip() and (awaited := awaited_choice(self.tx, message.chat, message.sender)):
            self.decide(*awaited, self._with_waiting_files(message))
        elif (
            triage.means_stop(message.text) and not message.files and (running := self._running_for(message))
        ):
            for id in running:
                self.order(id, ev.Pause(), message.sender, message.chat)
        else:
            self._at_desk(message.chat, lambda turn: triage.hear(turn, message))

    def open_edict(
        self, message: UserMessage, ministry: Ministry | None = None, project: str | None = None
    ) -> None:
        """Open an edict with no triage call; with a ministry, a direct order."""
        self._note_emperor(message)
        self._create_edict(
            EdictRequest(message=self._with_waiting_files(message), ministry=ministry, project=project)
        )

    def read_time(self, command: UserMessage) -> None:
        """Have taizi read the time in a command, which code could not parse."""
        self._at_desk(command.chat, lambda turn: triage.hear(turn, command))

    def open_scheduled(self, message: UserMessage, last: Edict | None = None) -> int | None:
        """Returns the new edict's id. Nobody has just spoken, so it takes no file and moves no chat."""
        return self._create_edict(scheduling.next_edict(self.settings, message, last))

    def open_watch(self, schedule: Schedule, topics: bool) -> None:
        watch = scheduling.new_watch(self.tx, schedule, topics)
        self._change(watch.key, lambda turn: watches.opened(cast(Turn[Watch], turn)))

    def run_watch(self, id: int) -> None:
        self._change(dockets.watch_key(id), lambda turn: watches.run(cast(Turn[Watch], turn)))

    def remove_schedule(self, schedule: Schedule) -> None:
        """A watch's run is stopped, and what it had seen is forgotten."""
        self.tx.delete(schedules.SCHEDULES, schedule.id)
        watch = dockets.watch_key(schedule.id)
        self._change(watch, lambda turn: watches.closed(cast(Turn[Watch], turn)))
        self.tx.delete(dockets.WATCHES, watch)
        trail.drop(self.tx, watch)

    def note_told(self, to: UserMessage, text: str) -> None:
        """Add to the recent chat something that was sent unasked."""
        self._at_desk(to.chat, lambda turn: triage.told(turn, to.sender, text))

    def promote(self, chat: Chat, person: Person, number: int) -> None:
        self._at_desk(chat, lambda turn: triage.promote(turn, person, number))

    def wait_longer(self, chat: Chat, person: Person, number: int) -> None:
        self._at_desk(chat, lambda turn: triage.wait_longer(turn, person, number))

    def transcribe_again(self, chat: Chat, person: Person, number: int) -> None:
        self._at_desk(chat, lambda turn: voice.try_again(turn, person, number))

    def debate(self, message: UserMessage) -> None:
        self._note_emperor(message)
        self._at_desk(message.chat, lambda turn: debate.begin(turn, message))

    def check_servers(self, chat: Chat, task: CheckServers) -> None:
        def assign(turn: Turn[Desk]) -> None:
            turn.assign("workshop", task)

        self._at_desk(chat, assign)

    def order(self, id: int, order: ev.Order, by: Person, chat: Chat) -> None:
        edict = self._edict_if_allowed(id, by)
        if edict is None:
            self._tell(chat, self.words("refusal.no_edict", id=id))
        elif isinstance(order, ev.Amend) and not edict.open:
            self._tell(chat, self.words("order.follow_up", id=id), id)
            message = UserMessage(chat=chat, sender=by, text=order.text, files=order.files)
            self._follow_up(edict, message, order.gist)
        else:
            self._apply_order(edict, order, by, chat)

    def decide(self, id: int, number: int, message: UserMessage) -> None:
        """Answer a decision with its option `number`, counted from 1. The first valid answer wins.

        The message's text and files are what the person adds to the option.
        """
        by, chat = message.sender, message.chat
        decision = self.tx.get(dockets.DECISIONS, id)
        if decision is None:
            self._tell(chat, self.words("refusal.no_decision", id=id))
        elif not by.may_govern(decision.owner):
            self._log(decision.edict, by, "decision_refused", f"decision {id} is not theirs")
            self._tell(chat, self.words("refusal.not_yours"))
        elif decision.outcome is not None:
            self._tell(chat, self.words("decision.closed", id=id, outcome=decision.outcome), decision.edict)
        elif not 1 <= number <= len(decision.options):
            self._tell(
                chat, self.words("refusal.no_option", id=id, count=len(decision.options)), decision.edict
            )
        elif decision.options[number - 1].wants_text and not message.text.strip():
            self._await_text(decision, number, by, chat)
        else:
            self._apply_choice(decision, decision.options[number - 1], message)

    def change_court(self, rule: Callable[[Court], None]) -> None:
        """Apply a function of `pipeline.rules.court`. The caller has checked the person's rights."""
        self._change(dockets.COURT, lambda turn: rule(turn.court))

    def commands_changed(self, project: str) -> None:
        """Bring the open edicts in line with the project's commands, as the preferences now have them."""
        self.settings = preferences.in_force(self.tx, self._configured)
        for edict in dockets.open_edicts(self.tx):
            if edict.project == project:
                self._apply(edict, lambda turn: trial.corrected(cast(EdictTurn, turn)))

    def forget_edict_raises(self) -> None:
        for edict in dockets.open_edicts(self.tx):
            if edict.allowance != 1:
                self._change(edict.key, lambda turn: budgets.forget_raise(cast(Edict, turn.docket)))

    def delete(self, edict: Edict) -> None:
        """Delete a closed edict that has no step, with its files. The caller has checked the rights."""
        self._apply(edict, lambda turn: turn.withdraw(lambda _: True))
        if edict.update:
            self._apply_to_other_docket(Relay(edict.update.holder, ev.FollowUpDeleted(edict.id)))
        files = edict.attachments + edict.late_files
        for desk in self.tx.all(dockets.DESKS):
            self._at_desk(desk.chat, lambda turn: triage.edict_deleted(turn, edict.id, files))
        trail.drop(self.tx, edict.key)
        space.delete_edict(self.tx, edict)

    def ask_again(self, decision: Decision, chat: Chat | None = None) -> None:
        commit.ask(self.tx, decision, chat or decision.chat, self.words("decision.reminder"))

    # Called by workers. Each raises `Fenced` unless the step is still the caller's.

    def begin(self, step: QueuedStep) -> tuple[Docket, Step, Court]:
        court = dockets.court(self.tx)
        if step.needs_slot and not court.is_tripped(step.actor):
            self.report(step, ev.Started())
        docket = self._docket_of(step)
        project = self.settings.projects.get(step.project or "")
        if isinstance(docket, Edict) and project_tests.is_behind(docket, project):
            # config.toml may have changed since the last step.
            self._apply(docket, lambda turn: project_tests.catch_up(cast(EdictTurn, turn)))
            docket = self._docket_of(step)
        return docket, docket.steps[step.id], court

    def report(self, step: QueuedStep, event: ev.Interim) -> str | None:
        """Returns the reason if the rules refuse."""
        return self._apply(
            self._docket_of(step), lambda turn: step_rules.report(turn, turn.docket.steps[step.id], event)
        )

    def finish(self, step: QueuedStep, outcome: ev.Outcome) -> None:
        def end(outcome: ev.Outcome) -> bool | None:
            def rule(turn: Turn[Docket]) -> bool:
                step_rules.finish(turn, turn.docket.steps[step.id], outcome)
                return True

            return self._apply(self._docket_of(step), rule)

        if not end(outcome):
            end(ev.Failed("broken", self.words.line("refusal.illegal_move")))

    def tick(self, docket_key: str) -> None:
        self._change(docket_key, step_rules.tick)

    def merged_by_hand(self, id: int) -> None:
        self._change(dockets.edict_key(id), lambda turn: closing.merged_by_hand(cast(EdictTurn, turn)))

    def expire_offer(self, id: int) -> None:
        """Close decision `id`, an offer, as if "leave it" had been chosen."""
        decision = self.tx.get(dockets.DECISIONS, id)
        if decision and decision.outcome is None:
            commit.settle(self.tx, self.words, decision, self.words.line("decision.expired"))
            for docket_key in decision.dockets:
                self._change(docket_key, closing.offer_expired)

    def wake(self, docket_key: str, reason: HoldReason) -> None:
        self._change(docket_key, lambda turn: turn.lift(reason))

    # The one way in which a docket changes.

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

    def _change(
        self, docket_key: str, rule: Callable[[Turn[Docket]], T], by: Person | None = None
    ) -> T | None:
        docket = dockets.load(self.tx, docket_key)
        return self._apply(docket, rule, by=by) if docket else None

    def _docket_of(self, step: QueuedStep) -> Docket:
        steps.fence(self.tx, step)
        docket = dockets.load(self.tx, step.docket)
        assert docket is not None
        return docket

    def _at_desk(self, chat: Chat, rule: Callable[[Turn[Desk]], T]) -> T | None:
        return self._apply(dockets.desk(self.tx, chat), lambda turn: rule(cast(Turn[Desk], turn)))

    def _with_waiting_files(self, message: UserMessage) -> UserMessage:
        return self._at_desk(message.chat, lambda turn: triage.with_waiting_files(turn, message)) or message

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

    def _running_for(self, message: UserMessage) -> list[int]:
        ids = [message.about] if message.about else dockets.desk(self.tx, message.chat).recent_edicts
        edicts = self.tx.many(dockets.EDICTS, ids)
        return [
            e.id for e in edicts if e.open and "paused" not in e.holds and message.sender.may_govern(e.sender)
        ]

    def _edict_if_allowed(self, id: int, by: Person) -> Edict | None:
        edict = self.tx.get(dockets.EDICTS, id)
        if edict and by.may_govern(edict.sender):
            return edict
        if edict:
            self._log(id, by, "order_refused", "the edict is not theirs")
        return None

    def _await_text(self, decision: Decision, number: int, by: Person, chat: Chat) -> None:
        self.tx.set(_awaiting(chat, by), f"{decision.id} {number}".encode(), AWAIT_TEXT_S)
        plain_retry = self.words.line("option.retry")
        buttons = [Button(label=plain_retry, command=f"/decide {decision.id} {number} {plain_retry}")]
        action = decision.options[number - 1].action
        text = self.words("decision.send_answer" if action == "own_words" else "decision.send_text")
        reply = Say(text=text, buttons=buttons if action == "guide" else [])
        outbox.post(self.tx, chat, reply, decision.edict)

    def _apply_choice(self, decision: Decision, option: Option, message: UserMessage) -> None:
        choice, by, chat = choices.Choice(option, message.text, message.files), message.sender, message.chat
        if chat not in outbox.audience(self.tx, decision.id):
            self._tell(chat, self.words("decision.outcome", outcome=option.label), decision.edict)
        commit.settle(self.tx, self.words, decision, option.label, None if message.pressed else chat)

        def asked(turn: Turn[Docket]) -> list[Question]:
            return [
                question for question in turn.docket.questions.values() if question.decision == decision.id
            ]

        def rule(turn: Turn[Docket]) -> bool:
            for question in asked(turn):
                choices.rule(turn, question, choice)
            return True

        def reopen(turn: Turn[Docket]) -> None:
            turn.say("refusal.illegal_move")
            for question in asked(turn):
                question.decision = None

        for docket_key in decision.dockets:
            if not self._change(docket_key, rule, by):
                self._change(docket_key, reopen)

    def _note_emperor(self, message: UserMessage) -> None:
        self.change_court(lambda court: note_emperor(court, message))

    def _tell(self, chat: Chat, text: Text, edict: int | None = None) -> None:
        outbox.post(self.tx, chat, Say(text=text), edict)

    def _log(self, edict: int | None, by: Person, action: str, reason: str) -> None:
        entry = AuditEntry(
            ts=self.now, task=edict, agent=by.role, action=action, reason=f"{by.key}: {reason}"
        )
        audit.append(self.tx, entry)
