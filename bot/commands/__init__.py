"""Slash commands. They answer from the store, inside the gateway's transaction, and call no model."""

from bot.commands.dispatch import Invocation, execute, parse
from bot.commands.registry import MenuItem, menu

__all__ = ["Invocation", "MenuItem", "execute", "menu", "parse"]
