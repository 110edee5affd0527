from datetime import date, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.expressions.evaluating import assert_gives


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("2031-07-01", "2031-07-01"),
        ("-0044-03-15", "-0044-03-15"),
        ("123456789-01-01T00:00:00.000000001", "123456789-01-01T00:00:00.000000001"),
        ("2031-07-01T12:00:00@Europe/Berlin", "2031-07-01T12:00:00+02:00[Europe/Berlin]"),
        ("2031-10-26T02:30:00@Europe/Berlin", "2031-10-26T02:30:00+02:00[Europe/Berlin]"),
        ("2031-10-26T02:30:00+01:00[Europe/Berlin]", "2031-10-26T02:30:00+01:00[Europe/Berlin]"),
        ("2031-03-30T02:30:00@Europe/Berlin", "2031-03-30T03:30:00+02:00[Europe/Berlin]"),
        ("2031-12-31T24:00:00+00:00", "2032-01-01T00:00:00Z"),
        ("08:15-03:30", "08:15:00-03:30"),
        ("08:15:00@Asia/Tokyo", "08:15:00[Asia/Tokyo]"),
        ("PT36H0.50S", "P1DT12H0.5S"),
        ("P1W2D", "P9D"),
        ("-P14M", "-P1Y2M"),
        ("P0D", "PT0S"),
    ],
)
def test_a_value_is_stored_as_text_that_reads_back(written, stored):
    assert_gives(f'[@"{written}", @"{written}" = @"{stored}"]', [stored, True])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('@"2032-01-31" + @"P1M"', "2032-02-29"),
        ('@"P1D" + @"2031-12-31"', "2032-01-01"),
        ('@"2031-03-01" - @"2031-02-01"', "P28D"),
        ('@"23:00:00Z" + @"PT2H"', "01:00:00Z"),
        ('@"12:00:00Z" - @"12:00:00+01:00"', "PT1H"),
        ('@"2031-03-29T12:00:00@Europe/Berlin" + @"P1D"', "2031-03-30T13:00:00+02:00[Europe/Berlin]"),
        ('@"2031-03-15T12:00:00@Europe/Berlin" + @"P1M"', "2031-04-15T12:00:00+02:00[Europe/Berlin]"),
        (
            '[@"PT1H" * 1.5, @"P1Y" / 4, @"P1D" / @"PT6H", -@"P1M", abs(@"-PT1S")]',
            ["PT1H30M", "P3M", 4, "-P1M", "PT1S"],
        ),
        ('years and months duration(@"2030-05-20", @"2031-07-19")', "P1Y1M"),
        ('date and time(date(2031, 7, 1), time(9, 0, 0.5, @"PT2H"))', "2031-07-01T09:00:00.5+02:00"),
        ('date and time(@"2031-07-01T12:00:00Z", "Asia/Tokyo")', "2031-07-01T21:00:00+09:00[Asia/Tokyo]"),
        ('date and time(@"2031-07-01T12:00:00", "Z")', "2031-07-01T10:00:00Z"),
        ('[cycle(3, duration("PT10S")), cycle(@"P1M")]', ["R3/PT10S", "R/P1M"]),
        ('[day of week(@"2031-07-01"), month of year(@"2031-07-01")]', ["Tuesday", "July"]),
        ('[day of year(@"2032-12-31"), week of year(@"2033-01-01")]', [366, 53]),
        ('last day of month(@"2100-02-01")', "2100-02-28"),
        ('{t: @"2031-07-01T09:05:01.5@Asia/Tokyo", r: [t.weekday, t.hour, t.second]}.r', [2, 9, Decimal("1.5")]),
        ('{t: @"2031-07-01T09:05:01@Asia/Tokyo", r: [t.time offset, t.timezone]}.r', ["PT9H", "Asia/Tokyo"]),
        ('[@"-P1DT2H".days, @"-P1DT2H".hours, @"P14M".months]', [-1, -2, 2]),
    ],
)
def test_calculations(text, expected):
    assert_gives(text, expected)


def test_equal_instants_in_different_zones_are_equal_but_not_the_same():
    noon, one = '@"2031-01-01T12:00:00Z"', '@"2031-01-01T13:00:00@Europe/Berlin"'
    assert_gives(f"[{noon} = {one}, is({noon}, {one})]", [True, False])


def test_now_and_today_follow_the_given_clock_and_zone():
    assert_gives("[now(), today()]", ["2031-07-02T00:30:00+02:00[Europe/Berlin]", "2031-07-02"])


@pytest.mark.parametrize(
    "text",
    [
        *('date("2031-02-29")', "date(2031, 13, 1)", "date(2031.5, 1, 1)", 'date("31-01-01")', "time(24, 0, 0)"),
        *('time("24:00:01")', 'time("10:00:00+19:00")', 'time("10:00:00+01:00@Europe/Berlin")'),
        *('time("10:00:00@Mars/Base")', 'date and time(now(), "../etc/passwd")', 'duration("P1Y1D")', 'duration("PT")'),
        *('now() > @"2031-01-01T00:00:00"', "today() < now()", '@"P1M" < @"P40D"', '@"P1D" / 0', '@"P1D" * 1e99'),
        *('@"999999999-12-31" + @"P1D"', '@"2031-01-01".hour'),
    ],
)
def test_what_does_not_exist_or_compare_is_null(text):
    assert_gives(text, None)


@settings(derandomize=True, deadline=None, database=None)
@given(st.dates(), st.dates())
def test_days_are_counted_as_python_counts_them(first: date, second: date):
    days = (second - first) // timedelta(days=1)
    variables = {"first": first.isoformat(), "days": days}
    text = '{day: date(first) + days * @"P1D", weekday: day.weekday}'
    assert_gives(text, {"day": second.isoformat(), "weekday": second.isoweekday()}, variables)
