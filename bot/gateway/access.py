"""Whether an arrival is meant for the bot, who sent it, and whether it is within their limits."""

import re
import unicodedata
from dataclasses import dataclass

from bot.commands import Invocation, parse
from config.settings import Limits, Settings
from config.words import Text, Words
from pipeline.engine import awaits
from storage import people, sent
from storage.inbox import Arrival
from storage.records.base import Stored
from storage.records.chat import Chat, Person
from storage.sent import Sent
from storage.store import Reader, Table, Tx

NUMBER = re.compile(r"\s*#?(\d{1,2})[.。)）]?\s*")


@dataclass(frozen=True)
class Reading:
    chat: Chat
    """As the court knows it."""
    person: Person | None
    """None for a stranger."""
    invocation: Invocation | None
    replied: Sent | None
    for_us: bool


class Minute(Stored):
    """One person's messages since `start`."""

    start: float
    count: int = 0


MINUTES = Table("minute", Minute)


def read(reader: Reader, settings: Settings, arrival: Arrival) -> Reading:
    replied = sent.recall(reader, arrival.chat, arrival.reply_to)
    # Not every platform says in which thread a button was pressed.
    chat = replied.chat if replied and arrival.kind == "press" else sent.origin(reader, arrival.chat)
    person = people.identify(reader, settings, chat.channel, arrival.sender, arrival.name, arrival.aliases)
    invocation = None if arrival.forwarded else parse(arrival.text)
    if arrival.kind == "press":
        invocation = invocation or _numbered_button(replied, arrival.text)
        for_us = invocation is not None
    else:
        button = _numbered_button(replied, arrival.text)
        invocation = button if button and button.name == "decide" else invocation
        for_us = arrival.addressed or bool(replied or invocation) or _is_awaited(reader, chat, person)
    return Reading(chat, person, invocation, replied, for_us)


def number_in(text: str) -> int | None:
    found = NUMBER.fullmatch(unicodedata.normalize("NFKC", text))
    return int(found[1]) if found else None


def may_fetch(reader: Reader, settings: Settings, arrival: Arrival, words: Words) -> bool:
    reading = read(reader, settings, arrival)
    if reading.person is None or not reading.for_us or oversize(arrival, settings.limits, words):
        return False
    return _minute(reader, reading.person, arrival.at).count < allowance(reading.person, settings.limits)


def oversize(arrival: Arrival, limits: Limits, words: Words) -> Text:
    """The refusal, or nothing."""
    if len(arrival.text) > limits.message_chars:
        return words("gateway.too_long", size=len(arrival.text), limit=limits.message_chars)
    if len(arrival.attachments) > limits.attachments:
        return words("gateway.too_many_files", count=len(arrival.attachments), limit=limits.attachments)
    return []


def allowance(person: Person, limits: Limits) -> int:
    return limits.messages_per_minute if person.role == "emperor" else limits.guest_messages_per_minute


def count_message(tx: Tx, person: Person, at: float) -> int:
    """Returns its place among the person's messages of this minute, from 1."""
    minute = _minute(tx, person, at)
    minute.count += 1
    tx.put(MINUTES, person.key, minute)
    return minute.count


def _numbered_button(replied: Sent | None, text: str) -> Invocation | None:
    number = number_in(text)
    if replied is None or number is None or not 0 < number <= len(replied.buttons):
        return None
    return parse(replied.buttons[number - 1].command)


def _is_awaited(reader: Reader, chat: Chat, person: Person | None) -> bool:
    return person is not None and bool(awaits(reader, chat, person))


def _minute(reader: Reader, person: Person, at: float) -> Minute:
    minute = reader.get(MINUTES, person.key)
    return minute if minute and abs(at - minute.start) < 60 else Minute(start=at)
