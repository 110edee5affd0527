"""FEEL's arithmetic, as a table of operand types. Any other combination is null."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from orchestrator.expressions import numbers
from orchestrator.expressions.comparison import place
from orchestrator.expressions.numbers import Number
from orchestrator.expressions.scope import Evaluation
from orchestrator.expressions.temporal import (
    DAY,
    Date,
    DateTime,
    DaysDuration,
    MonthsDuration,
    OutOfRange,
    Time,
    midnight,
)

Operator = Callable[[Any, Any, Evaluation], Any]
Duration = DaysDuration | MonthsDuration
Rules = dict[tuple[type, type], Callable[[Any, Any], Any]]

_NUMBERS = (int, Decimal)
_DURATIONS = (DaysDuration, MonthsDuration)
_CALENDAR_TYPES = frozenset({Date, DateTime})
_CALENDAR_STEPS = 10
_BITS_PER_STEP = 64
TRANSCENDENTAL_STEPS = 200  # What a logarithm or an exponential to 34 digits costs.


def negate(value: Any) -> Any:
    if numbers.is_number(value):
        return numbers.negate(value)
    return type(value)(-amount(value)) if type(value) in _DURATIONS else None


def amount(duration: Duration) -> int:
    return duration.nanoseconds if isinstance(duration, DaysDuration) else duration.months


def _of_amount(like: Duration, size: Number | None) -> Duration | None:
    if size is None or not -(10**30) < size < 10**30:
        return None
    return type(like)(int(size))


def _scale(duration: Duration, factor: Number) -> Duration | None:
    return _of_amount(duration, numbers.multiply(amount(duration), factor))


def _shift_date(date: Date, duration: Duration) -> Date:
    if isinstance(duration, MonthsDuration):
        return date.plus_months(duration.months)
    return Date.from_ordinal(date.ordinal + duration.nanoseconds // DAY)


def _shift_moment(moment: DateTime, duration: Duration) -> DateTime:
    if isinstance(duration, MonthsDuration):
        return DateTime.of(moment.date.plus_months(duration.months), moment.time_of_day) if duration.months else moment
    return DateTime.at(moment.instant + duration.nanoseconds, moment.time.offset, moment.time.zone)


def _shift_time(time: Time, duration: DaysDuration) -> Time:
    return Time((time.nanoseconds + duration.nanoseconds) % DAY, time.offset, time.zone)


def _elapsed(end: Date | DateTime | Time, start: Date | DateTime | Time) -> DaysDuration | None:
    last, first = (place(midnight(point) if isinstance(point, Date) else point) for point in (end, start))
    return DaysDuration(last[1] - first[1]) if last and first and last[0] == first[0] else None


def _on_numbers(rule: Callable[[Number, Number], Number | None]) -> Rules:
    return {(left, right): rule for left in _NUMBERS for right in _NUMBERS}


def _swapped(rules: Rules) -> Rules:
    def swap(rule: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda left, right: rule(right, left)

    return {(right, left): swap(rule) for (left, right), rule in rules.items()}


def _backwards(rules: Rules) -> Rules:
    def reverse(rule: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda left, right: rule(left, negate(right))

    return {kinds: reverse(rule) for kinds, rule in rules.items()}


def _operator(rules: Rules) -> Operator:
    def apply(left: Any, right: Any, evaluation: Evaluation) -> Any:
        rule = rules.get((type(left), type(right)))
        bits = (left.bit_length() if type(left) is int else 0) + (right.bit_length() if type(right) is int else 0)
        if bits > 2 * _BITS_PER_STEP:
            evaluation.spend(bits // _BITS_PER_STEP)
        if type(left) in _CALENDAR_TYPES or type(right) in _CALENDAR_TYPES:
            evaluation.spend(_CALENDAR_STEPS)
        try:
            return None if rule is None else rule(left, right)
        except OutOfRange:
            return None

    return apply


_SHIFTS: Rules = {
    (Time, DaysDuration): _shift_time,
    **{(Date, kind): _shift_date for kind in _DURATIONS},
    **{(DateTime, kind): _shift_moment for kind in _DURATIONS},
    **{(kind, kind): lambda left, right: type(left)(amount(left) + amount(right)) for kind in _DURATIONS},
}
_DIFFERENCES: Rules = {
    (Time, Time): _elapsed,
    **{(end, start): _elapsed for end in (Date, DateTime) for start in (Date, DateTime)},
}
_SCALINGS: Rules = {(kind, number): _scale for kind in _DURATIONS for number in _NUMBERS}
_DIVISIONS: Rules = {
    **{kinds: lambda left, right: _of_amount(left, numbers.divide(amount(left), right)) for kinds in _SCALINGS},
    **{(kind, kind): lambda left, right: numbers.divide(amount(left), amount(right)) for kind in _DURATIONS},
}

_add = _operator(_on_numbers(numbers.add) | _swapped(_SHIFTS) | _SHIFTS)
_power = _operator(_on_numbers(numbers.power))
subtract = _operator(_on_numbers(numbers.subtract) | _backwards(_SHIFTS) | _DIFFERENCES)
multiply = _operator(_on_numbers(numbers.multiply) | _SCALINGS | _swapped(_SCALINGS))
divide = _operator(_on_numbers(numbers.divide) | _DIVISIONS)


def add(left: Any, right: Any, evaluation: Evaluation) -> Any:
    if type(left) is str and type(right) is str:
        evaluation.build_text(len(left) + len(right))
        return left + right
    return _add(left, right, evaluation)


def power(base: Any, exponent: Any, evaluation: Evaluation) -> Any:
    evaluation.spend(
        min(exponent.bit_length(), TRANSCENDENTAL_STEPS) if type(exponent) is int else TRANSCENDENTAL_STEPS
    )
    return _power(base, exponent, evaluation)


ARITHMETIC: dict[str, Operator] = {"+": add, "-": subtract, "*": multiply, "/": divide, "**": power}
