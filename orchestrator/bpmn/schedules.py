"""When timers are due: durations, dates, repeating intervals and cron. Every result is in UTC.

A cycle keeps no counter. Its occurrences follow from its text and the time at which it was armed, so it cannot drift,
and those that lie before the arming, or were missed during downtime, count as used.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from heapq import merge
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from orchestrator.bpmn.definitions import CronDialect, TimerKind
from orchestrator.bpmn.durations import Duration, ScheduleError, guess_duration, is_duration, moment_of, out_of_range
from orchestrator.bpmn.quoting import quoted

_ZONE_SUFFIX = re.compile(r"(?:\[([\w/+-]{1,64})\]|@([\w/+-]{1,64}))$", re.ASCII)
_REPEATS = re.compile(r"R(-1|\d{0,18})/", re.ASCII | re.IGNORECASE)
# A slash before a date or a duration, as opposed to one in the name of a zone.
_PART_SEPARATOR = re.compile(r"/(?=\d|[-+]?P[-+\dT])", re.IGNORECASE)
_WEEKDAY = re.compile(r"(?<![#/\d])\d+")  # Not the week after a #, nor the step after a slash.
_WEEKDAY_NUMBERS = {name: str(day) for day, name in enumerate(("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))}
_OPEN_STEP = re.compile(r"(?<![-\w])(\w+)/")
_LONGEST_CRON = 1000
_CRON_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def first_due(kind: TimerKind, text: str, armed_at: datetime, zone: ZoneInfo) -> datetime | None:
    """When a timer first fires. A date or a duration may lie in the past, a cycle never. None if it does not fire."""
    text = text.strip()
    if kind is TimerKind.CYCLE:
        if _REPEATS.match(text):
            return _parse_interval(text, armed_at, zone).first_from(armed_at)
        return _next_cron(text, zone, armed_at)
    if _REPEATS.match(text):
        raise ScheduleError(f"{quoted(text)} is a cycle, not a {kind}. Make the timer a cycle.")
    if kind is TimerKind.DATE:
        return parse_moment(text, zone)
    if re.match(r"\d{4}-\d\d-\d\d", text):
        raise ScheduleError(f"{quoted(text)} is a date, not a duration. Make the timer a date.")
    return Duration.parse(text).after(armed_at, zone)


def single_due(kind: TimerKind, text: str, armed_at: datetime, zone: ZoneInfo) -> datetime | None:
    """Like `first_due`, for an event that fires only once.

    A cycle whose occurrences have all passed is due at once, as a past date is, or its track would wait for ever.
    """
    due = first_due(kind, text, armed_at, zone)
    if due is None and _parse_interval(text.strip(), armed_at, zone).count != 0:
        return armed_at.astimezone(UTC)
    return due


def next_due(text: str, armed_at: datetime, zone: ZoneInfo, after: datetime) -> datetime | None:
    """A cycle's first occurrence strictly after `after`. None if it has no more."""
    text = text.strip()
    if _REPEATS.match(text):
        interval = _parse_interval(text, armed_at, zone)
        return interval.first_from(armed_at) if after < armed_at else interval.first_after(after)
    return _next_cron(text, zone, max(armed_at.astimezone(UTC), after.astimezone(UTC)))


def due_date_kind(text: str) -> TimerKind:
    """A user task's due date may be either a date or a duration from now."""
    return TimerKind.DURATION if text.strip().lstrip("-").upper().startswith("P") else TimerKind.DATE


def parse_moment(text: str, zone: ZoneInfo) -> datetime:
    """An ISO 8601 date, or date and time. An offset counts before a named zone, and that before `zone`."""
    return _resolve(*_parse_written(text.strip(), zone))


