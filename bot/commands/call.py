"""The context that a chat command's handler receives: sender, arguments, transaction and ways to reply."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from bot.commands.arguments import Arguments
from config.settings import Settings, local_time
from config.text import shorten
from config.words import Text, Words, join, words_for
from pipeline.engine.engine import Engine
from pipeline.engine.rule_runner import held_for
from storage import audit, outbox, preferences
from storage.records.chat import Button, Say, UserMessage
from storage.records.docket import HoldReason
from storage.records.owner import Preferences
from storage.records.report import AuditEntry
from storage.store import Tx

BUTTON_BYTES = 64
LOGGED_CHARS = 200


class Refusal(Exception):
    """Ends a command with this reply. Raise it before changing anything: the transaction still commits."""

    def __init__(self, *lines: Text, buttons: Iterable[Button] = ()) -> None:
        self.lines = lines
        self.buttons = buttons


@dataclass
class Call:
    tx: Tx
    configured: Settings
    """As in config.toml, without the chat's preferences."""
    name: str
    arguments: Arguments
    message: UserMessage
    now: float = field(default_factory=time.time)

    @cached_property
    def settings(self) -> Settings:
        return preferences.in_force(self.tx, self.configured)

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.tx, self.configured)

    @cached_property
    def preferences(self) -> Preferences:
        return preferences.load(self.tx)

    @property
    def today(self) -> date:
        return local_time(self.settings, self.now).date()

    @property
    def words(self) -> Words:
        return words_for(self.settings.language)

    @property
    def by_emperor(self) -> bool:
        return self.message.sender.role == "emperor"

    @property
    def usage(self) -> Text:
        return self.words(f"command.{self.name}.usage")

    def save_preferences(self) -> None:
        """Save the changes made to `preferences`. They hold for the rest of this command too."""
        preferences.save(self.tx, self.preferences)
        self.log()
        self.settings = preferences.in_force(self.tx, self.configured)

    def log(self, action: str = "command") -> None:
        """Put this command in the audit log (rule A8). The engine does so itself for what it changes."""
        sender = self.message.sender
        reason = f"{sender.key}: /{self.name} {shorten(self.arguments.typed.strip(), LOGGED_CHARS)}".rstrip()
        audit.append(
            self.tx, AuditEntry(ts=self.now, task=None, agent=sender.role, action=action, reason=reason)
        )

    def wake(self, reason: HoldReason) -> None:
        """Let everything that is held for this reason try again."""
        for docket in held_for(self.tx, reason):
            self.engine.wake(docket, reason)

    def button(self, key: str, command: str, /, **values: float) -> Button:
        return Button(label=self.words.line(key, **values), command=command)

    def say(self, *lines: Text, buttons: Iterable[Button] = (), edict: int | None = None) -> None:
        """Reply. A button too long for Telegram is left out, so the text must say what to type."""
        fitting = [button for button in buttons if len(button.command.encode()) <= BUTTON_BYTES]
        outbox.post(self.tx, self.message.chat, Say(text=join(lines), buttons=fitting), edict)
