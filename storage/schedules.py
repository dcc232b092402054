"""The tables of recurring edicts and of the daily digest's last run, and when a cron line next matches."""

from datetime import datetime, tzinfo
from functools import lru_cache

from cronsim import CronSim

from storage.records.owner import MorningCourt, Schedule
from storage.store import Reader, Table

SCHEDULES = Table("schedule", Schedule)
MORNING_COURTS = Table("sitting", MorningCourt)
MORNING = "morning"


def listed(reader: Reader) -> list[Schedule]:
    return sorted(reader.all(SCHEDULES), key=lambda schedule: schedule.id)


@lru_cache(maxsize=256)
def next_run(cron: str, after: float, zone: tzinfo) -> float | None:
    """The first match later than `after`, or None if there never is one. Raises `CronSimError`."""
    # In the hour that repeats when clocks go back, cronsim may first offer a time that has passed.
    matches = (match.timestamp() for match in CronSim(cron, datetime.fromtimestamp(after, zone)))
    return next((at for at in matches if at > after), None)