def _parse_written(text: str, zone: ZoneInfo) -> tuple[datetime, ZoneInfo]:
    """The time as it is written, with or without an offset, and the zone whose calendar applies to it."""
    suffix = _ZONE_SUFFIX.search(text[-80:])
    try:
        written = datetime.fromisoformat(text.removesuffix(suffix[0] if suffix else "").upper())
    except ValueError:
        if is_duration(text):
            raise ScheduleError(f"{quoted(text)} is a duration, not a date. Make the timer a duration.") from None
        raise ScheduleError(f"{quoted(text)} is not an ISO 8601 date. Write one like 2031-07-01T12:00:00Z.") from None
    if not suffix:
        return written, zone
    name = suffix[1] or suffix[2]
    try:
        return written, ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ScheduleError(f"{quoted(name)} is not a time zone. Write one like Europe/Berlin.") from None


def _resolve(written: datetime, zone: ZoneInfo) -> datetime:
    try:
        return written.astimezone(UTC) if written.tzinfo else moment_of(written, zone)
    except OverflowError:
        raise out_of_range() from None


@dataclass(frozen=True, slots=True)
class _Interval:
    """Occurrence n is `start` + n * `step`, for `count` numbers from `first_number` on."""

    start: datetime  # Without an offset it is a wall time, which keeps its hour even if the first day skips that.
    step: Duration
    zone: ZoneInfo
    first_number: int
    count: int | None
    end: datetime | None

    def first_from(self, moment: datetime) -> datetime | None:
        """The first occurrence at or after a moment."""
        first = self._due(self.first_number)
        if first is None or first >= moment:
            return first
        try:
            return self.first_after(moment.astimezone(UTC) - timedelta.resolution)
        except ScheduleError:  # Past the end of the calendar.
            return None

    def first_after(self, moment: datetime) -> datetime | None:
        # Months and days have no fixed length to divide by, so double the number and then bisect.
        low, high = self.first_number, self.first_number
        while self._has_passed(high, moment):
            low, high = high + 1, 2 * high + 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self._has_passed(middle, moment) else (low, middle)
        return self._due(low)

    def _has_passed(self, number: int, moment: datetime) -> bool:
        try:
            due = self._due(number)
        except ScheduleError:  # Beyond the calendar, and so later than any moment.
            return False
        return due is not None and due <= moment

    def _due(self, number: int) -> datetime | None:
        if self.count is not None and number >= self.first_number + self.count:
            return None
        add = self.step.after if self.start.tzinfo else self.step.after_wall_time
        due = add(self.start, self.zone, number)
        return due if self.end is None or due <= self.end else None


def _parse_interval(text: str, armed_at: datetime, zone: ZoneInfo) -> _Interval:
    """Read Rn/step, Rn/start/step, Rn/step/end, Rn/start/step/end or Rn/start/second occurrence."""
    repeats, rest = text.split("/", 1)
    count = None if repeats[1:] in ("", "-1") else int(repeats[1:])
    parts = _PART_SEPARATOR.split(rest, maxsplit=3)
    start, first_number = armed_at, 1
    if len(parts) > 1 and parts[0][:1].isdigit():
        (start, zone), first_number = _parse_written(parts.pop(0), zone), 0
    if len(parts) > 2:
        raise ScheduleError(f"{quoted(text)} has too many parts. Write one like R3/PT10M or R/2031-07-01T09:00/P1D.")
    if first_number == 0 and re.match(r"\d{4}-", parts[0]):
        step = Duration(elapsed=parse_moment(parts[0], zone) - _resolve(start, zone))
    else:
        step = Duration.parse(parts[0])

    if step.months < 0 or step.days < 0 or step.elapsed < timedelta():
        raise ScheduleError(f"{quoted(text)} repeats backwards. Give it a positive interval.")
    if count is None and step == Duration():
        raise ScheduleError(f"{quoted(text)} repeats for ever without a pause. Give it an interval, as in R/PT1M.")
    end = parse_moment(parts[1], zone) if len(parts) == 2 else None
    return _Interval(start, step, zone, first_number, count, end)


