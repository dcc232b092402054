"""Whether an inbound message is meant for the bot, who sent it, and whether it is within their limits."""

import re
import unicodedata
from dataclasses import dataclass

from bot.commands.dispatch import Invocation, parse
from config.settings import Limits, Settings
from config.words import Text, Words
from pipeline.engine.engine import awaited_choice
from pipeline.mcp import returned_address
from storage import people, sent
from storage.records.chat import Chat, Person
from storage.records.messages import Inbound, RateWindow, SentMessage
from storage.store import Reader, Table, Tx

NUMBER = re.compile(r"\s*#?(\d{1,2})[.。)）]?\s*")


@dataclass(frozen=True)
class InboundMeaning:
    chat: Chat
    """Under its first id, if the platform has since changed that."""
    person: Person | None
    """None for a stranger."""
    invocation: Invocation | None
    replied: SentMessage | None
    for_us: bool


MINUTES = Table("minute", RateWindow)


def read(reader: Reader, settings: Settings, inbound: Inbound) -> InboundMeaning:
    replied = sent.recall(reader, inbound.chat, inbound.reply_to)
    # Not every platform says in which thread a button was pressed.
    chat = replied.chat if replied and inbound.kind == "press" else sent.origin(reader, inbound.chat)
    person = people.identify(reader, settings, chat.channel, inbound.sender, inbound.name, inbound.aliases)
    invocation = None if inbound.forwarded and not returned_address(inbound.text) else parse(inbound.text)
    if inbound.kind == "press":
        invocation = invocation or _numbered_button(replied, inbound.text)
        for_us = invocation is not None
    else:
        button = _numbered_button(replied, inbound.text)
        invocation = button if button and button.name == "decide" else invocation
        meant = inbound.addressed or replied or invocation
        for_us = bool(meant or (person and awaited_choice(reader, chat, person)))
    return InboundMeaning(chat, person, invocation, replied, for_us)


def number_in(text: str) -> int | None:
    found = NUMBER.fullmatch(unicodedata.normalize("NFKC", text))
    return int(found[1]) if found else None


def may_fetch(reader: Reader, settings: Settings, inbound: Inbound, words: Words) -> bool:
    meaning = read(reader, settings, inbound)
    if meaning.person is None or not meaning.for_us or oversize(inbound, settings.limits, words):
        return False
    return _minute(reader, meaning.person, inbound.at).count < allowance(meaning.person, settings.limits)


def oversize(inbound: Inbound, limits: Limits, words: Words) -> Text:
    """The refusal, or nothing."""
    if len(inbound.text) > limits.message_chars:
        return words("gateway.too_long", size=len(inbound.text), limit=limits.message_chars)
    if len(inbound.attachments) > limits.attachments:
        return words("gateway.too_many_files", count=len(inbound.attachments), limit=limits.attachments)
    return []


def allowance(person: Person, limits: Limits) -> int:
    return limits.messages_per_minute if person.role == "emperor" else limits.guest_messages_per_minute


def count_message(tx: Tx, person: Person, at: float) -> int:
    """Returns its place among the person's messages of this minute, from 1."""
    minute = _minute(tx, person, at)
    minute.count += 1
    tx.put(MINUTES, person.key, minute)
    return minute.count


def _numbered_button(replied: SentMessage | None, text: str) -> Invocation | None:
    number = number_in(text)
    if replied is None or number is None or not 0 < number <= len(replied.buttons):
        return None
    return parse(replied.buttons[number - 1].command)


def _minute(reader: Reader, person: Person, at: float) -> RateWindow:
    minute = reader.get(MINUTES, person.key)
    return minute if minute and abs(at - minute.start) < 60 else RateWindow(start=at)
