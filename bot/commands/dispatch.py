"""Recognises a slash command in a message, checks the sender's right to it, and runs its handler."""

import re
from dataclasses import dataclass

from bot.commands.arguments import Arguments, fold, nearest
from bot.commands.call import Call, Refusal
from bot.commands.help import unknown
from bot.commands.registry import command, commands
from config.settings import Settings
from pipeline.engine.offers import OFFERS
from pipeline.mcp import returned_address
from storage.records.chat import UserMessage
from storage.store import Tx

# Copied text brings zero-width marks along, which `\s` does not cover.
_SLASHED = re.compile(r"[\s\u200b-\u200f\ufeff]*[/／]([^\S\n]*)([A-Za-zＡ-Ｚａ-ｚ_]{1,32}+)(.*)", re.DOTALL)
_PATH = re.compile(r"\d*(?:[/\\=]|[.?-]?[A-Za-z_]|[.-]\d)")
_CLOSING_MARK = re.compile(r"\A(?:[.!?。！？]+(?=\s|\Z)|[:：,，])")
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True)
class Invocation:
    name: str
    """In lower case, without the slash. It may name no command: `execute` then suggests one."""
    argument: str = ""
    """Everything after the name, as typed."""


def parse(text: str) -> Invocation | None:
    """None for an ordinary message, such as "/etc/hosts is wrong" or "/tmp is full"."""
    if address := returned_address(text):
        return Invocation("mcp", address)
    found = _SLASHED.match(text)
    if found is None or _PATH.match(found[3]):
        return None
    name, argument = fold(found[2]), _CLOSING_MARK.sub("", found[3]).lstrip(" ")
    if name not in commands():
        sentence = found[1] or _LETTER.search(argument)
        if sentence and nearest(name, commands(), cutoff=0.75) is None:
            return None
    return Invocation(name, argument)


def execute(tx: Tx, settings: Settings, invocation: Invocation, message: UserMessage) -> None:
    """Carry out the command and post its replies. The sender is an emperor or a guest."""
    call = Call(tx, settings, invocation.name, Arguments(invocation.argument), message)
    found = commands().get(invocation.name)
    try:
        if found is None:
            raise unknown(call, invocation.name, call.arguments.rest)
        if not found.allows(message.sender.role):
            call.log("command_refused")
            raise Refusal(call.words("commands.emperors_only", name=found.name))
        found.run(call)
    except Refusal as refusal:
        call.say(*refusal.lines, buttons=refusal.buttons)


@command(guests=True, listed=False)
def accept(call: Call) -> None:
    """Carry out an offer's commands, each as if the sender had typed it."""
    id, number, message = call.arguments.number() or 0, call.arguments.number() or 1, call.message
    offer = call.tx.get(OFFERS, id)
    if offer is None or offer.chat != message.chat or number > len(offer.choices):
        raise Refusal(call.words("desk.accept_gone"))
    if not message.sender.may_govern(offer.person):
        raise Refusal(call.words("refusal.not_yours"))
    call.tx.unset(OFFERS.key(id))
    for text in offer.choices[number - 1]:
        # A tap counts as a reply to the button's message, which is about no edict.
        typed = message.model_copy(update={"text": text, "about": None, "pressed": False})
        if invocation := parse(text):
            execute(call.tx, call.configured, invocation, typed)
