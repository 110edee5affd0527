from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.bpmn.definitions import TimerKind
from orchestrator.bpmn.durations import Duration, ScheduleError
from orchestrator.bpmn.schedules import first_due, next_due, parse_moment, single_due

# In 2032 Berlin skips 02:00 to 03:00 on 28 March, and repeats that hour on 31 October.
BERLIN = ZoneInfo("Europe/Berlin")
GREENWICH = ZoneInfo("UTC")


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


ARMED = utc("2032-01-31T10:00")


def occurrences(text, armed_at=ARMED, zone=GREENWICH, most=4):
    found = []
    due = first_due(TimerKind.CYCLE, text, armed_at, zone)
    while due and len(found) < most:
        assert due.tzinfo is UTC
        found.append(due.strftime("%m-%d %H:%M"))
        due = next_due(text, armed_at, zone, due)
    return found


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("PT15M", "2032-01-31T10:15"),
        ("P1W2D", "2032-02-09T10:00"),
        ("P1M", "2032-02-29T10:00"),
        ("P1Y2M", "2033-03-31T10:00"),
        ("P1.5D", "2032-02-01T22:00"),
        ("pt1,5h", "2032-01-31T11:30"),
        ("PT0.0000001S", "2032-01-31T10:00:00.000001"),
        (" -PT1H\n", "2032-01-31T09:00"),
        ("PT0S", "2032-01-31T10:00"),
    ],
)
def test_a_duration_counts_from_the_arming(text, due):
    assert first_due(TimerKind.DURATION, text, ARMED, GREENWICH) == utc(due)


def test_a_day_follows_the_clocks_and_hours_do_not():
    noon = utc("2032-03-27T11:00")
    assert Duration.parse("P1D").after(noon, BERLIN) == utc("2032-03-28T10:00")
    assert Duration.parse("PT24H").after(noon, BERLIN) == utc("2032-03-28T11:00")
    assert Duration.parse("P1D").after(utc("2032-03-29T10:00"), BERLIN, times=-2) == noon


def test_hours_count_on_from_the_second_pass_of_a_repeated_hour():
    assert Duration.parse("PT10M").after(utc("2032-10-31T01:30"), BERLIN) == utc("2032-10-31T01:40")


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2032-07-01T12:00:00Z", "2032-07-01T12:00"),
        ("2032-07-01T12:00:00-04:00", "2032-07-01T16:00"),
        ("2032-07-01T12:00:00", "2032-07-01T10:00"),
        ("2032-07-01", "2032-06-30T22:00"),
        ("2032-07-01T12:00:00[Asia/Tokyo]", "2032-07-01T03:00"),
        ("2032-07-01T12:00:00@Asia/Tokyo", "2032-07-01T03:00"),
        ("2032-10-31T02:30:00+01:00[Europe/Berlin]", "2032-10-31T01:30"),
        ("2032-10-31T02:30:00", "2032-10-31T00:30"),
        ("2032-03-28T02:30:00", "2032-03-28T01:00"),
    ],
)
def test_a_date_is_read_in_its_own_zone_or_else_the_configured_one(text, moment):
    assert parse_moment(text, BERLIN) == utc(moment)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("R2/PT10M", ["01-31 10:10", "01-31 10:20"]),
        ("R0/PT10M", []),
        ("R/P1M", ["02-29 10:00", "03-31 10:00", "04-30 10:00", "05-31 10:00"]),
        ("R2/2032-05-01T08:00:00Z/P1D", ["05-01 08:00", "05-02 08:00"]),
        ("R2/2032-05-01T08:00:00[Asia/Phnom_Penh]/PT1H", ["05-01 01:00", "05-01 02:00"]),
        ("R/PT1H/2032-01-31T12:30:00Z", ["01-31 11:00", "01-31 12:00"]),
        ("R3/2032-05-01T08:00Z/2032-05-01T08:05Z", ["05-01 08:00", "05-01 08:05", "05-01 08:10"]),
        ("0 9 * * MON,WED", ["02-02 09:00", "02-04 09:00", "02-09 09:00", "02-11 09:00"]),
        ("0 0/20 * * * ? *", ["01-31 10:20", "01-31 10:40", "01-31 11:00", "01-31 11:20"]),
        ("@monthly", ["02-01 00:00", "03-01 00:00", "04-01 00:00", "05-01 00:00"]),
    ],
)
def test_a_cycle_has_its_occurrences_and_no_more(text, expected):
    assert occurrences(text) == expected


@pytest.mark.parametrize("text", ["30 2 * * *", "0 30 2 * * ?", "R/2032-03-27T02:30:00/P1D"])
def test_a_skipped_time_fires_when_the_gap_ends(text):
    assert occurrences(text, utc("2032-03-26T12:00"), BERLIN, 3) == ["03-27 01:30", "03-28 01:00", "03-29 00:30"]


@pytest.mark.parametrize("text", ["30 2 * * *", "0 30 2 * * ?", "R/2032-10-31T02:30:00/P1D"])
def test_a_repeated_time_fires_once(text):
    assert occurrences(text, utc("2032-10-30T12:00"), BERLIN, 2) == ["10-31 00:30", "11-01 01:30"]


def test_a_cycle_that_starts_in_a_gap_keeps_its_hour():
    assert occurrences("R2/2032-03-28T02:30:00/P1D", zone=BERLIN) == ["03-28 01:00", "03-29 00:30"]


def test_cron_armed_in_the_second_pass_of_an_hour_never_lies_in_the_past():
    assert occurrences("45 2 * * *", utc("2032-10-31T01:30"), BERLIN, 1) == ["11-01 01:45"]


