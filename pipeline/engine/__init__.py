"""Loads a docket, applies a rule to it, and commits all that follows in one transaction."""
