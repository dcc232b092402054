"""Reading "daily 9:00", "每周一下午3点" or a cron line, as a cron line."""

import re
import unicodedata

from cronsim import CronSimError

from bot.commands.arguments import fold
from bot.commands.call import Call, Refusal
from bot.commands.overview import clip
from bot.schedules.timing import next_run
from config.timezone import zone

_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_CHINESE_DAYS = "日一二三四五六"
_MACROS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(rf"\s*({source})(?![a-z])[,，]?", re.IGNORECASE)


_HOURLY = _pattern(r"hourly|every\s+hour|每小时")
_DAILY = _pattern(r"daily|every\s*day|每天|每日")
_WEEKDAYS = _pattern(r"(?:every\s+)?weekdays?|(?:每个?)?工作日")
_ENGLISH_DAY = "|".join(f"{day}s?|{day[:3]}" for day in _DAYS)
_WEEKLY = _pattern(
    rf"(?:weekly\s+(?:on\s+)?|every\s+)?(?:{_ENGLISH_DAY})|每?(?:周|星期)\s*[{_CHINESE_DAYS}天]"
)
_MONTHLY = _pattern(r"(?:monthly\s+|每个?月\s*)(?:\d{1,2}(?![\d:：])(?:[号日]|st|nd|rd|th)?|last|最后一天)")
_TIME = re.compile(
    r"""\s*((?:at\s+)?(?P<part>早上|上午|中午|下午|晚上|凌晨)?\s*(?P<hour>\d{1,2})
        (?:[:：.](?P<minute>\d\d)|[点时](?:(?P<half>半)|(?P<minutes>\d{1,2})分?|整|钟)?)?
        (?:\s*(?P<meridiem>[ap]m))?)(?:[,，]|(?![!-~]))""",
    re.IGNORECASE | re.VERBOSE,
)
_CRON = re.compile(r"""\s*["“'`]?([\d*＊][^\s"”'`]*(?:[^\S\n]+[^\s"”'`]+){4})["”'`]?""")
_CRON_FIELDS = ("minute", "hour", "day-of-month", "month", "day-of-week")


def take_recurrence(call: Call) -> str:
    """Take the words that say when, and return a cron line that is known to be valid."""
    arguments = call.arguments
    if macro := arguments.keyword(*_MACROS):
        return _MACROS[macro]
    if arguments.take(_HOURLY):
        return _MACROS["@hourly"]
    if days := _take_days(call):
        return _checked(call, f"{_take_time(call)} {days}")
    if line := arguments.take(_CRON):
        if arguments.peek() in ("*", "?"):
            raise Refusal(call.words("schedule.five_fields"))
        return _checked(call, " ".join(unicodedata.normalize("NFKC", line).split()))
    raise Refusal(call.words("schedule.bad_when", typed=clip(arguments.rest, 30)), call.usage)


def _take_days(call: Call) -> str | None:
    """The last three fields of a cron line."""
    if call.arguments.take(_DAILY):
        return "* * *"
    if call.arguments.take(_WEEKDAYS):
        return "* * mon-fri"
    if weekly := call.arguments.take(_WEEKLY):
        day = _CHINESE_DAYS.find(weekly[-1].replace("天", "日"))
        return f"* * {(_DAYS[day] if day >= 0 else fold(weekly).split()[-1])[:3]}"
    if monthly := call.arguments.take(_MONTHLY):
        number = re.search(r"\d+", monthly)
        return f"{int(number[0]) if number else 'L'} * *"
    return None


def _take_time(call: Call) -> str:
    """The first two fields of a cron line."""
    typed = call.arguments.peek()
    if found := _TIME.match(call.arguments.take(_TIME) or ""):
        hour = int(found["hour"])
        minute = 30 if found["half"] else int(found["minute"] or found["minutes"] or 0)
        part = (found["meridiem"] or found["part"] or "").lower()
        if hour == 12 and part in ("am", "凌晨", "晚上"):
            hour = 0
        elif (hour < 12 and part in ("pm", "下午", "晚上")) or (hour < 3 and part == "中午"):
            hour += 12
        if hour < 24 and minute < 60:
            return f"{minute} {hour}"
    raise Refusal(call.words("schedule.bad_time", typed=clip(typed, 30)), call.usage)


def _checked(call: Call, cron: str) -> str:
    try:
        if next_run(cron, call.now, zone(call.settings)) is None:
            raise Refusal(call.words("schedule.never", cron=cron))
    except CronSimError as error:
        # cronsim's only account of a fault is "Bad FIELD".
        field = str(error).split()[-1]
        raise Refusal(
            call.words(
                "schedule.bad_field",
                field=call.words(f"schedule.field.{field}"),
                value=clip(cron.split()[_CRON_FIELDS.index(field)]),
            ),
            call.words("schedule.five_fields"),
        ) from error
    return cron
