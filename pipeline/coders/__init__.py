"""A coding agent, such as Claude Code, as a ministry. It is driven over the Agent Client Protocol (ACP)."""


class CoderError(Exception):
    """The agent cannot do the work. The message gives the owner the cause and the cure."""
