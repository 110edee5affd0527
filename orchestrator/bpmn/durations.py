"""ISO 8601 durations, and the calendar arithmetic that adds them.

Years, months, weeks and days move the wall clock of a zone, so P1D is 23 hours on the day that summer time begins.
Hours, minutes and seconds are elapsed time.
"""

import calendar
import math
import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Self
from zoneinfo import ZoneInfo

from orchestrator.bpmn.quoting import quoted
from orchestrator.errors import OrchestratorError

_NUMBER = r"([-+]?\d{1,20}(?:[.,]\d{1,20})?)"
_DURATION = re.compile(
    r"([-+]?)P(?!$)(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?!$)(?:#H)?(?:#M)?(?:#S)?)?".replace("#", _NUMBER),
    re.ASCII | re.IGNORECASE,
)
_SPOKEN_PART = re.compile(r"(\d{1,20}(?:\.\d{1,9})?) ?([a-z]+)[ ,]*(?:and )?", re.ASCII)
# In the order in which a duration lists them: the designator, whether it follows the T, and what people write.
_SPOKEN_UNITS = (
    ("Y", False, {"y", "yr", "year"}),
    ("M", False, {"mo", "month"}),
    ("W", False, {"w", "wk", "week"}),
    ("D", False, {"d", "day"}),
    ("H", True, {"h", "hr", "hour"}),
    ("M", True, {"m", "min", "minute"}),
    ("S", True, {"s", "sec", "second"}),
)


class ScheduleError(OrchestratorError):
    """A text is not a duration, date or cycle, or names a time that the calendar does not have."""


@dataclass(frozen=True, slots=True)
class Duration:
    months: int = 0
    days: int = 0
    elapsed: timedelta = timedelta()

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.strip()
        match = _DURATION.fullmatch(text)
        if not match:
            remedy = f"Write {guess}." if (guess := guess_duration(text)) else "Write one like PT15M or P1DT12H."
            raise ScheduleError(f"{quoted(text)} is not an ISO 8601 duration. {remedy}")
        sign = -1 if match[1] == "-" else 1
        years, months, weeks, days, hours, minutes, seconds = (
            sign * Fraction(number.replace(",", ".")) if number else 0 for number in match.groups()[1:]
        )
        months += 12 * years
        days += 7 * weeks
        if months != int(months):
            raise ScheduleError(f"{quoted(text)} has a fraction of a month, which has no fixed length. Use days.")
        seconds += 60 * minutes + 3600 * hours + 86400 * (days - int(days))
        try:
            # Rounding up keeps a timer from firing early.
            return cls(int(months), int(days), timedelta(microseconds=math.ceil(seconds * 10**6)))
        except OverflowError:
            raise ScheduleError(f"{quoted(text)} reaches outside the years 1 to 9999. Shorten it.") from None

    def after(self, moment: datetime, zone: ZoneInfo, times: int = 1) -> datetime:
        """`moment` plus `times` this duration, in UTC. A day that the month lacks becomes its last."""
        try:
            if times and (self.months or self.days):
                return self.after_wall_time(moment.astimezone(zone).replace(tzinfo=None), zone, times)
            return moment.astimezone(UTC) + self.elapsed * times
        except OverflowError:
            raise out_of_range() from None

    def after_wall_time(self, wall_time: datetime, zone: ZoneInfo, times: int) -> datetime:
        """Like `after`, from a reading of the zone's clocks, which may be one that they skip."""
        try:
            year, month = divmod(wall_time.year * 12 + wall_time.month - 1 + self.months * times, 12)
            day = min(wall_time.day, calendar.monthrange(year, month + 1)[1])
            moved = wall_time.replace(year=year, month=month + 1, day=day) + timedelta(days=self.days * times)
            return moment_of(moved, zone) + self.elapsed * times
        except (OverflowError, ValueError):
            raise out_of_range() from None


def moment_of(wall_time: datetime, zone: ZoneInfo) -> datetime:
    """When the zone's clocks first show a time, or, if they skip it, when the gap ends. In UTC."""
    first, second = (wall_time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first <= second:
        return first
    # In a gap the two readings lie on either side of the change of offset, which falls on a whole second.
    before = second.replace(microsecond=0)
    offset = before.astimezone(zone).utcoffset()

    def has_changed(seconds: int) -> bool:
        return (before + timedelta(seconds=seconds)).astimezone(zone).utcoffset() != offset

    gap = range(math.ceil((first - before).total_seconds()) + 1)
    return before + timedelta(seconds=bisect_left(gap, True, key=has_changed))


def is_duration(text: str) -> bool:
    return _DURATION.fullmatch(text) is not None


def guess_duration(text: str) -> str | None:
    """The ISO 8601 spelling of what "15 minutes", "1h 30m" or "P2H" probably means."""
    spoken = re.sub(r"^p?t?|(?<=\d[a-z])t(?=\d)", "", text[:100].lower())
    if _SPOKEN_PART.sub("", spoken):
        return None
    amounts = {unit.removesuffix("s") if len(unit) > 2 else unit: n for n, unit in _SPOKEN_PART.findall(spoken)}
    date, time = (
        [
            amounts[name] + letter
            for letter, timed, names in _SPOKEN_UNITS
            if timed is half
            for name in names & {*amounts}
        ]
        for half in (False, True)
    )
    guess = "P" + "".join(date) + ("T" if time else "") + "".join(time)
    return guess if len(date) + len(time) == len(amounts) and is_duration(guess) else None


def out_of_range() -> ScheduleError:
    return ScheduleError("The time lies outside the years 1 to 9999. Choose a nearer one.")
