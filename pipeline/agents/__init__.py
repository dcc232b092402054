"""The ten agents: what each is told, which tools it holds, and what it answers."""

from pipeline.agents.duties import perform, warm

__all__ = ["perform", "warm"]
