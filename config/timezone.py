"""The owner's time zone, in which days and months begin."""

from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from tzlocal import get_localzone

from config.settings import Settings


def zone(settings: Settings) -> tzinfo:
    """The `timezone` setting, or else the host's zone."""
    return ZoneInfo(settings.timezone) if settings.timezone else get_localzone()


def local_time(settings: Settings, at: float) -> datetime:
    return datetime.fromtimestamp(at, zone(settings))
