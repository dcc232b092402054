"""Parses the time in /schedule ("daily 9:00", "每周一下午3点" or a cron line) into a cron line."""

import re
import unicodedata

from cronsim import CronSimError

from bot.commands.arguments import fold
from bot.commands.call import Call, Refusal
from config.settings import zone
from config.text import one_line
from storage.schedules import next_run

_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_CHINESE_DAYS = "日一二三四五六"
_NUMERALS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
_NUMERAL = "(?:[二三四五]?十[一二三四五六七八九]?|零?[零一二两三四五六七八九])"
_EVERY_DAY = "* * *"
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
_MONTHLY = _pattern(
    r"(?:monthly\s+|每个?月\s*)"
    rf"(?:\d{{1,2}}(?![\d:：])(?:\s*[号日]|st|nd|rd|th)?|{_NUMERAL}[号日]|last|最后一天)"
)
# Minutes that stand apart from the hour need their 分, or "9点 3 posts" would lose its 3.
_TIME = re.compile(
    rf"""\s*((?:at\s+)?(?P<part>早上|上午|中午|下午|晚上|凌晨)?\s*(?P<hour>\d\d?|{_NUMERAL}(?=[点时]))
        (?P<minute>[:：.]\d\d|(?:\s*点|时)(?:
            半|[一三]刻|整|钟|(?:\s*\d\d?\s*|{_NUMERAL})分(?![钟析])|\d\d?|{_NUMERAL}(?=[\s,，]))?)?
        (?:\s*(?P<meridiem>[ap])\.?m\.?)?)(?:[,，]|(?![!-~]))""",
    re.IGNORECASE | re.VERBOSE,
)
_AFTER_NOON = {"p": range(12), "下午": range(12), "中午": range(3), "晚上": range(5, 12)}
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
        return _checked(call, f"{_take_time(call, daily=days == _EVERY_DAY)} {days}")
    if line := arguments.take(_CRON):
        if arguments.peek() in ("*", "?"):
            raise Refusal(call.words("schedule.five_fields"))
        return _checked(call, " ".join(unicodedata.normalize("NFKC", line).split()))
    raise Refusal(call.words("schedule.bad_when", typed=one_line(arguments.rest, 30)), call.usage)


def _take_days(call: Call) -> str | None:
    """The last three fields of a cron line."""
    if call.arguments.take(_DAILY):
        return _EVERY_DAY
    if call.arguments.take(_WEEKDAYS):
        return "* * mon-fri"
    if weekly := call.arguments.take(_WEEKLY):
        day = _CHINESE_DAYS.find(weekly[-1].replace("天", "日"))
        return f"* * {(_DAYS[day] if day >= 0 else fold(weekly).split()[-1])[:3]}"
    if monthly := call.arguments.take(_MONTHLY):
        last = monthly.lower().endswith(("last", "最后一天"))
        return f"{'L' if last else _number_in(monthly)} * *"
    return None


def _take_time(call: Call, *, daily: bool) -> str:
    """The first two fields of a cron line."""
    typed = call.arguments.peek()
    if found := _TIME.match(call.arguments.take(_TIME) or ""):
        hour, past = _number_in(found["hour"]), found["minute"] or ""
        minute = 30 if "半" in past else _number_in(past) * (15 if "刻" in past else 1)
        part = (found["meridiem"] or found["part"] or "").lower()
        if hour == 12 and part in ("a", "凌晨", "晚上"):
            hour = 0
        elif hour in _AFTER_NOON.get(part, ()):
            hour += 12
        # 周五晚上12点 falls on Saturday, so taking it as it stands would run a day early.
        next_day = part == "晚上" and hour not in range(17, 24)
        if hour < 24 and minute < 60 and (daily or not next_day):
            return f"{minute} {hour}"
    raise Refusal(call.words("schedule.bad_time", typed=one_line(typed, 30)), call.usage)


def _number_in(text: str) -> int:
    """The first number, in digits or as 二十五; 0 if there is none."""
    found = re.search(rf"\d+|{_NUMERAL}", text)
    if found is None or found[0].isdecimal():
        return int(found[0]) if found else 0
    tens, ten, units = found[0].rpartition("十")
    return (10 * _NUMERALS.get(tens, 1) if ten else 0) + _NUMERALS.get(units[-1:], 0)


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
                value=one_line(cron.split()[_CRON_FIELDS.index(field)]),
            ),
            call.words("schedule.five_fields"),
        ) from error
    return cron
