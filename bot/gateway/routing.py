"""Routes an inbound message to pairing, a command or the engine, in the transaction that dequeues it."""

from dataclasses import dataclass

from bot import pairing
from bot.channels.protocol import Traits
from bot.commands.dispatch import Invocation, execute
from bot.gateway import access
from bot.gateway.access import InboundMeaning
from bot.gateway.attachments import Fetched
from config.settings import Settings
from config.text import cut
from config.words import Text, Words, join
from pipeline.engine.engine import Engine, awaiting_key
from pipeline.rules.triage import means_stop
from storage import dockets, inbox, outbox, people, preferences, sent
from storage.records.chat import ChannelName, Chat, Person, Say, UserMessage
from storage.records.messages import Inbound
from storage.store import Reader, Tx, key

STRANGER_PAUSE_S = 600
REPLIED_CHARS = 4_000


def emperors_chat(reader: Reader, channel: ChannelName) -> Chat | None:
    """Where an emperor last spoke on the channel."""
    raw = reader.read(_emperors_chat_key(channel))
    return None if raw is None else Chat.model_validate_json(raw)


def _emperors_chat_key(channel: ChannelName) -> str:
    return key("emperors-chat", channel)


def read_ahead(tx: Tx, inbound: Inbound) -> None:
    """Read at once what routing any message needs. Each key read alone costs two round trips."""
    sender = Person(channel=inbound.chat.channel, id=inbound.sender)
    tx.read_ahead(
        inbox.record_key(inbound),
        sent.origin_key(inbound.chat),
        awaiting_key(inbound.chat, sender),
        preferences.RECORD_KEY,
        people.MEMBERS.key(sender.key),
        people.private_chat_key(sender),
        access.MINUTES.key(sender.key),
        _emperors_chat_key(sender.channel),
        dockets.record_key(dockets.COURT),
        dockets.record_key(dockets.desk_key(inbound.chat)),
    )


@dataclass(frozen=True)
class Router:
    tx: Tx
    settings: Settings
    traits: Traits
    words: Words
    inbound: Inbound
    meaning: InboundMeaning

    def route(self, fetched: Fetched) -> None:
        person, invocation = self.meaning.person, self.meaning.invocation
        if not self.meaning.for_us:
            return
        if self.inbound.kind == "press" and self.traits.buttons_need_setup:
            sent.note_press(self.tx, self.inbound.chat.channel)
        if person and not self._within_limits(person):
            return
        if invocation and invocation.name == "pair" and self.inbound.kind == "message":
            self._pair(invocation.argument)
        elif person is None:
            self._refuse_stranger()
        elif self.inbound.kind == "edit":
            self._reply(self.words("gateway.edited"))
        else:
            self._serve(person, fetched)

    def _within_limits(self, person: Person) -> bool:
        limit = access.allowance(person, self.settings.limits)
        count = access.count_message(self.tx, person, self.inbound.at)
        if count == limit + 1:
            self._reply(self.words("gateway.too_fast", limit=limit))
        if count > limit:
            return False
        refusal = access.oversize(self.inbound, self.settings.limits, self.words)
        self._reply(refusal)
        return not refusal

    def _pair(self, code: str) -> None:
        known, inbound = self.meaning.person, self.inbound
        applicant = known or Person(channel=inbound.chat.channel, id=inbound.sender, name=inbound.name)
        answer = pairing.pair(self.tx, self.settings, self.words, applicant, known is not None, code)
        after = access.read(self.tx, self.settings, inbound).person
        if after or not inbound.discreet:
            self._reply(answer)
        if after:
            self._note_chat(after)

    def _refuse_stranger(self) -> None:
        told = key("stranger", self.inbound.chat.channel, self.inbound.sender)
        if not self.inbound.discreet and not self.tx.read(told):
            self.tx.set(told, b"1", STRANGER_PAUSE_S)
            self._reply(self.words("gateway.stranger", id=self.inbound.sender))

    def _serve(self, person: Person, fetched: Fetched) -> None:
        inbound, replied = self.inbound, self.meaning.replied
        self._note_chat(person)
        unreadable = inbound.kind == "unsupported" or not (inbound.text.strip() or inbound.attachments)
        problems = [self.words("gateway.unsupported")] * unreadable + fetched.problems
        anything_left = bool(inbound.text.strip() or fetched.files or fetched.recording)
        if problems:
            self._reply(join([*problems, self.words("gateway.text_kept") if anything_left else []]))
        if not anything_left:
            return
        message = UserMessage(
            chat=self.meaning.chat,
            sender=person,
            text=inbound.text,
            files=fetched.files,
            about=replied.edict if replied else None,
            private=self._is_private(person),
            pressed=inbound.kind == "press",
            replied_text=cut(inbound.replied_text or replied.prose, REPLIED_CHARS) if replied else "",
            selection=cut(inbound.selection, REPLIED_CHARS),
            recording=fetched.recording,
        )
        if message.recording:
            # Speech may be misheard, so it is never a command or the answer to a decision.
            Engine(self.tx, self.settings).receive(message)
            return
        invocation, number = self.meaning.invocation, access.number_in(inbound.text)
        match [] if number is None or invocation else self._open_to_numbers(person):
            case [decision]:
                invocation = Invocation("decide", f"{decision} {number}")
            case [*_, newest]:
                self._reply(self.words("gateway.which_question", decision=newest, option=number or 0))
                return
        if invocation:
            execute(self.tx, self.settings, invocation, message)
        elif inbound.text.strip() and not means_stop(inbound.text) and (asked := self._asked_for_words()):
            Engine(self.tx, self.settings).decide(*asked, message)
        else:
            Engine(self.tx, self.settings).receive(message)

    def _asked_for_words(self) -> tuple[int, int] | None:
        """The open decision that is replied to, with its option for answering in one's own words."""
        replied = self.meaning.replied
        for decision in dockets.open_decisions(self.tx) if replied and replied.buttons else []:
            actions = [option.action for option in decision.options]
            if replied and replied.buttons == decision.buttons and "own_words" in actions:
                return decision.id, actions.index("own_words") + 1
        return None

    def _is_private(self, person: Person) -> bool:
        """Not every platform says so of a press, so each person's private chat is remembered."""
        name, chat = people.private_chat_key(person), self.inbound.chat.id.encode()
        if self.inbound.private and self.tx.read(name) != chat:
            self.tx.set(name, chat)
        return self.tx.read(name) == chat

    def _open_to_numbers(self, person: Person) -> list[int]:
        """The decisions that a bare number could answer, on a channel that has no buttons."""
        if self.traits.buttons or self.meaning.replied:
            return []
        here = (each for each in dockets.open_decisions(self.tx) if each.chat == self.meaning.chat)
        return [each.id for each in here if person.may_govern(each.owner)]

    def _note_chat(self, person: Person) -> None:
        chat = self.meaning.chat
        if person.role == "emperor" and emperors_chat(self.tx, chat.channel) != chat:
            self.tx.set(_emperors_chat_key(chat.channel), chat.model_dump_json().encode())

    def _reply(self, text: Text) -> None:
        if text:
            outbox.post(self.tx, self.meaning.chat, Say(text=text))
