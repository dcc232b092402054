"""Calls to models: the client, prices and budgets, and the conversation loop."""
