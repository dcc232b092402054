"""The way in for messages, orders, decisions and steps' outcomes.

Inside the caller's transaction it checks rights, and chooses the docket and the rule for `RuleRunner`.
"""

from collections.abc import Callable
from typing import Self, cast

from config.roles import Ministry
from config.settings import Settings
from pipeline.engine import commit, scheduling
from pipeline.engine.rule_runner import RuleRunner
from pipeline.research import trail
from pipeline.rules import budgets, choices, closing, debate, project_tests, triage, voice, watches
from pipeline.rules import events as ev
from pipeline.rules import routing as step_rules
from pipeline.rules.court import note_emperor
from pipeline.rules.turn import EdictTurn, Relay, Turn
from storage import dockets, outbox, preferences, schedules, space, steps
from storage.records.chat import Button, Chat, Decision, Option, Person, Say, UserMessage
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
from storage.records.owner import Schedule
from storage.records.tasks import CheckServers
from storage.store import Reader, Tx, key

AWAIT_TEXT_S = 24 * 3600


def awaited_choice(reader: Reader, chat: Chat, person: Person) -> tuple[int, int] | None:
    """The open decision, and its option, for which this person's next message is the text."""
    raw = reader.read(awaiting_key(chat, person))
    if raw is None:
        return None
    id, option = map(int, raw.split())
    decision = reader.get(dockets.DECISIONS, id)
    return (id, option) if decision and decision.outcome is None else None


def awaiting_key(chat: Chat, person: Person) -> str:
    return key("awaiting", chat.key, person.key)


class Engine(RuleRunner):
    """Lives for one try at a transaction. It checks people's rights, and answers through the outbox."""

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

    def _docket_of(self, step: QueuedStep) -> Docket:
        steps.fence(self.tx, step)
        docket = dockets.load(self.tx, step.docket)
        assert docket is not None
        return docket

    def _with_waiting_files(self, message: UserMessage) -> UserMessage:
        return self._at_desk(message.chat, lambda turn: triage.with_waiting_files(turn, message)) or message

    def _running_for(self, message: UserMessage) -> list[int]:
        ids = [message.about] if message.about else dockets.desk(self.tx, message.chat).recent_edicts
        edicts = self.tx.many(dockets.EDICTS, ids)
        return [
            e.id for e in edicts if e.open and "paused" not in e.holds and message.sender.may_govern(e.sender)
        ]

    def _await_text(self, decision: Decision, number: int, by: Person, chat: Chat) -> None:
        self.tx.set(awaiting_key(chat, by), f"{decision.id} {number}".encode(), AWAIT_TEXT_S)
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
