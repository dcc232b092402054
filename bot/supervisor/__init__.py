"""Starts, watches and stops the store, the channels and the workers."""

from bot.supervisor.home_lock import is_running

__all__ = ["is_running"]
