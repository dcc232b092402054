"""Parses the WHEN of /remind, /watch and /schedule: "20m", "daily 9:00", a date or a cron line.

The forms are few on purpose. Any other wording is `Unread`, and taizi puts it into one of them.
"""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSimError

from config.text import one_line
from config.words import Words
from pipeline.rules.recurrence import DAY_S, later, moment, next_match
from storage.records.owner import Timing

SHORTEST_INTERVAL_S = 5
FURTHEST_S = 3660 * DAY_S

_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_CHINESE_DAYS = "日一二三四五六"
_NUMERALS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
_NUMERAL = "(?:[二三四五]?十[一二三四五六七八九]?|零?[零一二两三四五六七八九])"
_EVERY_DAY = "* * *"
_MACROS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_DAYS_AHEAD = {"today": 0, "今天": 0, "tomorrow": 1, "明天": 1, "后天": 2}
_UNITS_S = {"s": 1, "秒": 1, "m": 60, "分": 60, "h": 3600, "小": 3600}
_UNITS_S |= {"d": DAY_S, "天": DAY_S, "w": 7 * DAY_S, "周": 7 * DAY_S}


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(rf"\s*({source})(?![a-z])[,，]?", re.IGNORECASE)


_QUOTED = re.compile(r"""\s*["“'`]([^"”'`\n]{1,80})["”'`][,，]?""")
_MACRO = _pattern("|".join(_MACROS))
_COURT = _pattern("court|早朝")
_HOURLY = _pattern(r"hourly|every\s+hour|每小时")
_DAILY = _pattern(r"daily|every\s*day|每天|每日")
_WEEKDAYS = _pattern(r"(?:every\s+)?weekdays?|(?:每个?)?工作日")
_ENGLISH_DAY = "|".join(f"{day}s?|{day[:3]}" for day in _DAYS)
_CHINESE_DAY = rf"(?:周|星期)\s*[{_CHINESE_DAYS}天]"
_WEEKLY = _pattern(rf"(?:weekly\s+(?:on\s+)?|every\s+)?(?:{_ENGLISH_DAY})|每?{_CHINESE_DAY}")
_ONE_WEEKDAY = _pattern(rf"(?:on\s+)?(?:{_ENGLISH_DAY.replace('s?', '')})|{_CHINESE_DAY}")
_MONTHLY = _pattern(
    r"(?:monthly\s+|每个?月\s*)"
    rf"(?:\d{{1,2}}(?![\d:：])(?:\s*[号日]|st|nd|rd|th)?|{_NUMERAL}[号日]|last|最后一天)"
)
_DAY_AHEAD = _pattern("|".join(_DAYS_AHEAD))
_DATE = re.compile(r"\s*(\d{4}-\d\d?-\d\d?)(?:T|(?!\d))")
_AMOUNT = re.compile(
    rf"(\d{{1,9}}(?:\.\d{{1,3}})?|{_NUMERAL})\s*个?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?|秒钟?|分钟?|小时|天|周)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_LENGTH = rf"(?:\s*{_AMOUNT.pattern}){{1,3}}"
_DELAY = _pattern(rf"(?:in\s+)?{_LENGTH}(?:[以之]?后)?")
_INTERVAL = _pattern(rf"(?:every|每隔?){_LENGTH}")
# Minutes that stand apart from the hour need their 分, or "9点 3 posts" would lose its 3.
_CLOCK = re.compile(
    rf"""\s*((?:at\s+)?(?P<part>早上|上午|中午|下午|晚上|凌晨)?\s*(?P<hour>\d\d?|{_NUMERAL}(?=[点时]))
        (?P<minute>[:：.]\d\d(?::00)?|(?:\s*点|时)(?:
            半|[一三]刻|整|钟|(?:\s*\d\d?\s*|{_NUMERAL})分(?![钟析])|\d\d?|{_NUMERAL}(?=[\s,，]|\Z))?)?
        (?:\s*(?P<meridiem>[ap])\.?m\.?)?)(?:[,，]|(?![!-~]))""",
    re.IGNORECASE | re.VERBOSE,
)
_AFTER_NOON = {"p": range(12), "下午": range(12), "中午": range(3), "晚上": range(5, 12)}
_CRON = re.compile(r"\s*([\d*＊][^\s\"”'`]*(?:[^\S\n]+[^\s\"”'`]+){4})")
_CRON_START = re.compile(r"\s*(?:[\d*＊][\d*＊,/-]*[^\S\n]+){2}[\d*＊L?]")
_CRON_FIELDS = ("minute", "hour", "day-of-month", "month", "day-of-week")
_SIXTH_FIELD = re.compile(r"\s*([*?]|(?:[0-7]|(?i:mon|tue|wed|thu|fri|sat|sun))(?:[,-]\w+)*)(?!\S)")

# Words that say more about the time than was parsed. Taking them for the text would run it at a wrong time.
_NAMES_A_DAY = (
    rf"\b(?:{'|'.join(_DAYS)}|weekday|weekend|tomorrow|tonight|daily|every\s+day|next\s+(?:week|month))s?"
    rf"(?![\w'’])|{_CHINESE_DAY}|[明后每]天|[明今每][早晚]|下个?[周月]|周末|工作日|\d+[月号]"
)
_MORE_TIME = re.compile(
    rf"""[^\S\n]*(?:
        (?:and|or|until|till|through|from|between|except|starting|noon|midnight|o'clock|every|on\s+the)\b
        | (?:at|to|for|after|before|past|on)\s+(?:\d|noon|night|midnight|half|quarter|:)
        | (?:in\s+the|this)\s+(?:morning|afternoon|evening) | (?:on\s+)?(?:{_NAMES_A_DAY})
        | (?:mon|tue|wed|thu|fri|sat|sun)[-–,] | \d\d?(?:[:：]\d\d|\s*[ap]\.?m\b)
        | [-–~&+/(（]\s*(?:\d|UTC|GMT)
        | \(?(?:UTC|GMT|[ECMP][SD]?T|[CEW]ES?T|[ABHIJKM]ST|A[CEW][SD]T|NZ[SD]T|HKT|SGT|MSK)(?![a-z])
        | \(?(?:eastern|pacific|(?:\w+|new\s+york|los\s+angeles|hong\s+kong)\s+time)\b
        | (?-i:[A-Z]\w+/[A-Z])
        | [(（]?\w{{1,4}}时间 | [和及与或到至、]\s*(?:\d|{_NUMERAL}|[早上中下晚周])
        | 之间|左右|除了|[以之][前后]
        | (?:[的从]\s*)?(?:早上|上午|中午|下午|晚上|凌晨)?\s*(?:\d+|{_NUMERAL})\s*(?:点|分(?!\w))
        | (?:半|{_NUMERAL})(?:\s|\Z)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_MORE_MINUTES = re.compile(r"[二三四五]?十|零|[^\S\n]+[0-5]\d(?!\S)")


class BadTime(Exception):
    """The time cannot be used. The message says why, in the reader's language."""


class Unread(BadTime):
    """The words are in none of the forms, or run on beyond one."""


class TwoReadings(BadTime):
    def __init__(self, message: str, moments: list[float], rest: str) -> None:
        super().__init__(message)
        self.moments, self.rest = moments, rest


@dataclass(frozen=True)
class _Clock:
    hour: int
    minute: int
    past_midnight: bool
    """As in 晚上12点, which falls on the day after the one that is named."""
    unmarked: bool
    """Nothing says whether it is in the morning or the evening."""
    has_colon: bool


def parse_time(text: str, now: float, zone: tzinfo, words: Words, *, recurring: bool) -> tuple[Timing, str]:
    """The time at the start of the text, and the rest as typed. Raises `BadTime`.

    With `recurring`, "20m" and "friday 17:00" repeat; otherwise they happen once. A time in quotes is
    taken whole, and may end with a zone, as in "daily 9:00 Asia/Tokyo".
    """
    quoted = _QUOTED.match(text)
    inner, _, last = quoted[1].strip().rpartition(" ") if quoted else ("", "", "")
    named = last if inner and last in _zone_names() else None
    typed = text if quoted is None else inner if named else quoted[1]
    parser = _Parser(typed, now, ZoneInfo(named) if named else zone, words, recurring, exact=bool(quoted))
    timing = parser.timing().model_copy(update={"zone": named})
    return timing, (text[quoted.end() :] if quoted else parser.rest).lstrip()


def parse_delay(text: str) -> float | None:
    """The seconds in "10m" or "1小时"; None for anything else."""
    seconds = _seconds(text) if _DELAY.fullmatch(text.strip()) else 0
    return seconds if 0 < seconds <= FURTHEST_S else None


def exactly(at: float, zone: tzinfo) -> str:
    """The moment as a WHEN that has one reading."""
    local = datetime.fromtimestamp(at, zone)
    if local.replace(fold=0).timestamp() != local.replace(fold=1).timestamp():
        return f'"{local.astimezone(UTC):%Y-%m-%d %H:%M} UTC"'
    return f'"{local:%Y-%m-%d %H:%M}"'


@cache
def _zone_names() -> set[str]:
    # "EST" and "MST" are zones with no summer time, which is seldom what is meant.
    return {name for name in available_timezones() if "/" in name or name == "UTC"}


class _Parser:
    def __init__(
        self, text: str, now: float, zone: tzinfo, words: Words, recurring: bool, exact: bool
    ) -> None:
        self.typed = self.rest = text
        self.now, self.zone, self.words, self.recurring, self.exact = now, zone, words, recurring, exact
        self.today = datetime.fromtimestamp(now, zone).date()

    def timing(self) -> Timing:
        timing = self._cron_line() or self._length() or self._plain_form() or self._date_and_time()
        self._check_rest()
        if timing.at is not None and timing.at - self.now > FURTHEST_S:
            raise BadTime(self.words.line("schedule.too_far"))
        if timing.every_s is not None and not SHORTEST_INTERVAL_S <= timing.every_s <= FURTHEST_S:
            raise BadTime(self.words.line("schedule.bad_interval", seconds=SHORTEST_INTERVAL_S))
        return timing

    def _take(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.rest)
        if found:
            self.rest = self.rest[found.end() :]
        return found[1] if found else None

    def _unread(self) -> Unread:
        return Unread(self.words.line("schedule.bad_when", typed=one_line(self.typed, 40)))

    def _check_rest(self) -> None:
        if self.rest.strip() if self.exact else _MORE_TIME.match(self.rest):
            raise self._unread()

    def _cron_line(self) -> Timing | None:
        if macro := self._take(_MACRO):
            return Timing(cron=_MACROS[macro.lower()])
        if not (_CRON_START.match(self.rest) and (line := self._take(_CRON))):
            return None
        fields = unicodedata.normalize("NFKC", line).split()
        # One digit may be the start of the text, unless the line reads well as seconds, minute and hour.
        sixth = _SIXTH_FIELD.match(self.rest)
        if sixth and (not sixth[1].isdecimal() or (fields[0] == "0" and fields[2] != "*")):
            raise BadTime(self.words.line("schedule.five_fields"))
        return self._cron(" ".join(fields))

    def _cron(self, cron: str) -> Timing:
        try:
            if next_match(cron, self.now, self.zone) is None:
                raise BadTime(self.words.line("schedule.never", cron=cron))
        except CronSimError as error:
            # cronsim's only account of a fault is "Bad FIELD".
            name = str(error).split()[-1]
            value = one_line(cron.split()[_CRON_FIELDS.index(name)])
            fault = self.words.line(
                "schedule.bad_field", field=self.words(f"schedule.field.{name}"), value=value
            )
            raise BadTime(f"{fault}\n{self.words.line('schedule.five_fields')}") from error
        return Timing(cron=cron)

    def _length(self) -> Timing | None:
        interval = self._take(_INTERVAL)
        if not (length := interval or self._take(_DELAY)):
            return None
        if not (seconds := min(_seconds(length), 2 * FURTHEST_S)):
            raise BadTime(self.words.line("schedule.no_length"))
        delay = length.lower().startswith("in") or length.endswith("后")
        repeats = interval or (self.recurring and not delay)
        return Timing(at=later(self.now, seconds, self.zone), every_s=seconds if repeats else None)

    def _plain_form(self) -> Timing | None:
        if self.recurring and self._take(_COURT):
            return Timing(with_court=True)
        if self._take(_HOURLY):
            return Timing(cron=_MACROS["@hourly"])
        if (not self.recurring and _ONE_WEEKDAY.match(self.rest)) or not (days := self._days()):
            return None
        clock = self._clock()
        if clock.past_midnight and days != _EVERY_DAY:
            raise self._unread()
        return self._cron(f"{clock.minute} {clock.hour} {days}")

    def _days(self) -> str | None:
        """The last three fields of a cron line."""
        if self._take(_DAILY):
            return _EVERY_DAY
        if self._take(_WEEKDAYS):
            return "* * mon-fri"
        if weekly := self._take(_WEEKLY):
            return f"* * {_DAYS[_weekday(weekly)][:3]}"
        if monthly := self._take(_MONTHLY):
            last = monthly.lower().endswith(("last", "最后一天"))
            return f"{'L' if last else _number_in(monthly)} * *"
        return None

    def _clock(self) -> _Clock:
        found = _CLOCK.match(self.rest)
        if found is None:
            raise self._unread()
        self.rest = self.rest[found.end() :]
        hour, past = _number_in(found["hour"]), found["minute"] or ""
        part = (found["meridiem"] or found["part"] or "").lower()
        if past.strip() in ("", "点", "时") and not found["meridiem"] and _MORE_MINUTES.match(self.rest):
            raise self._unread()
        minute = 30 if "半" in past else _number_in(past) * (15 if "刻" in past else 1)
        unmarked = not part and 0 < hour < 12 and not found["hour"].startswith("0")
        if hour == 12 and part in ("a", "凌晨", "晚上"):
            hour = 0
        elif hour in _AFTER_NOON.get(part, ()):
            hour += 12
        if hour >= 24 or minute >= 60:
            raise BadTime(self.words.line("schedule.bad_time", typed=one_line(found[1], 30)))
        return _Clock(hour, minute, part == "晚上" and hour < 17, unmarked, past.startswith((":", "：", ".")))

    def _date_and_time(self) -> Timing:
        days = self._dates()
        named = bool(days)
        if not named and self.recurring:
            raise self._unread()
        bare_number = re.match(r"\s*\d+\s+(?![点ap])", self.rest)
        clock = self._clock()
        if not named and (bare_number or re.search(_NAMES_A_DAY, self.rest, re.IGNORECASE)):
            raise self._unread()
        interval = self._take(_INTERVAL)
        self._check_rest()
        days = days or [self.today, self.today + timedelta(days=1)]
        days = [day + timedelta(days=clock.past_midnight and named) for day in days]
        return Timing(at=self._one_reading(days, clock), every_s=_seconds(interval) if interval else None)

    def _dates(self) -> list[date]:
        """The day that is named, and for a weekday the same a week on."""
        if typed := self._take(_DATE):
            try:
                day = date(*map(int, typed.split("-")))
            except ValueError:
                raise BadTime(self.words.line("schedule.bad_date", typed=typed)) from None
            if abs((day - self.today).days) * DAY_S > FURTHEST_S:
                raise BadTime(self.words.line("schedule.too_far"))
            return [day]
        if ahead := self._take(_DAY_AHEAD):
            return [self.today + timedelta(days=_DAYS_AHEAD[ahead.lower()])]
        if weekday := self._take(_ONE_WEEKDAY):
            day = self.today + timedelta(days=(_weekday(weekday) - self.today.isoweekday()) % 7)
            return [day, day + timedelta(days=7)]
        return []

    def _one_reading(self, days: list[date], clock: _Clock) -> float:
        def coming(hour: int) -> list[float]:
            """On the first day that has any: one moment, or two in the hour that the clocks repeat."""
            for day in days:
                local = datetime.combine(day, time(hour, clock.minute), self.zone)
                first, second = local.timestamp(), local.replace(fold=1).timestamp()
                if found := [at for at in sorted({first, max(first, second)}) if at > self.now]:
                    return found
            return []

        moments = coming(clock.hour)
        if clock.unmarked and (evening := coming(clock.hour + 12)):
            # "9:00" is the morning, unless the evening comes first. "9" and "3:00" could be either.
            plain = clock.has_colon and clock.hour >= 6 and moments and moments < evening
            moments = moments if plain else sorted(moments + evening)
        if not moments:
            gone = datetime.combine(days[0], time(clock.hour, clock.minute), self.zone).timestamp()
            then, now = (moment(self.words, at, self.now, self.zone) for at in (gone, self.now // 60 * 60))
            raise BadTime(self.words.line("schedule.past", then=then, now=now, zone=str(self.zone)))
        if len(moments) > 1:
            raise TwoReadings(self.words.line("schedule.two_readings"), moments, self.rest.lstrip())
        return moments[0]


def _weekday(text: str) -> int:
    """From 0, for Sunday."""
    chinese = _CHINESE_DAYS.find(text[-1].replace("天", "日"))
    return chinese if chinese >= 0 else [day[:3] for day in _DAYS].index(text.casefold().split()[-1][:3])


def _seconds(length: str) -> float:
    return sum(
        (float(amount) if amount[0].isdecimal() else _number_in(amount)) * _UNITS_S[unit.casefold()[0]]
        for amount, unit in _AMOUNT.findall(length)
    )


def _number_in(text: str) -> int:
    """The first number, in digits or as 二十五; 0 if there is none."""
    found = re.search(rf"\d+|{_NUMERAL}", text)
    if found is None or found[0].isdecimal():
        return int(found[0]) if found else 0
    tens, ten, units = found[0].rpartition("十")
    return (10 * _NUMERALS.get(tens, 1) if ten else 0) + _NUMERALS.get(units[-1:], 0)
