"""Gives an arrival its effect, inside the transaction that takes it off the inbox."""

from dataclasses import dataclass

from pipeline.engine import Engine

from bot.channels.protocol import Traits
from bot.commands import Invocation, execute, parse
from bot.gateway import access, pairing
from bot.gateway.access import Reading
from bot.gateway.attachments import Fetched
from config.settings import Settings
from config.words import Text, Words, join
from storage import dockets, outbox
from storage.inbox import Arrival
from storage.records.chat import ChannelName, Chat, Person, Remark, Say
from storage.store import Reader, Tx, key

STRANGER_PAUSE_S = 600


def emperors_chat(reader: Reader, channel: ChannelName) -> Chat | None:
    """Where an emperor last spoke on the channel."""
    raw = reader.read(key("emperors-chat", channel))
    return None if raw is None else Chat.model_validate_json(raw)


@dataclass(frozen=True)
class Route:
    tx: Tx
    settings: Settings
    traits: Traits
    words: Words
    arrival: Arrival
    reading: Reading

    def follow(self, fetched: Fetched) -> None:
        person, invocation = self.reading.person, self.reading.invocation
        if not self.reading.for_us:
            return
        if person and not self._within_limits(person):
            return
        if invocation and invocation.name == "pair" and self.arrival.kind == "message":
            self._pair(invocation.argument)
        elif person is None:
            self._turn_away()
        elif self.arrival.kind == "edit":
            self._reply(self.words("gateway.edited"))
        else:
            self._serve(person, fetched)

    def _within_limits(self, person: Person) -> bool:
        limit = access.allowance(person, self.settings.limits)
        count = access.count_message(self.tx, person, self.arrival.at)
        if count == limit + 1:
            self._reply(self.words("gateway.too_fast", limit=limit))
        if count > limit:
            return False
        refusal = access.oversize(self.arrival, self.settings.limits, self.words)
        self._reply(refusal)
        return not refusal

    def _pair(self, code: str) -> None:
        known, arrival = self.reading.person, self.arrival
        applicant = known or Person(channel=arrival.chat.channel, id=arrival.sender, name=arrival.name)
        answer = pairing.pair(self.tx, self.settings, self.words, applicant, known is not None, code)
        after = access.read(self.tx, self.settings, arrival).person
        if after or not arrival.discreet:
            self._reply(answer)
        if after:
            self._note_chat(after)

    def _turn_away(self) -> None:
        told = key("stranger", self.arrival.chat.channel, self.arrival.sender)
        if not self.arrival.discreet and not self.tx.read(told):
            self.tx.set(told, b"1", STRANGER_PAUSE_S)
            self._reply(self.words("gateway.stranger", id=self.arrival.sender))

    def _serve(self, person: Person, fetched: Fetched) -> None:
        arrival, replied = self.arrival, self.reading.replied
        self._note_chat(person)
        unreadable = arrival.kind == "unsupported" or not (arrival.text.strip() or arrival.attachments)
        problems = [self.words("gateway.unsupported")] * unreadable + fetched.problems
        anything_left = bool(arrival.text.strip() or fetched.files)
        if problems:
            self._reply(join([*problems, self.words("gateway.text_kept") if anything_left else []]))
        if not anything_left:
            return
        remark = Remark(
            chat=self.reading.chat,
            sender=person,
            text=arrival.text,
            files=fetched.files,
            about=replied.edict if replied else None,
            private=arrival.private,
        )
        if invocation := self.reading.invocation or self._numbered(person):
            execute(self.tx, self.settings, invocation, remark)
        elif arrival.kind != "press" and not self._ambiguous(person):
            Engine(self.tx, self.settings).hear(remark)

    def _numbered(self, person: Person) -> Invocation | None:
        """The button that a bare number stands for."""
        number, replied = access.number_in(self.arrival.text), self.reading.replied
        if number is None:
            return None
        if replied:
            return parse(replied.buttons[number - 1].command) if 0 < number <= len(replied.buttons) else None
        match self._open_to_numbers(person):
            case [decision]:
                return Invocation("decide", f"{decision} {number}")
            case _:
                return None

    def _ambiguous(self, person: Person) -> bool:
        """A number that could answer several questions answers none, and the person is told."""
        number = access.number_in(self.arrival.text)
        if number is None or self.reading.replied or not (decisions := self._open_to_numbers(person)):
            return False
        self._reply(self.words("gateway.which_question", decision=decisions[-1], option=number))
        return True

    def _open_to_numbers(self, person: Person) -> list[int]:
        decisions = (
            [] if self.traits.buttons or self.arrival.kind == "press" else dockets.open_decisions(self.tx)
        )
        return [
            each.id for each in decisions if each.chat == self.reading.chat and person.may_govern(each.owner)
        ]

    def _note_chat(self, person: Person) -> None:
        chat = self.reading.chat
        if person.role == "emperor" and emperors_chat(self.tx, chat.channel) != chat:
            self.tx.set(key("emperors-chat", chat.channel), chat.model_dump_json().encode())

    def _reply(self, text: Text) -> None:
        if text:
            outbox.post(self.tx, self.reading.chat, Say(text=text))
