"""The tables of schedules (reminders, watches and recurring edicts) and of the daily digest's last run."""

from storage.records.owner import MorningCourt, Schedule
from storage.store import Reader, Table, Tx

SCHEDULES = Table("schedule", Schedule)
SENT_REMINDERS = Table("reminded", Schedule)
SNOOZABLE_S = 7 * 86_400
MORNING_COURTS = Table("sitting", MorningCourt)
MORNING = "morning"


def listed(reader: Reader) -> list[Schedule]:
    return sorted(reader.all(SCHEDULES), key=lambda schedule: schedule.id)


def retire(tx: Tx, schedule: Schedule) -> None:
    """It has no run left. A reminder is kept aside for a while, so that it can be snoozed."""
    tx.delete(SCHEDULES, schedule.id)
    if schedule.kind == "reminder":
        tx.set(SENT_REMINDERS.key(schedule.id), schedule.model_dump_json().encode(), SNOOZABLE_S)
