"""When a cron line next matches."""

from datetime import datetime, tzinfo
from functools import lru_cache

from cronsim import CronSim


@lru_cache(maxsize=256)
def next_run(cron: str, after: float, zone: tzinfo) -> float | None:
    """The first match later than `after`, or None if there never is one. Raises `CronSimError`."""
    # In the hour that repeats when clocks go back, cronsim may first offer a time that has passed.
    matches = (match.timestamp() for match in CronSim(cron, datetime.fromtimestamp(after, zone)))
    return next((at for at in matches if at > after), None)
