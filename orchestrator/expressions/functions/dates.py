"""Functions that make and read dates, times and durations."""

from orchestrator.expressions import numbers
from orchestrator.expressions.arithmetic import Duration
from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.numbers import Number
from orchestrator.expressions.results import to_schedule
from orchestrator.expressions.scope import Evaluation
from orchestrator.expressions.temporal import (
    HOUR,
    MINUTE,
    SECOND,
    Date,
    DateTime,
    DaysDuration,
    MonthsDuration,
    Time,
    days_in_month,
    midnight,
)
from orchestrator.expressions.temporal_text import (
    MAX_OFFSET,
    is_zone,
    read_date,
    read_date_time,
    read_duration,
    read_offset,
    read_time,
)

# `calendar` has these too, but in the language of the machine's locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAY = "date|date and time"
_DURATION = "days and time duration|years and months duration"
_READING_STEPS = 10


def _date_of(value: Date | DateTime) -> Date:
    return value.date if isinstance(value, DateTime) else value


@built_in(f"date(from: string|{_DAY})")
def _date(evaluation: Evaluation, value: str | Date | DateTime) -> Date | None:
    evaluation.spend(_READING_STEPS)
    return read_date(value) if isinstance(value, str) else _date_of(value)


@built_in("date(year: number, month: number, day: number)")
def _date_from_parts(evaluation: Evaluation, *parts: Number) -> Date | None:
    year, month, day = map(numbers.whole, parts)
    return None if year is None or month is None or day is None else Date(year, month, day)


@built_in(f"time(from: string|time|{_DAY})")
def _time(evaluation: Evaluation, value: str | Time | Date | DateTime) -> Time | None:
    evaluation.spend(_READING_STEPS)
    if isinstance(value, str):
        return read_time(value)
    return value if isinstance(value, Time) else (midnight(value) if isinstance(value, Date) else value).time_of_day


@built_in("time(hour: number, minute: number, second: number, offset?: days and time duration|null)")
def _time_from_parts(
    evaluation: Evaluation, hour: Number, minute: Number, second: Number, shift: DaysDuration | None
) -> Time | None:
    if hour not in range(24) or minute not in range(60) or not 0 <= second < 60:
        return None
    offset = shift.nanoseconds // SECOND if shift else None
    if abs(offset or 0) > MAX_OFFSET:
        return None
    return Time(int(hour) * HOUR + int(minute) * MINUTE + int(numbers.WIDE.multiply(second, SECOND)), offset)


@built_in(f"date and time(from: string|{_DAY})")
def _date_and_time(evaluation: Evaluation, value: str | Date | DateTime) -> DateTime | None:
    evaluation.spend(_READING_STEPS)
    if isinstance(value, str):
        return read_date_time(value)
    return DateTime(value, Time(0)) if isinstance(value, Date) else value


@built_in(f"date and time(date: {_DAY}, time: time)")
def _combine(evaluation: Evaluation, date: Date | DateTime, time: Time) -> DateTime:
    evaluation.spend(_READING_STEPS)
    return DateTime.of(_date_of(date), time)


@built_in("date and time(date: date and time, timezone: string)")
def _in_zone(evaluation: Evaluation, moment: DateTime, zone: str) -> DateTime | None:
    """A local date and time is taken to be in the configured zone."""
    evaluation.spend(_READING_STEPS)
    if moment.time.offset is None:
        moment = DateTime.of(moment.date, Time(moment.time.nanoseconds, None, evaluation.environment.zone.key))
    if (offset := read_offset(zone)) is not None:
        return DateTime.at(moment.instant, offset, None)
    return DateTime.at(moment.instant, None, zone) if is_zone(zone) else None


@built_in(f"duration(from: string|{_DURATION})")
def _duration(evaluation: Evaluation, value: str | Duration) -> Duration | None:
    evaluation.spend(_READING_STEPS)
    return read_duration(value) if isinstance(value, str) else value


@built_in(f"years and months duration(from: {_DAY}, to: {_DAY})")
def _whole_months(evaluation: Evaluation, start: Date | DateTime, end: Date | DateTime) -> MonthsDuration:
    first, last = _date_of(start), _date_of(end)
    months = (last.year - first.year) * 12 + last.month - first.month
    if months > 0 and last.day < first.day:
        months -= 1
    elif months < 0 and last.day > first.day:
        months += 1
    return MonthsDuration(months)


@built_in("now()")
def _now(evaluation: Evaluation) -> DateTime:
    evaluation.spend(_READING_STEPS)
    return DateTime.from_python(evaluation.environment.now.astimezone(evaluation.environment.zone))


@built_in("today()")
def _today(evaluation: Evaluation) -> Date:
    return _now(evaluation).date


@built_in(f"day of week(date: {_DAY})")
def _day_of_week(evaluation: Evaluation, value: Date | DateTime) -> str:
    return _WEEKDAYS[_date_of(value).twin.weekday()]


@built_in(f"day of year(date: {_DAY})")
def _day_of_year(evaluation: Evaluation, value: Date | DateTime) -> int:
    return _date_of(value).twin.timetuple().tm_yday


@built_in(f"week of year(date: {_DAY})")
def _week_of_year(evaluation: Evaluation, value: Date | DateTime) -> int:
    return _date_of(value).twin.isocalendar().week


@built_in(f"month of year(date: {_DAY})")
def _month_of_year(evaluation: Evaluation, value: Date | DateTime) -> str:
    return _MONTHS[_date_of(value).month - 1]


@built_in(f"last day of month(date: {_DAY})")
def _last_day_of_month(evaluation: Evaluation, value: Date | DateTime) -> Date:
    date = _date_of(value)
    return Date(date.year, date.month, days_in_month(date.year, date.month))


@built_in(f"cycle(interval: {_DURATION})")
def _endless_cycle(evaluation: Evaluation, interval: Duration) -> str:
    return f"R/{to_schedule(interval, evaluation.environment.limits)}"


@built_in(f"cycle(repetitions: number, interval: {_DURATION})")
def _cycle(evaluation: Evaluation, repetitions: Number, interval: Duration) -> str:
    """The text of a timer cycle."""
    return f"R{numbers.truncated(repetitions)}/{to_schedule(interval, evaluation.environment.limits)}"
