"""Persistence in Redis: `store` has the transactions, `records` the stored types, the rest a topic each."""
