"""What `value.name` means. Names are looked up in contexts and in the tables here, never on a Python object."""

from collections.abc import Callable
from typing import Any

from orchestrator.expressions import numbers
from orchestrator.expressions.kinds import Range
from orchestrator.expressions.scope import Evaluation
from orchestrator.expressions.temporal import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Date,
    DateTime,
    DaysDuration,
    MonthsDuration,
    Time,
)


def _part(total: int, unit: int, larger_unit: int | None = None) -> int:
    """Every part of a negative duration is negative."""
    size = (abs(total) % larger_unit if larger_unit else abs(total)) // unit
    return -size if total < 0 else size


_PROPERTIES: dict[type, dict[str, Callable[[Any], Any]]] = {
    Date: {
        "year": lambda date: date.year,
        "month": lambda date: date.month,
        "day": lambda date: date.day,
        "weekday": lambda date: date.twin.isoweekday(),
    },
    Time: {
        "hour": lambda time: time.nanoseconds // HOUR,
        "minute": lambda time: time.nanoseconds % HOUR // MINUTE,
        "second": lambda time: numbers.divide(time.nanoseconds % MINUTE, SECOND),
        "time offset": lambda time: None if time.offset is None else DaysDuration(time.offset * SECOND),
        "timezone": lambda time: time.zone,
    },
    DaysDuration: {
        "days": lambda duration: _part(duration.nanoseconds, DAY),
        "hours": lambda duration: _part(duration.nanoseconds, HOUR, DAY),
        "minutes": lambda duration: _part(duration.nanoseconds, MINUTE, HOUR),
        "seconds": lambda duration: numbers.divide(_part(duration.nanoseconds, 1, MINUTE), SECOND),
    },
    MonthsDuration: {
        "years": lambda duration: _part(duration.months, 12),
        "months": lambda duration: _part(duration.months, 1, 12),
    },
    Range: {
        "start": lambda interval: interval.start,
        "end": lambda interval: interval.end,
        "start included": lambda interval: interval.start_included,
        "end included": lambda interval: interval.end_included,
    },
}


def property_of(value: Any, name: str, evaluation: Evaluation, depth: int = 0) -> Any:
    if type(value) is dict:
        return value.get(name)
    if type(value) is list:
        depth = evaluation.descend(depth, len(value))
        return [property_of(item, name, evaluation, depth) for item in value]
    if type(value) is DateTime:
        value = value.date if name in _PROPERTIES[Date] else value.time
    read = _PROPERTIES.get(type(value), {}).get(name)
    return read(value) if read else None
