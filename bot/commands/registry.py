"""The `@command` decorator, and the table of chat commands from which /help and the menus derive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from bot.commands.call import Call
from config.words import Words
from storage.people import Role

Handler = Callable[[Call], None]

GROUPS = (
    "status",
    "orders",
    "templates",
    "schedules",
    "morning",
    "archive",
    "space",
    "agents",
    "money",
    "projects",
    "mcp",
    "people",
    "language",
    "help",
    "dispatch",
)
"""The modules of this package that declare commands, in the order of /help."""


@dataclass(frozen=True)
class Command:
    """Its words are `command.NAME.about` and `command.NAME.usage`."""

    name: str
    group: str
    run: Handler
    guests: bool
    listed: bool

    def allows(self, role: Role) -> bool:
        return self.guests or role == "emperor"


_declared: list[Command] = []


def command(*, guests: bool = False, listed: bool = True) -> Callable[[Handler], Handler]:
    """Declare the command that has the function's name."""

    def declare(run: Handler) -> Handler:
        _declared.append(Command(run.__name__, run.__module__.rpartition(".")[2], run, guests, listed))
        return run

    return declare


@cache
def commands() -> dict[str, Command]:
    for group in GROUPS:
        import_module(f"bot.commands.{group}")
    return {each.name: each for each in sorted(_declared, key=lambda each: GROUPS.index(each.group))}


def listed_for(role: Role) -> list[Command]:
    return [each for each in commands().values() if each.listed and each.allows(role)]


def menu(words: Words, role: Role) -> list[tuple[str, str]]:
    """Each command's name, without the slash, and its description."""
    return [(each.name, words.line(f"command.{each.name}.about")) for each in listed_for(role)]
