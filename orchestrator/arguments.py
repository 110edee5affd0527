"""Checking the plain arguments of a call, wherever it comes from."""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

from orchestrator.bpmn.durations import Duration, ScheduleError
from orchestrator.bpmn.schedules import parse_moment
from orchestrator.engine.events.keys import key_text
from orchestrator.errors import InvalidInput
from orchestrator.settings import Limits
from orchestrator.values import checked, is_lazy

Span = timedelta | Duration


def text(value: object, what: str, limits: Limits) -> str:
    """A name, id or key. Numbers, dates, UUIDs and lazy strings stand for their text."""
    if isinstance(value, int | float | Decimal | date | UUID) or is_lazy(value):
        value = checked({"": value}, what, limits)[""]
    found = key_text(value)
    if found is None:
        kind = "empty" if value == "" else type(value).__name__
        raise InvalidInput(f"{what} must be text or a number, not {'None' if value is None else kind}.")
    if len(found) > limits.max_name_length:
        raise InvalidInput(f"{what} has more characters than {limits.describe('max_name_length')}.")
    return str.__str__(found)


def optional_text(value: object, what: str, limits: Limits) -> str | None:
    return None if value is None else text(value, what, limits)


def span(value: object, what: str) -> Span:
    """A duration: a timedelta, seconds, or ISO 8601 text."""
    wanted = f"{what} must be a timedelta, a number of seconds or an ISO 8601 duration such as PT15M"
    try:
        if isinstance(value, str):
            return Duration.parse(value)
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool) and math.isfinite(value):
            return timedelta(seconds=float(value))
    except ScheduleError:
        raise InvalidInput(f"{wanted}, not {str(value)[:40]!r}.") from None
    except ValueError:  # A signalling NaN.
        pass
    except OverflowError:
        raise InvalidInput(f"{what} is too long.") from None
    if not isinstance(value, timedelta):
        raise InvalidInput(f"{wanted}, not {type(value).__name__}.")
    return value


def shifted(moment: datetime, duration: Span, what: str, zone: ZoneInfo, direction: int = 1) -> datetime:
    try:
        if isinstance(duration, timedelta):
            result = moment + duration * direction
        else:
            result = duration.after(moment, zone, direction)
    except (OverflowError, ScheduleError):
        raise InvalidInput(f"{what} is too long.") from None
    if (result - moment) * direction < timedelta(0):
        raise InvalidInput(f"{what} must not be negative.")
    return _storable(result, what)


def moment(value: object, what: str, zone: ZoneInfo) -> datetime:
    """An aware datetime, or ISO 8601 text."""
    if isinstance(value, str):
        try:
            return _storable(parse_moment(value, zone), what)
        except ScheduleError as error:
            raise InvalidInput(f"{what}: {error}") from None
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise InvalidInput(f"{what} must be a datetime with a time zone.")
    return _storable(value, what)


def _storable(value: datetime, what: str) -> datetime:
    if not 1 < value.year < 9999:
        raise InvalidInput(f"{what} lies outside the years 2 to 9998.")
    return value
