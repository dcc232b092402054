"""Which chat commands taizi may offer, and the exact command that an offer stands for (rule B14)."""

import re
from dataclasses import dataclass

from config.settings import Settings, zone
from config.words import Words
from pipeline.rules.time_parser import BadTime, parse_time
from storage.records.forms import OfferedCommand, OfferForm
from storage.records.owner import Timing

MOST_COMMANDS = 5
COMMAND_CHARS = 1_000
NEVER_OFFERED = ("invite", "pair", "promote", "wait", "transcribe", "accept")
"""They let a person in, or would carry out something that the offer does not show."""
PROJECT_VERBS = ("", "list", "add", "use", "clear", "remove", "offline")
"""All but `set`, which names a command that is then run."""

_COMMAND = re.compile(r"/([a-z]+)(?: (.*))?")
_TIMED = re.compile(r"(/remind|/watch|/schedule)(?:(?<!/remind) add)?(?: |\Z)(.*)")
_MANAGING = re.compile(r"|list|(?:remove|snooze)(?: .*)?")
# These could make a command look like another.
_HIDDEN = re.compile(r"[\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069]")


class NotOffered(Exception):
    """The message tells the model why."""


@dataclass(frozen=True)
class Offered:
    command: str
    timing: Timing | None = None
    reminder: str = ""
    """The text, if the command sets a reminder."""


def faults(form: OfferForm, settings: Settings, words: Words, now: float) -> list[str]:
    if not 0 < len(form.commands) <= MOST_COMMANDS:
        return [f"Offer from 1 to {MOST_COMMANDS} commands."]
    found = []
    for each in form.commands:
        try:
            resolve(each, settings, words, now)
        except NotOffered as fault:
            found.append(str(fault))
        except BadTime as fault:
            found.append(f"`when`: {fault} If the emperor's own time is past or unclear, say so or ask.")
    return found


def resolve(offered: OfferedCommand, settings: Settings, words: Words, now: float) -> Offered:
    """Raises `NotOffered` or `BadTime`."""
    command, when = " ".join(offered.text.split()), " ".join(offered.when.split()).strip("\"'")
    _check(command, words)
    timed = _TIMED.fullmatch(command)
    if timed and (when or not _MANAGING.fullmatch(timed[2])):
        name = "/schedule add" if timed[1] == "/schedule" else timed[1]
        rest = f'"{when}" {timed[2]}' if when else timed[2]
        timing, text = parse_time(rest, now, zone(settings), words, recurring=name != "/remind")
        if not text:
            raise NotOffered(f"Put what it is to say or do after {name}.")
        return Offered(f"{name} {rest}", timing, text if name == "/remind" else "")
    if when and command.startswith("/templates "):
        timing, _ = parse_time(f'"{when}"', now, zone(settings), words, recurring=True)
        return Offered(f'{command} when="{when}"', timing)
    if when:
        raise NotOffered(f"{command} takes no `when`: it would be carried out at once.")
    return Offered(command)


def _check(command: str, words: Words) -> None:
    found = _COMMAND.fullmatch(command)
    if found is None or f"command.{found[1]}.usage" not in words.templates:
        raise NotOffered(f"{command[:40]!r} is not a chat command.")
    verb = (found[2] or "").partition(" ")[0]
    if found[1] in NEVER_OFFERED or (found[1] == "project" and verb not in PROJECT_VERBS):
        raise NotOffered(
            "That cannot be offered: the emperor must type it. Say so in plain text. Its usage: "
            + words.line(f"command.{found[1]}.usage")
        )
    if found[1] == "delete" and not re.fullmatch(r"#?\d*", found[2] or ""):
        raise NotOffered(
            "Offer /delete with the number alone. It shows the edict's title, and asks to confirm."
        )
    if len(command) > COMMAND_CHARS or _HIDDEN.search(command):
        raise NotOffered(f"A command has at most {COMMAND_CHARS} characters, and no control characters.")
