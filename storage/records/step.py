from config.roles import Actor
from storage.records.base import Stored


class Step(Stored):
    """A duty, as the queues see it."""

    id: str
    docket: str
    actor: Actor
    limit_s: float
    """An attempt that outlives this has hung."""
    epoch: int = 0
    not_before: float = 0
    rank: int = 0
    """Lower goes first; a negative rank is urgent."""
    needs_slot: bool = False
    """A ministry's work, which counts against the limits on clerks."""
    project: str | None = None
    at_home: bool = False
    """Only the gateway's host may run it."""
