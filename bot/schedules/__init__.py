"""Recurring edicts and the morning court."""

from bot.schedules.running import tick

__all__ = ["tick"]
