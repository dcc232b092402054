"""The steps that call no model: preparing trees, running checks, merging, delivering and publishing."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.rules.events import Ending
    from pipeline.run import Run


def perform(run: "Run") -> "Ending":
    """Do the run's `Chore`."""
    # Agents import `attachments` from this package, and need nothing else in it.
    from pipeline.chores.dispatch import dispatch

    return dispatch(run)
