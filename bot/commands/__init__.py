"""Slash commands. They answer from the store, inside the gateway's transaction, and call no model."""
