"""Private clones of an edict's files, with their file tools, history and packages. Start at `workspace`."""


class WorkspaceError(Exception):
    """What was asked cannot be done. The message says why, in words that a model can act on."""
