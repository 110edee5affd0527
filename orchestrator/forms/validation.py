"""Whether one field's value keeps its rules. Each refusal is a sentence for the person who has typed it."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import regex

from orchestrator.expressions import Environment, Expression
from orchestrator.forms.definitions import TEXTS, TIMES, Component, Type
from orchestrator.forms.templates import as_text
from orchestrator.wording import counted

PATTERN_SECONDS = 0.2
NUMBER = regex.compile(r"[-+]?([0-9]{1,100}(\.[0-9]{0,100})?|\.[0-9]{1,100})([eE][-+]?[0-9]{1,2})?")

Compute = Callable[[Expression | None], Any]

_FORMATS = {
    "email": (r"^[^@\s]+@[^@\s.]+(\.[^@\s.]+)+\Z", "Enter an email address, such as name@example.com."),
    "phone": (r"^(\+|00)[1-9]([ ()./-]{0,2}[0-9]){5,14}\Z", "Enter a phone number with its country code, such as +44."),
}
_EXAMPLES = {
    Type.DATE: "a date, such as 2030-01-31",
    Type.TIME: "a time, such as 14:30",
    Type.DATETIME: "a date and a time, such as 2030-01-31T14:30",
}


class Option(NamedTuple):
    label: str
    value: Any


class Refused(Exception):
    """Its text says what to enter instead."""


def is_empty(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def is_same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def checked(field: Component, value: Any, options: Sequence[Option], compute: Compute, environment: Environment) -> Any:
    """The value as it is stored. Raises `Refused`."""
    kind = field.type
    if kind is Type.CHECKBOX:
        _require(isinstance(value, bool | None), "This must be true or false.")
        _require(value or not field.rules.required, "Tick this to go on.")
        return bool(value)
    if is_empty(value):
        _require(not field.rules.required, "This is required.")
        return [] if kind is Type.CHECKLIST else "" if kind in TEXTS and value == "" else None
    if kind in TEXTS:
        return _text(field, value, compute)
    if kind is Type.NUMBER:
        return _number(field, value, compute)
    if kind in TIMES:
        return _time(field, value, environment)
    chosen = value if kind is Type.CHECKLIST else [value]
    _require(isinstance(chosen, list), "This must be a list of options.")
    for each in chosen:
        _require(any(is_same(each, option.value) for option in options), "Choose one of the options.")
    if kind is Type.CHECKLIST:
        check_length(field, len(chosen), "option", compute)
    return value


def check_length(field: Component, length: int, noun: str, compute: Compute) -> None:
    if _is_number(least := compute(field.rules.min_length)):
        _require(length >= least, f"This needs at least {counted(int(least), noun)}.")
    if _is_number(most := compute(field.rules.max_length)):
        _require(length <= most, f"This can have at most {counted(int(most), noun)}.")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise Refused(message)


def _is_number(value: Any) -> bool:
    return type(value) in (int, Decimal)


def _text(field: Component, value: Any, compute: Compute) -> str:
    _require(isinstance(value, str) or _is_number(value), "This must be text.")
    text, rules = as_text(value), field.rules
    check_length(field, len(text), "character", compute)
    if rules.format:
        _require(_matches(_FORMATS[rules.format][0], text), _FORMATS[rules.format][1])
    if rules.pattern:
        _require(_matches(rules.pattern, text), rules.pattern_message or "This is not in the expected format.")
    return text


def _matches(pattern: str, text: str) -> bool:
    with suppress(TimeoutError):
        return regex.search(pattern, text, timeout=PATTERN_SECONDS) is not None
    return False


def _number(field: Component, value: Any, compute: Compute) -> int | Decimal | str:
    is_written = isinstance(value, str) and NUMBER.fullmatch(value.strip())
    _require(_is_number(value) or is_written, "Enter a number, such as 1250 or 12.5.")
    number, rules = Decimal(value), field.rules
    exact = Fraction(number)
    for limit, holds, words in (
        (rules.minimum, operator.ge, "of at least"),
        (rules.maximum, operator.le, "of at most"),
        (rules.above, operator.gt, "above"),
        (rules.below, operator.lt, "below"),
    ):
        if _is_number(bound := compute(limit)):
            _require(holds(number, bound), f"Enter a number {words} {as_text(bound)}.")
    if (digits := rules.decimal_digits) is not None:
        wanted = f"a number with at most {counted(digits, 'decimal place')}" if digits else "a whole number"
        _require((exact * 10 ** min(digits, 1000)).denominator == 1, f"Enter {wanted}.")
    if _is_number(step := compute(rules.step)) and step:
        _require(exact % Fraction(step) == 0, f"Enter a multiple of {as_text(step)}.")
    if field.stored_as == "string":
        return as_text(number)
    return int(exact) if exact.denominator == 1 else number


def _time(field: Component, value: Any, environment: Environment) -> str:
    """A time without an offset is in the engine's zone."""
    now = environment.now.astimezone(environment.zone)
    try:
        moment = moment_of(field.type, value, environment)
        stored = moment.astimezone(UTC) if field.stored_as == "utc_normalized" else moment
    except (ValueError, TypeError, OverflowError):
        raise Refused(f"Enter {_EXAMPLES[field.type]}.") from None
    if field.rules.not_past and field.type is not Type.TIME:
        _require(moment.date() >= now.date(), "Enter a date that is not in the past.")
    if field.type is Type.DATE:
        return moment.date().isoformat()
    stored = stored.replace(tzinfo=None) if field.stored_as == "no_timezone" else stored
    text = stored.isoformat(timespec="seconds").replace("+00:00", "Z")
    return text.partition("T")[2] if field.type is Type.TIME else text


def moment_of(kind: Type, value: Any, environment: Environment) -> datetime:
    """In the engine's zone. A time of day is today's, and a date begins at midnight."""
    zone, text = environment.zone, str.strip(value)
    if kind is Type.TIME:
        moment = datetime.combine(environment.now.astimezone(zone).date(), time.fromisoformat(text))
    elif kind is Type.DATE:
        moment = datetime.combine(datetime.fromisoformat(text).date(), time())
    elif len(text) <= len(date.max.isoformat()):
        raise ValueError("It has no time.")
    else:
        moment = datetime.fromisoformat(text)
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
