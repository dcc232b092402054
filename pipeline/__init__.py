"""The court: its rules, its agents and the workshop where they work."""
