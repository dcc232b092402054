"""Recurring edicts, and when the morning court last sat."""

from storage.records.owner import MorningCourt, Schedule
from storage.store import Reader, Table

SCHEDULES = Table("schedule", Schedule)
SITTINGS = Table("sitting", MorningCourt)
MORNING = "morning"


def listed(reader: Reader) -> list[Schedule]:
    return sorted(reader.all(SCHEDULES), key=lambda schedule: schedule.id)
