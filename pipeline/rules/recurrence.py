"""When a reminder, a watch or a scheduled edict is next due, and how that is said back."""

from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim

from config.words import Words
from storage.records.owner import Schedule, Timing

DAY_S = 86_400


@lru_cache(maxsize=512)
def next_match(cron: str, after: float, zone: tzinfo) -> float | None:
    """The first match later than `after`, or None if there never is one. Raises `CronSimError`."""
    # In the hour that repeats when clocks go back, cronsim may first offer a time that has passed.
    matches = (match.timestamp() for match in CronSim(cron, datetime.fromtimestamp(after, zone)))
    return next((at for at in matches if at > after), None)


def next_run(timing: Timing, after: float, home: tzinfo) -> float | None:
    """The first run later than `after`, if there is one. `home` is the owner's time zone."""
    zone = ZoneInfo(timing.zone) if timing.zone else home
    if timing.cron:
        return next_match(timing.cron, after, zone)
    if timing.at is None or timing.at > after:
        return timing.at
    if not timing.every_s:
        return None
    passed = max(int((after - timing.at) // timing.every_s), 1)
    runs = (later(timing.at, count * timing.every_s, zone) for count in range(passed, passed + 3))
    return next(at for at in runs if at > after)


def later(at: float, seconds: float, zone: tzinfo) -> float:
    """Whole days keep the time of day, though the clocks change in between."""
    if seconds % DAY_S:
        return at + seconds
    return (datetime.fromtimestamp(at, zone) + timedelta(seconds=seconds)).timestamp()


def due_at(schedule: Schedule, home: tzinfo) -> float | None:
    times = (next_run(schedule, schedule.after, home), schedule.snoozed_until)
    return min((at for at in times if at is not None), default=None)


def moment(words: Words, at: float, now: float, zone: tzinfo) -> str:
    """As in "Tue 01-05 09:00", with the year if that is far off."""
    local = datetime.fromtimestamp(at, zone)
    date = f"{local:%Y-%m-%d}" if abs(at - now) > 180 * DAY_S else f"{local:%m-%d}"
    day = words.line("time.weekdays").split()[local.weekday()]
    clock = f"{local:%H:%M:%S}" if 0 <= at - now < 120 and local.second else f"{local:%H:%M}"
    return words.line("time.moment", day=day, date=date, clock=clock)


def next_runs(words: Words, timing: Timing, now: float, home: tzinfo) -> str:
    """The next three runs in the owner's zone, by which a person can see that the time was understood."""
    if timing.with_court:
        return words.line("schedule.with_court")
    runs = [now]
    while len(runs) <= 3 and (at := next_run(timing, runs[-1], home)) is not None:
        runs.append(at)
    shown = ", ".join(moment(words, at, now, home) for at in runs[1:])
    return words.line("schedule.runs" if timing.recurs else "schedule.once", runs=shown, zone=str(home))
