from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config.words import words_for
from pipeline.rules.recurrence import next_run
from pipeline.rules.time_parser import BadTime, TwoReadings, Unread, exactly, parse_time
from storage.records.owner import Timing

BERLIN = ZoneInfo("Europe/Berlin")
TUESDAY = datetime(2027, 3, 23, 14, 0, tzinfo=BERLIN).timestamp()


def parse(text, recurring=False):
    return parse_time(text, TUESDAY, BERLIN, words_for("en"), recurring=recurring)


def shown(at):
    return f"{datetime.fromtimestamp(at, BERLIN):%m-%d %H:%M:%S}".removesuffix(":00")


def runs(timing):
    found = [TUESDAY]
    while len(found) < 3 and (at := next_run(timing, found[-1], BERLIN)):
        found.append(at)
    return ", ".join(map(shown, found[1:]))


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("20s", "03-23 14:00:20"),
        ("in 20 minutes", "03-23 14:20"),
        ("1h30m", "03-23 15:30"),
        ("1.5 hours,", "03-23 15:30"),
        ("二十分钟后", "03-23 14:20"),
        ("２个小时后", "03-23 16:00"),
        ("7d", "03-30 14:00"),
        ("17:30", "03-23 17:30"),
        ("at 5pm", "03-23 17:00"),
        ("5 pm", "03-23 17:00"),
        ("08:00", "03-24 08:00"),
        ("Tomorrow 9:00", "03-24 09:00"),
        ("明天下午三点半", "03-24 15:30"),
        ("今天晚上12点", "03-24 00:00"),
        ("friday 17:00", "03-26 17:00"),
        ("周二上午9点", "03-30 09:00"),
        ("2027-04-01 9:00", "04-01 09:00"),
        ("2027-04-01T18:30:00", "04-01 18:30"),
        ("every friday 17:00", "03-26 17:00, 04-02 17:00"),
        ("工作日 9:00", "03-24 09:00, 03-25 09:00"),
        ("every 2 hours", "03-23 16:00, 03-23 18:00"),
        ("2027-03-26 09:00 every 2w", "03-26 09:00, 04-09 09:00"),
        ('"0 9 * * * America/Los_Angeles"', "03-23 17:00, 03-24 17:00"),
        ('"2027-03-24 09:00 Asia/Tokyo"', "03-24 01:00"),
    ],
)
def test_a_reminders_time_is_read_and_its_text_is_left_as_typed(when, expected):
    timing, text = parse(f"{when} call  Mum")
    assert (runs(timing), text) == (expected, "call  Mum")


def test_the_first_run_of_an_interval_is_not_repeated_by_rounding():
    timing = Timing(at=TUESDAY + 0.0000007, every_s=3600)
    assert shown(next_run(timing, timing.at, BERLIN)) == "03-23 15:00"


def test_for_a_watch_or_a_schedule_a_length_and_a_weekday_repeat():
    assert runs(parse("30m x", recurring=True)[0]) == "03-23 14:30, 03-23 15:00"
    assert runs(parse("fri 17:00 x", recurring=True)[0]) == "03-26 17:00, 04-02 17:00"
    assert runs(parse("in 30m x", recurring=True)[0]) == "03-23 14:30"


@pytest.mark.parametrize(
    "typed",
    [
        *["every hour from 9 to 17 Report", "daily 8 in the evening Report", "daily 9am PST Report"],
        *[
            "每天9点和18点 汇报",
            "每天九点三十汇报",
            "每天9点到17点 汇报",
            "每天9点 北京时间 汇报",
            "每小时的30分 汇报",
        ],
        *["daily 9:00, 18:00 Report", "daily 9 30 Report", "daily 9:00 except Sunday Report"],
        *["daily 9:00 London time Report", "daily 9:00 Asia/Tokyo Report", "hourly on weekdays Report"],
        *[
            "每晚8点 汇报",
            "每周一到周五 9点 汇报",
            "mon-fri 9:00 Report",
            "daily noon Report",
            "March 3 Report",
        ],
        *["2 days at 9 Report", "1小时半 汇报", "03/04 9:00 Report", '"daily 9:00 or so" Report'],
    ],
)
@pytest.mark.parametrize("recurring", [False, True])
def test_a_time_is_never_taken_by_halves(typed, recurring):
    with pytest.raises(Unread):
        parse(typed, recurring)


@pytest.mark.parametrize("typed", ["5pm call Mum tomorrow", "3 things to buy", "15:00 明天开会"])
def test_a_bare_time_is_not_taken_for_today_against_the_rest(typed):
    with pytest.raises(Unread):
        parse(typed)


@pytest.mark.parametrize(
    ("typed", "fault"),
    [
        ("0 0 9 * * 1 Report", "five fields"),
        ("0 */5 * * * mon-fri Report", "five fields"),
        ("today 13:00 x", "Tue 03-23 13:00 is in the past"),
        ("2020-01-01 09:00 x", "2020-01-01 09:00 is in the past"),
        ("2027-02-30 09:00 x", "no date 2027-02-30"),
        ("9999-12-31 23:00 x", "ten years"),
        ("999999999w x", "ten years"),
        ("0m x", "longer than zero"),
        ("every 1s x", "from 5 seconds"),
        ("25:00 x", "25:00"),
    ],
)
def test_an_impossible_time_is_refused_with_its_cause(typed, fault):
    with pytest.raises(BadTime, match=fault) as caught:
        parse(typed)
    assert type(caught.value) is BadTime


@pytest.mark.parametrize(
    ("typed", "readings"),
    [
        ("at 8 x", ["03-23 20:00", "03-24 08:00"]),
        ("5:30 x", ["03-23 17:30", "03-24 05:30"]),
        ("明天3点 x", ["03-24 03:00", "03-24 15:00"]),
        ("2027-10-31 02:30 x", ["10-31 02:30", "10-31 02:30"]),
    ],
)
def test_each_of_two_readings_can_be_written_so_that_it_has_one(typed, readings):
    with pytest.raises(TwoReadings) as caught:
        parse(typed)
    moments = caught.value.moments
    assert list(map(shown, moments)) == readings
    assert [parse(f"{exactly(at, BERLIN)} x")[0].at for at in moments] == moments


PIECES = [
    "daily",
    "every",
    "每",
    "周五",
    "9",
    "0",
    "*",
    ":",
    "30",
    "点",
    "m",
    "d",
    "-",
    '"',
    " ",
    " ",
    "2027-1-1",
    "L",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), st.booleans())
def test_any_text_gives_a_time_to_come_or_a_refusal(typed, recurring):
    try:
        timing, _ = parse(typed, recurring)
    except BadTime as fault:
        assert str(fault)
    else:
        assert next_run(timing, TUESDAY, BERLIN) > TUESDAY
