class WorkspaceError(Exception):
    """What was asked cannot be done. The message says why, in words that a model can act on."""
