"""Connects any channel to the store: access checks, routing in and delivery out. Start at `serve`."""
