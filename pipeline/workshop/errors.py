class WorkshopError(Exception):
    """What was asked cannot be done. The message says why, in words that a model can act on."""


class SandboxError(Exception):
    """The sandbox in the settings does not work on this host. The message gives the owner the cure."""