@pytest.mark.parametrize("text", ["30 * * * *", "0 30 * * * ?", "30 0-23 * * *", "0 30 0/1 * * ?", "30 * * * SUN"])
def test_a_cron_for_every_hour_keeps_its_pace_when_the_clocks_change(text):
    for day in ("03-28", "10-31"):
        expected = [f"{day} 0{hour}:30" for hour in range(4)]
        assert occurrences(text, utc(f"2032-{day}T00:00"), BERLIN) == expected


def test_a_cron_for_every_hour_follows_clocks_that_go_back_by_half_an_hour():
    found = occurrences("45 * * * *", utc("2032-04-03T14:00"), ZoneInfo("Australia/Lord_Howe"), 3)
    assert found == ["04-03 14:45", "04-03 15:15", "04-03 16:15"]


def test_only_a_wildcard_hour_fires_in_both_passes_of_the_hour_that_repeats():
    armed_at = utc("2032-10-30T23:00")
    assert occurrences("0 */2 * * *", armed_at, BERLIN, 3) == ["10-31 00:00", "10-31 01:00", "10-31 03:00"]
    assert occurrences("*/30 2 * * *", armed_at, BERLIN, 3) == ["10-31 00:00", "10-31 00:30", "11-01 01:00"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("R/2020-01-01T12:00:00Z/P1D", ["01-31 12:00", "02-01 12:00"]),
        ("R/2020-01-01T10:00:00Z/P1D", ["01-31 10:00", "02-01 10:00"]),
        ("R3/2032-01-29T12:00:00Z/P1D", ["01-31 12:00"]),
        ("R3/2020-01-01T12:00:00Z/P1D", []),
        ("R/2020-01-01T12:00:00Z/P1D/2021-01-01", []),
        ("R/2020-01-01T12:00:00Z/P9000Y", []),
    ],
)
def test_occurrences_before_the_arming_count_as_used(text, expected):
    assert occurrences(text, most=2) == expected
    assert next_due(text, ARMED, GREENWICH, utc("2020-06-01")) == first_due(TimerKind.CYCLE, text, ARMED, GREENWICH)


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("R/2020-01-01T12:00:00Z/P1D", utc("2032-01-31T12:00")),
        ("R3/2020-01-01T12:00:00Z/P1D", ARMED),
        ("R/PT1H/2020-01-01", ARMED),
        ("R0/PT1H", None),
    ],
)
def test_an_event_that_fires_once_does_not_wait_for_a_cycle_that_is_over(text, due):
    assert single_due(TimerKind.CYCLE, text, ARMED, GREENWICH) == due


def test_missed_occurrences_count_as_used():
    assert next_due("R5/PT1H", ARMED, GREENWICH, utc("2032-01-31T14:30")) == utc("2032-01-31T15:00")
    assert next_due("R5/PT1H", ARMED, GREENWICH, utc("2032-01-31T15:00")) is None


def test_trillions_of_missed_occurrences_are_skipped_at_once():
    late = utc("9000-01-01T00:00")
    assert next_due("R/PT0.001S", ARMED, BERLIN, late) == late + timedelta(milliseconds=1)
    assert next_due("R/P1D", ARMED, GREENWICH, late) == utc("9000-01-01T10:00")


@pytest.mark.parametrize(
    ("kind", "text", "advice"),
    [
        ("duration", "15 minutes", '"15 minutes" is not an ISO 8601 duration. Write PT15M.'),
        ("duration", "P1D2H", "Write P1DT2H."),
        ("duration", "PT", "Write one like"),
        ("duration", "P0.5M", "fraction of a month"),
        ("duration", "P8000Y", "9999"),
        ("duration", "PT99999999999999999999H", "9999"),
        ("duration", "R3/PT1H", "Make the timer a cycle."),
        ("duration", "2032-01-01", "Make the timer a date."),
        ("date", "PT1H", "Make the timer a duration."),
        ("date", "2032-02-30", "not an ISO 8601 date"),
        ("date", "2032-02-01T00:00[Mars/Olympus]", "not a time zone"),
        ("date", "9999-12-31T23:59:59-10:00", "9999"),
        ("cycle", "PT1H", "Write R/PT1H."),
        ("cycle", "every 5 minutes", "Write R/PT5M."),
        ("cycle", "R/PT0S", "without a pause"),
        ("cycle", "R3/-PT1H", "backwards"),
        ("cycle", "61 * * * *", "bad minute"),
        ("cycle", "0 0 */31 2 MON#5", "never comes"),
    ],
)
def test_a_wrong_schedule_says_what_to_write(kind, text, advice):
    with pytest.raises(ScheduleError) as caught:
        first_due(TimerKind(kind), text, ARMED, BERLIN)
    assert advice in str(caught.value)


PIECES = [*"RPTYMWDHS/-+.,*?#L []@:Z٣\0", "R/", "0", "1", "59", "9" * 19, "0001-01-01", "9999-12-31", "T23:59", "Etc"]
CRON_FIELDS = ["*", "?", "0", "31", "2", "L", "LW", "5L", "1#5", "*/7", "L/2", "5-1", "FEB", "1,L", ""]
TEXTS = st.one_of(
    st.lists(st.sampled_from(PIECES), max_size=10).map("".join),
    st.lists(st.sampled_from(CRON_FIELDS), min_size=5, max_size=7).map(" ".join),
    st.from_regex(r"(R[0-9]?/)?(0001-01-01/|9999-12-31/)?-?P([0-9]{1,9}[YMD])?(T[0-9]{1,12}[HS])?", fullmatch=True),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(TEXTS, st.datetimes(timezones=st.just(UTC)))
def test_any_text_gives_a_time_or_a_schedule_error(text, after):
    for kind in TimerKind:
        try:
            first_due(kind, text, ARMED, BERLIN)
            due = next_due(text, ARMED, BERLIN, after)
        except ScheduleError:
            continue
        assert due is None or due > after
