"""Functions that relate points and ranges, and `range()`.

A point is a range whose ends coincide, and an end that is not included lies just inside its value. That reduces every
relation to comparisons of ends.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from orchestrator.expressions import syntax
from orchestrator.expressions.arithmetic import negate
from orchestrator.expressions.comparison import order, place, places_in_line
from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.feel_parser import parse_feel
from orchestrator.expressions.functions.registry import BUILT_INS, built_in
from orchestrator.expressions.kinds import Range
from orchestrator.expressions.scope import Evaluation


class _Span(NamedTuple):
    start: tuple[Any, ...]
    end: tuple[Any, ...]


Relation = Callable[[_Span, _Span], bool]

_POINT = "number|string|date|time|date and time|days and time duration|years and months duration"
_POINTS = f"point1: {_POINT}, point2: {_POINT}"
_POINT_RANGE = f"point: {_POINT}, range: range"
_RANGE_POINT = f"range: range, point: {_POINT}"
_RANGES = "range1: range, range2: range"
_MIRRORED = {_POINT_RANGE: _RANGE_POINT, _RANGE_POINT: _POINT_RANGE}

# The name, the name with the arguments swapped, the rule, and the parameters that it takes.
_RELATIONS: list[tuple[str, str | None, Relation, tuple[str, ...]]] = [
    ("before", "after", lambda a, b: a.end < b.start, (_POINTS, _POINT_RANGE, _RANGE_POINT, _RANGES)),
    ("meets", "met by", lambda a, b: a.end == b.start, (_RANGES,)),
    ("overlaps", None, lambda a, b: a.start <= b.end and b.start <= a.end, (_RANGES,)),
    ("overlaps before", "overlaps after", lambda a, b: a.start < b.start <= a.end <= b.end, (_RANGES,)),
    ("finishes", "finished by", lambda a, b: a.end == b.end and a.start >= b.start, (_POINT_RANGE, _RANGES)),
    ("during", "includes", lambda a, b: b.start <= a.start and a.end <= b.end, (_POINT_RANGE, _RANGES)),
    ("starts", "started by", lambda a, b: a.start == b.start and a.end <= b.end, (_POINT_RANGE, _RANGES)),
    ("coincides", None, lambda a, b: a == b, (_POINTS, _RANGES)),
]
_TEMPORAL_CONSTRUCTORS = ("date", "time", "date and time", "duration")
_PARSING_STEPS_PER_CHARACTER = 20


def _span(interval: Range) -> _Span:
    start, end = place(interval.start), place(interval.end)
    return _Span(
        (0, start, 0 if interval.start_included else 1) if start else (-1,),
        (0, end, 0 if interval.end_included else -1) if end else (1,),
    )


def _relate(relation: Relation, swapped: bool, evaluation: Evaluation, *values: Any) -> bool | None:
    ranges = [value if type(value) is Range else Range(value, value, True, True) for value in values]
    ends = [end for one in ranges for end in ([one.endpoint] if one.operator else [one.start, one.end])]
    if places_in_line(ends, evaluation) is None or any(one.operator == "!=" for one in ranges):
        return None
    return relation(*map(_span, reversed(ranges) if swapped else ranges))


for _name, _converse, _relation, _listed in _RELATIONS:
    built_in(*(f"{_name}({parameters})" for parameters in _listed))(partial(_relate, _relation, False))
    if _converse:
        _signatures = (f"{_converse}({_MIRRORED.get(parameters, parameters)})" for parameters in _listed)
        built_in(*_signatures)(partial(_relate, _relation, True))


@built_in("range(from: string)")
def _range(evaluation: Evaluation, text: str) -> Range | None:
    """The text is data, so its ends can only be literals."""
    evaluation.spend(len(text) * _PARSING_STEPS_PER_CHARACTER)
    try:
        tree = parse_feel(text)
    except ExpressionError:
        return None
    if not isinstance(tree, syntax.Interval):
        return None
    start, end = _literal(tree.start, evaluation), _literal(tree.end, evaluation)
    return (
        Range(start, end, tree.start_included, tree.end_included) if order(start, end, evaluation) in (-1, 0) else None
    )


def _literal(node: syntax.Node, evaluation: Evaluation) -> Any:
    match node:
        case syntax.Literal(value):
            return value
        case syntax.Prefix("-", syntax.Literal(value)):
            return negate(value)
        case syntax.Call(syntax.Name(name), (syntax.Literal(str(text)),)) if name in _TEMPORAL_CONSTRUCTORS:
            return BUILT_INS[name].call(evaluation, [text])
    return None
