"""FEEL's dates, times and durations.

They are not those of `datetime`, because FEEL has nanoseconds, years of up to nine digits with either sign, and
durations in months. `str()` gives FEEL's own notation.
"""

import datetime
from calendar import monthrange
from dataclasses import dataclass
from typing import Self
from zoneinfo import ZoneInfo

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_YEAR = 999_999_999

# The calendar repeats every 400 years, weekdays included, so `datetime` can stand in for any year.
_CYCLE_DAYS = 146_097


class OutOfRange(Exception):
    """There is no such date, time or duration. FEEL answers that with null."""


@dataclass(frozen=True, slots=True)
class DaysDuration:
    """A days and time duration."""

    nanoseconds: int

    def __post_init__(self) -> None:
        if abs(self.nanoseconds) > 2 * MAX_YEAR * 366 * DAY:
            raise OutOfRange

    def __str__(self) -> str:
        days, rest = divmod(abs(self.nanoseconds), DAY)
        seconds = f"{rest % MINUTE // SECOND}{_fraction(rest)}S" if rest % MINUTE else ""
        clock = _unit(rest // HOUR, "H") + _unit(rest % HOUR // MINUTE, "M") + seconds
        parts = _unit(days, "D") + (f"T{clock}" if clock else "")
        return f"{'-' if self.nanoseconds < 0 else ''}P{parts or 'T0S'}"


@dataclass(frozen=True, slots=True)
class MonthsDuration:
    """A years and months duration."""

    months: int

    def __post_init__(self) -> None:
        if abs(self.months) > 2 * MAX_YEAR * 12:
            raise OutOfRange

    def __str__(self) -> str:
        years, months = divmod(abs(self.months), 12)
        return f"{'-' if self.months < 0 else ''}P{_unit(years, 'Y') + _unit(months, 'M') or '0M'}"


@dataclass(frozen=True, slots=True)
class Date:
    year: int
    month: int
    day: int

    def __post_init__(self) -> None:
        if abs(self.year) > MAX_YEAR or not 1 <= self.month <= 12 or self.day < 1:
            raise OutOfRange
        if self.day > 28 and self.day > days_in_month(self.year, self.month):
            raise OutOfRange

    @classmethod
    def from_ordinal(cls, ordinal: int) -> Self:
        cycles, rest = divmod(ordinal - 1, _CYCLE_DAYS)
        date = datetime.date.fromordinal(rest + 1)
        return cls(date.year + 400 * cycles, date.month, date.day)

    @property
    def twin(self) -> datetime.date:
        """The same day of a year that has the same calendar."""
        return datetime.date(2000 + self.year % 400, self.month, self.day)

    @property
    def ordinal(self) -> int:
        return self.twin.toordinal() + (self.year // 400 - 5) * _CYCLE_DAYS

    def plus_months(self, months: int) -> "Date":
        year, month = divmod(self.year * 12 + self.month - 1 + months, 12)
        return Date(year, month + 1, min(self.day, days_in_month(year, month + 1)))

    def __str__(self) -> str:
        return f"{'-' if self.year < 0 else ''}{abs(self.year):04}-{self.month:02}-{self.day:02}"


@dataclass(frozen=True, slots=True)
class Time:
    """A time of day: local, at an `offset` in seconds, or in a named `zone`."""

    nanoseconds: int
    offset: int | None = None
    zone: str | None = None

    def __str__(self) -> str:
        return self.clock + (f"@{self.zone}" if self.zone else write_offset(self.offset))

    @property
    def clock(self) -> str:
        since = self.nanoseconds
        return f"{since // HOUR:02}:{since % HOUR // MINUTE:02}:{since % MINUTE // SECOND:02}{_fraction(since)}"


@dataclass(frozen=True, slots=True)
class DateTime:
    """In a named zone, `time` also has the offset that is in force, which tells a repeated hour from its double."""

    date: Date
    time: Time

    @classmethod
    def of(cls, date: Date, time: Time) -> "DateTime":
        """A repeated hour is taken the first time round, and a skipped one moves on by the length of the gap."""
        if time.zone is None:
            return cls(date, time)
        local = date.ordinal * DAY + time.nanoseconds
        offset = time.offset
        if offset is None:
            offset = _offset_of(_stand_in(local).replace(tzinfo=ZoneInfo(time.zone)))
        return cls.at(local - offset * SECOND, None, time.zone)

    @classmethod
    def at(cls, instant: int, offset: int | None, zone: str | None) -> "DateTime":
        if zone:
            offset = _offset_of(_stand_in(instant).replace(tzinfo=datetime.UTC).astimezone(ZoneInfo(zone)))
        ordinal, since_midnight = divmod(instant + (offset or 0) * SECOND, DAY)
        return cls(Date.from_ordinal(ordinal), Time(since_midnight, offset, zone))

    @classmethod
    def from_python(cls, moment: datetime.datetime) -> "DateTime":
        seconds = (moment.hour * 60 + moment.minute) * 60 + moment.second
        offset = None if moment.utcoffset() is None else _offset_of(moment)
        zone = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
        time = Time(seconds * SECOND + moment.microsecond * 1000, offset, zone)
        return cls(Date(moment.year, moment.month, moment.day), time)

    @property
    def instant(self) -> int:
        """Nanoseconds on the time line of UTC, or on the local one when there is no offset."""
        return self.date.ordinal * DAY + self.time.nanoseconds - (self.time.offset or 0) * SECOND

    @property
    def time_of_day(self) -> Time:
        return Time(self.time.nanoseconds, None, self.time.zone) if self.time.zone else self.time

    def __str__(self) -> str:
        return f"{self.date}T{self.time}"


Temporal = Date | Time | DateTime | DaysDuration | MonthsDuration


def days_in_month(year: int, month: int) -> int:
    return monthrange(2000 + year % 400, month)[1]


def midnight(date: Date) -> DateTime:
    """The standard converts a date to its midnight in UTC."""
    return DateTime(date, Time(0, 0))


def write_offset(offset: int | None) -> str:
    if not offset:
        return "" if offset is None else "Z"
    minutes, seconds = divmod(abs(offset), 60)
    return f"{'-' if offset < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")


def _stand_in(nanoseconds: int) -> datetime.datetime:
    """A naive moment that `zoneinfo` can handle, under the same zone rules."""
    ordinal, rest = divmod(nanoseconds, DAY)
    if ordinal < _CYCLE_DAYS:
        ordinal = _CYCLE_DAYS + ordinal % _CYCLE_DAYS
    elif ordinal > 24 * _CYCLE_DAYS:
        ordinal = 23 * _CYCLE_DAYS + ordinal % _CYCLE_DAYS
    return datetime.datetime.fromordinal(ordinal) + datetime.timedelta(seconds=rest // SECOND)


def _offset_of(moment: datetime.datetime) -> int:
    return int((moment.utcoffset() or datetime.timedelta()).total_seconds())


def _unit(amount: int, letter: str) -> str:
    return f"{amount}{letter}" if amount else ""


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds % SECOND:09}".rstrip("0").rstrip(".")
