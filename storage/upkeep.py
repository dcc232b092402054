"""Archives what is at rest and removes unnamed files, in slices short enough for the supervisor's loop."""

import time
from collections.abc import Iterator
from itertools import chain

from storage import archive, garbage
from storage.store import Store

EVERY_S = 30
SETTLE_S = 30
"""A closed edict stays in Redis this long, while its report and files go out."""
SLICE_S = 0.05


class StoreUpkeep:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._work: Iterator[None] | None = None
        self._due = 0.0

    def advance(self) -> None:
        """Go on with the pass that is under way, or begin one if it is due. A fault ends the pass."""
        now = time.monotonic()
        work, self._work = self._work, None
        if work is None:
            if now < self._due:
                return
            self._due = now + EVERY_S
            # Garbage first: on a full disk, nothing can be archived until there is room.
            work = chain(
                garbage.collect(self._store), archive.move_resting(self._store, time.time() - SETTLE_S)
            )
        for _ in work:
            if time.monotonic() > now + SLICE_S:
                self._work = work
                return
