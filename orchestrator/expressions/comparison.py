"""FEEL's equality, order, membership and logic. Values that cannot be compared give null."""

from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import Any

from orchestrator.expressions.kinds import Range, kind_of
from orchestrator.expressions.scope import Evaluation
from orchestrator.expressions.temporal import SECOND, Date, DateTime, DaysDuration, MonthsDuration, Time

Comparison = Callable[[Any, Any, Evaluation], bool | None]

_UTC_ZONES = ("UTC", "Etc/UTC", "GMT", "Etc/GMT")


def place(value: Any) -> tuple[str, Any] | None:
    """The line on which the value lies, and where. Only values on one line have an order."""
    kind = type(value)
    if kind is int or kind is Decimal:
        return "number", value
    if kind is str:
        return "string", value
    if kind is Date:
        return "date", (value.year, value.month, value.day)
    if kind is DateTime:
        return "local date and time" if value.time.offset is None else "date and time", value.instant
    if kind is Time:
        if value.offset is not None or value.zone in _UTC_ZONES:
            return "time", value.nanoseconds - (value.offset or 0) * SECOND
        # Without a date, a named zone has no one offset.
        return f"time in {value.zone}", value.nanoseconds
    if kind is DaysDuration:
        return "days", value.nanoseconds
    if kind is MonthsDuration:
        return "months", value.months
    return None


def places_in_line(values: list[Any], evaluation: Evaluation) -> list[Any] | None:
    """Keys to sort the values by, if they have an order."""
    evaluation.spend(len(values))
    places = [found for value in values if (found := place(value))]
    if len(places) < len(values) or len({line for line, _ in places}) > 1:
        return None
    if values and type(values[0]) is str:
        evaluation.read_text(sum(map(len, values)))
    return [position for _, position in places]


def order(left: Any, right: Any, evaluation: Evaluation) -> int | None:
    """Negative, zero or positive."""
    if type(left) is not int or type(right) is not int:
        first, second = place(left), place(right)
        if first is None or second is None or first[0] != second[0]:
            return None
        if type(left) is str:
            evaluation.read_text(min(len(left), len(right)))
        left, right = first[1], second[1]
    return -1 if left < right else int(left > right)


def equal(left: Any, right: Any, evaluation: Evaluation, depth: int = 0) -> bool | None:
    if left is None or right is None:
        return left is right
    kind = kind_of(left)
    if kind != kind_of(right):
        return None
    if kind == "number" or kind == "boolean" or kind == "function":
        return bool(left == right)
    if kind == "list":
        return len(left) == len(right) and _all_equal(
            zip(left, right, strict=True), evaluation, evaluation.descend(depth, len(left))
        )
    if kind == "context":
        if len(left) != len(right):
            return False
        depth = evaluation.descend(depth, len(left))
        return left.keys() == right.keys() and _all_equal(((left[key], right[key]) for key in left), evaluation, depth)
    if kind == "range":
        ends = (left.start, right.start), (left.end, right.end)
        return _shape(left) == _shape(right) and _all_equal(ends, evaluation, evaluation.descend(depth, 2))
    difference = order(left, right, evaluation)
    return None if difference is None else difference == 0


def unequal(left: Any, right: Any, evaluation: Evaluation) -> bool | None:
    same = equal(left, right, evaluation)
    return None if same is None else not same


def fingerprint(value: Any, evaluation: Evaluation, depth: int = 0) -> Hashable:
    """Equal exactly for equal values, so that duplicates are found without comparing every pair."""
    if type(value) is list:
        depth = evaluation.descend(depth, len(value))
        return "list", tuple([fingerprint(item, evaluation, depth) for item in value])
    if type(value) is dict:
        depth = evaluation.descend(depth, len(value))
        return "context", frozenset([(key, fingerprint(item, evaluation, depth)) for key, item in value.items()])
    if type(value) is Range:
        return _shape(value), fingerprint([value.start, value.end], evaluation, depth)
    if type(value) is str:
        evaluation.read_text(len(value))
    return place(value) or (kind_of(value), value)


def _shape(interval: Range) -> tuple[bool, bool, str | None]:
    return interval.start_included, interval.end_included, interval.operator


def _all_equal(pairs: Iterable[tuple[Any, Any]], evaluation: Evaluation, depth: int) -> bool:
    return all(equal(left, right, evaluation, depth) for left, right in pairs)


def _ordering(*accepted: int) -> Comparison:
    def compare(left: Any, right: Any, evaluation: Evaluation) -> bool | None:
        difference = order(left, right, evaluation)
        return None if difference is None else difference in accepted

    return compare


COMPARISONS: dict[str, Comparison] = {
    "=": equal,
    "!=": unequal,
    "<": _ordering(-1),
    "<=": _ordering(-1, 0),
    ">": _ordering(1),
    ">=": _ordering(0, 1),
}


def within(value: Any, interval: Range, evaluation: Evaluation) -> bool | None:
    if interval.operator:
        return COMPARISONS[interval.operator](value, interval.endpoint, evaluation)
    above = COMPARISONS[">=" if interval.start_included else ">"](value, interval.start, evaluation)
    below = COMPARISONS["<=" if interval.end_included else "<"](value, interval.end, evaluation)
    return None if above is None or below is None else above and below


def satisfies(value: Any, test: Any, evaluation: Evaluation) -> bool | None:
    """`value in test`"""
    if type(test) is Range:
        return within(value, test, evaluation)
    if type(test) is not list:
        return equal(value, test, evaluation)
    evaluation.spend(len(test))
    if any(within(value, item, evaluation) if type(item) is Range else equal(value, item, evaluation) for item in test):
        return True
    return equal(value, test, evaluation) is True


def decided_by(decisive: bool, values: Iterable[Any]) -> bool | None:
    """Three-valued `or` when true decides, and `and` when false does. Reads no further than it must."""
    all_booleans = True
    for value in values:
        if type(value) is not bool:
            all_booleans = False
        elif value is decisive:
            return decisive
    return not decisive if all_booleans else None
