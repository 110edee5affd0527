"""Reads dates, times and durations from ISO 8601 text, with None for anything else, and writes them for storage."""

import re
from functools import cache
from zoneinfo import available_timezones

from orchestrator.expressions.temporal import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Date,
    DateTime,
    DaysDuration,
    MonthsDuration,
    OutOfRange,
    Temporal,
    Time,
    write_offset,
)

MAX_OFFSET = 18 * 3600

_DATE = re.compile(r"(-?(?:[1-9]\d{4,8}|\d{4}))-(\d\d)-(\d\d)", re.ASCII)
_OFFSET = re.compile(r"[Zz]|([+-])(\d\d):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_TIME = re.compile(
    r"(\d\d):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,30}))?)?([Zz]|[+-][\d:]{5,8})?(?:@([\w/+-]+)|\[([\w/+-]+)\])?", re.ASCII
)
_AMOUNT = r"(-?\d{1,25})"  # Java, and so Camunda, puts the sign on each number.
_MONTHS = re.compile(rf"(-?)P(?=-?\d)(?:{_AMOUNT}Y)?(?:{_AMOUNT}M)?", re.ASCII)
_DAYS = re.compile(
    rf"(-?)P(?=.)(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?"
    rf"(?:T(?=.)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}(?:\.(\d{{0,30}}))?S)?)?",
    re.ASCII,
)


def read_temporal(text: str) -> Temporal | None:
    return read_date(text) or read_date_time(text) or read_time(text) or read_duration(text)


def read_date(text: str) -> Date | None:
    match = _DATE.fullmatch(text)
    try:
        return Date(*map(int, match.groups())) if match else None
    except OutOfRange:
        return None


def read_time(text: str) -> Time | None:
    time = _read_clock(text.removeprefix("T"))
    return time and Time(time.nanoseconds % DAY, None if time.zone else time.offset, time.zone)


def read_date_time(text: str) -> DateTime | None:
    """A date alone is its local midnight."""
    date_text, separator, time_text = text.partition("T")
    date, time = read_date(date_text), _read_clock(time_text) if separator else Time(0)
    if date is None or time is None:
        return None
    days, since_midnight = divmod(time.nanoseconds, DAY)
    try:
        return DateTime.of(Date.from_ordinal(date.ordinal + days), Time(since_midnight, time.offset, time.zone))
    except OutOfRange:
        return None


def read_duration(text: str) -> DaysDuration | MonthsDuration | None:
    try:
        if match := _MONTHS.fullmatch(text):
            sign, years, months = match.groups("0")
            return MonthsDuration((int(years) * 12 + int(months)) * (-1 if sign else 1))
        if match := _DAYS.fullmatch(text):
            sign, *amounts, fraction = match.groups("0")
            units = zip(amounts, (7 * DAY, DAY, HOUR, MINUTE, SECOND), strict=True)
            total = sum(int(amount) * unit for amount, unit in units)
            total += -_nanoseconds(fraction) if amounts[-1].startswith("-") else _nanoseconds(fraction)
            return DaysDuration(-total if sign else total)
    except OutOfRange:
        pass
    return None


def read_offset(text: str) -> int | None:
    """Seconds east of UTC."""
    if not (match := _OFFSET.fullmatch(text)):
        return None
    sign, hours, minutes, seconds = match.groups("0")
    offset = int(hours) * 3600 + int(minutes) * 60 + int(seconds)
    return None if offset > MAX_OFFSET else -offset if sign == "-" else offset


def is_zone(name: str) -> bool:
    # `ZoneInfo` would take the name as a path, so text from a payload is checked against the list first.
    return name in _zones()


def write_iso(value: Temporal) -> str:
    if isinstance(value, DateTime) and value.time.zone:
        return f"{value.date}T{value.time.clock}{write_offset(value.time.offset)}[{value.time.zone}]"
    if isinstance(value, Time) and value.zone:
        return f"{value.clock}[{value.zone}]"
    return str(value)


def write_elapsed(duration: DaysDuration) -> str:
    """Without days: PT36H for P1DT12H."""
    hours, rest = divmod(abs(duration.nanoseconds), HOUR)
    below_hour = str(DaysDuration(rest)).removeprefix("PT") if rest or not hours else ""
    return f"{'-' if duration.nanoseconds < 0 else ''}PT{f'{hours}H' if hours else ''}{below_hour}"


@cache
def _zones() -> set[str]:
    return available_timezones()


def _read_clock(text: str) -> Time | None:
    """24:00:00 is let through, as a whole day."""
    if not (match := _TIME.fullmatch(text)):
        return None
    hour, minute, second, fraction, offset_text, at_zone, bracket_zone = match.groups("")
    since = int(hour) * HOUR + int(minute) * MINUTE + int(second or 0) * SECOND + _nanoseconds(fraction)
    offset, zone = read_offset(offset_text), at_zone or bracket_zone or None
    if since > DAY or (offset_text and (offset is None or at_zone)) or (zone and not is_zone(zone)):
        return None
    return Time(since, offset, zone)


def _nanoseconds(fraction: str) -> int:
    return int(fraction[:9].ljust(9, "0"))
