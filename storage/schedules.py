"""Recurring edicts, and when the morning court last sat."""

from storage.records.base import Stored
from storage.records.chat import Remark
from storage.store import Reader, Table


class Schedule(Stored):
    id: int
    cron: str
    remark: Remark
    """The order, with who gave it and where its results go."""
    after: float
    """When it was added or last ran. Its next run is the first match after this."""


class Sitting(Stored):
    after: float


SCHEDULES = Table("schedule", Schedule)
SITTINGS = Table("sitting", Sitting)
MORNING = "morning"


def listed(reader: Reader) -> list[Schedule]:
    return sorted(reader.all(SCHEDULES), key=lambda schedule: schedule.id)
