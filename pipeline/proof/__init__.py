"""Finds out by experiment whether a check is evidence for the work. Start at `evidence`."""
