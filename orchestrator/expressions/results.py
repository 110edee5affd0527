"""Values on their way in from Python, and out to storage or to Python."""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.kinds import Range, kind_of
from orchestrator.expressions.numbers import WIDE, simplest
from orchestrator.expressions.temporal import Date, DateTime, DaysDuration, Temporal
from orchestrator.expressions.temporal_text import write_elapsed, write_iso
from orchestrator.settings import Limits


def to_json(value: Any, limits: Limits) -> Any:
    """A result as JSON that can be stored: whole numbers are `int`, and temporal values ISO 8601 text."""
    return _Copy(limits, json_scalar).of(value, 0)


def to_schedule(value: Any, limits: Limits) -> Any:
    """Like `to_json`, for a timer. There P1D is a calendar day, while a FEEL duration's day is always 24 hours."""
    return write_elapsed(value) if isinstance(value, DaysDuration) else to_json(value, limits)


def to_python(value: Any, limits: Limits, decimals: bool) -> Any:
    def scalar(item: Any) -> Any:
        if isinstance(item, Temporal | Range):
            return item
        item = json_scalar(item)
        if type(item) is Decimal and not decimals and isfinite(approximation := float(item)):
            return approximation
        return item

    return _Copy(limits, scalar).of(value, 0)


def from_python(value: Any, max_nesting: int = Limits().max_nesting) -> Any:
    """A float counts as the number that it prints as."""
    if value is None or type(value) in (bool, int, str) or isinstance(value, Temporal | Range):
        return value
    if isinstance(value, Mapping | list | tuple):
        if max_nesting < 0:
            raise ExpressionError("a variable is nested too deeply, or contains itself")
        if not isinstance(value, Mapping):
            return [from_python(item, max_nesting - 1) for item in value]
        if not all(isinstance(key, str) for key in value):
            raise ExpressionError("a variable has a key that is not a string")
        return {key: from_python(item, max_nesting - 1) for key, item in value.items()}
    return _scalar_from_python(value)


def _scalar_from_python(value: Any) -> Any:
    match value:
        case str():
            return str.__str__(value)
        case UUID():
            return str(value)
        case int():
            return int(value)
        case float() | Decimal():
            number = Decimal(float.__repr__(value) if isinstance(value, float) else value)
            if not number.is_finite():
                raise ExpressionError("a variable is NaN or infinite")
            return number
        case datetime.datetime():
            return DateTime.from_python(value)
        case datetime.date():
            return Date(value.year, value.month, value.day)
        case datetime.time():
            return DateTime.from_python(datetime.datetime.combine(datetime.date(2000, 1, 1), value)).time_of_day
        case datetime.timedelta():
            return DaysDuration(value // datetime.timedelta(microseconds=1) * 1000)
    raise ExpressionError(f"a variable of the Python type {type(value).__name__} cannot be used")


def json_scalar(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is Decimal:
        return simplest(WIDE.normalize(value))
    if isinstance(value, Temporal):
        return write_iso(value)
    raise ExpressionError(f"the result holds a {kind_of(value)}, which cannot be stored as JSON")


class _Copy:
    """Copies a value, and gives up once its JSON is certain to be too large: shared parts count every time."""

    def __init__(self, limits: Limits, scalar: Callable[[Any], Any]) -> None:
        self._limits = limits
        self._scalar = scalar
        self._bytes_left = limits.max_payload_bytes

    def of(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            self._count(len(value))
        elif kind is int:
            if value.bit_length() > 64:
                self._count(value.bit_length() // 4)
        elif kind is list:
            self._enter(depth, 2 * len(value))
            return [self.of(item, depth + 1) for item in value]
        elif kind is dict:
            self._enter(depth, 4 * len(value) + sum(map(len, value)))
            return {key: self.of(item, depth + 1) for key, item in value.items()}
        elif value is not None and kind is not bool:
            value = self._scalar(value)
            if type(value) is int or type(value) is str:
                return self.of(value, depth)
        return value

    def _enter(self, depth: int, size: int) -> None:
        if depth >= self._limits.max_nesting:
            raise ExpressionError(f"the result is nested more deeply than {self._limits.describe('max_nesting')}")
        self._count(size)

    def _count(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ExpressionError(f"the result is larger than {self._limits.describe('max_payload_bytes')}")