def standard_cron(text: str, dialect: CronDialect | None) -> str:
    """The same schedule in our own spelling. Any other text stays as it is."""
    fields = text.split()
    if dialect is None or len(fields) < 6 or len(text) > _LONGEST_CRON:
        return text
    if dialect is CronDialect.SPRING and not fields[3].startswith(("*", "?")) and fields[5][0] not in "*?+":
        fields[5] = f"+{fields[5]}"
    # A 0 shows that the author did not count as Quartz does.
    elif dialect is CronDialect.QUARTZ and all(
        len(day) == 1 and "1" <= day <= "7" for day in _WEEKDAY.findall(fields[5])
    ):
        weekdays = _WEEKDAY.sub(lambda day: str(int(day[0]) - 1), fields[5])
        fields[5] = "6" if weekdays == "L" else _OPEN_STEP.sub(r"\1-6/", weekdays)  # Its week ends on Saturday.
        fields[5] = ",".join(map(_within_week, fields[5].split(",")))
    return text if fields == text.split() else " ".join(fields)


def _within_week(days: str) -> str:
    """Quartz lets a range pass the end of the week, as in FRI-MON."""
    ends = [_WEEKDAY_NUMBERS.get(each, each) for each in days.upper().split("-")]
    wraps = len(ends) == 2 and all(each.isdigit() for each in ends) and ends[0] > ends[1]
    return f"{ends[0]}-6,0-{ends[1]}" if wraps else days


def _matches(fields: list[str], wall_time: datetime) -> CronSim:
    """A + before the weekday asks for days that match both it and the day of the month, instead of either."""
    matches = CronSim(" ".join([*fields[:-1], fields[-1].removeprefix("+")]), wall_time)
    matches.day_and |= fields[-1].startswith("+")
    return matches


def _next_cron(text: str, zone: ZoneInfo, after: datetime) -> datetime:
    fields = _cron_fields(text)
    try:
        for due in _cron_times(fields, after, zone):
            if due > after:
                return due
    except CronSimError as error:
        raise ScheduleError(
            f"{quoted(text)} is not a cron expression: {str(error).lower()}. Write one like 0 9 * * MON-FRI."
        ) from None
    except (OverflowError, ValueError):
        raise out_of_range() from None
    raise ScheduleError(f"{quoted(text)} names a day that never comes. Check its day and month.")


def _cron_times(fields: list[str], after: datetime, zone: ZoneInfo) -> Iterator[datetime]:
    """Occurrences in order, from `after` or a little earlier. Changes of the clocks count as in Debian's cron.

    A fixed hour fires once for each wall time, even for one that the clocks skip or repeat. A wildcard hour fires
    whenever the clocks show a match: twice in the hour that repeats, and never in the one that is skipped.
    """
    # cronsim is given wall time, because it follows these rules only with five fields and changes of whole hours.
    local = after.astimezone(zone)
    wall_time = local.replace(tzinfo=None, fold=0)
    matches = _matches(fields, wall_time)
    if not (fields[-4].startswith(("*", "0/")) or len(matches.hours) == 24):
        return (moment_of(each, zone) for each in matches)
    set_back = local.replace(fold=1).astimezone(UTC) - after  # Not zero in the first pass of a repeated hour.
    second_pass = _matches(fields, wall_time - set_back)
    return merge(_shown(matches, zone, fold=0), _shown(second_pass, zone, fold=1))


def _shown(wall_times: Iterable[datetime], zone: ZoneInfo, *, fold: int) -> Iterator[datetime]:
    """When the clocks show these times, leaving out those that they skip."""
    for wall_time in wall_times:
        moment = wall_time.replace(tzinfo=zone, fold=fold).astimezone(UTC)
        if moment.astimezone(zone).replace(tzinfo=None) == wall_time:
            yield moment


def _cron_fields(text: str) -> list[str]:
    fields = _CRON_MACROS.get(text.lower(), text).replace("?", "*").split(maxsplit=7)
    if fields[6:] == ["*"]:  # Quartz's field for the year.
        fields.pop()
    if len(fields) in (5, 6) and len(text) <= _LONGEST_CRON and text.isascii():
        return fields
    interval = text if is_duration(text) else guess_duration(text.lower().removeprefix("every "))
    remedy = f"Write R/{interval}." if interval else "Write one like R3/PT10M, or cron with five or six fields."
    raise ScheduleError(f"{quoted(text)} is neither an ISO 8601 cycle nor a cron expression. {remedy}")
