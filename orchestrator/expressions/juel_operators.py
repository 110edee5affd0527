"""JUEL's operators. Where FEEL answers null, JUEL coerces its operands or fails."""

from collections.abc import Callable
from typing import Any

from orchestrator.expressions import numbers
from orchestrator.expressions.arithmetic import Operator
from orchestrator.expressions.comparison import equal, order
from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.kinds import kind_of
from orchestrator.expressions.notation import write
from orchestrator.expressions.numbers import Number, is_number
from orchestrator.expressions.properties import property_of
from orchestrator.expressions.scope import Evaluation
from orchestrator.expressions.temporal import Temporal
from orchestrator.expressions.temporal_text import read_temporal


def _boolean(value: Any) -> bool:
    if value is None or type(value) is bool:
        return bool(value)
    if type(value) is str:
        return len(value) == 4 and value.lower() == "true"
    raise ExpressionError(f"JUEL cannot use a {kind_of(value)} as a boolean")


def as_number(value: Any) -> Number:
    if is_number(value):
        return value
    if value is None or value == "":
        return 0
    if type(value) is not str:
        raise ExpressionError(f"JUEL cannot use a {kind_of(value)} as a number")
    if (number := numbers.read_number(value)) is None:
        raise ExpressionError("JUEL cannot use this string as a number. To join strings, write ${a}${b}")
    return number


def as_text(value: Any, evaluation: Evaluation) -> str:
    return "" if value is None else write(value, evaluation)


def _coerced(left: Any, right: Any, evaluation: Evaluation) -> tuple[Any, Any]:
    if is_number(left) or is_number(right):
        return as_number(left), as_number(right)
    if type(left) is bool or type(right) is bool:
        return int(_boolean(left)), int(_boolean(right))
    if isinstance(left, Temporal) != isinstance(right, Temporal):  # Variables hold dates as text.
        first, second = (read_temporal(each) if type(each) is str else each for each in (left, right))
        if type(first) is type(second) and order(first, second, evaluation) is not None:
            return first, second
    if type(left) is str or type(right) is str:
        return as_text(left, evaluation), as_text(right, evaluation)
    return left, right


def _equal(left: Any, right: Any, evaluation: Evaluation) -> bool:
    if left is None or right is None:
        return left is right
    return equal(*_coerced(left, right, evaluation), evaluation) is True


def _ordering(*accepted: int) -> Operator:
    def compare(left: Any, right: Any, evaluation: Evaluation) -> bool:
        if left is None or right is None:
            return left is right and 0 in accepted
        if (difference := order(*_coerced(left, right, evaluation), evaluation)) is None:
            raise ExpressionError(f"JUEL cannot put a {kind_of(left)} and a {kind_of(right)} in order")
        return difference in accepted

    return compare


def _arithmetic(rule: Callable[[Number, Number], Number | None]) -> Operator:
    def apply(left: Any, right: Any, evaluation: Evaluation) -> Number:
        if left is None and right is None:
            return 0
        if (result := rule(as_number(left), as_number(right))) is None:
            raise ExpressionError("division by zero")
        return result

    return apply


def _element(owner: Any, key: Any, evaluation: Evaluation) -> Any:
    if owner is None or key is None:
        return None
    if type(owner) is dict:
        return owner.get(as_text(key, evaluation))
    if type(owner) is list:
        position = numbers.read_number(key) if type(key) is str else as_number(key)
        if position is None:
            raise ExpressionError("in JUEL a list has no properties, only positions from 0")
        return owner[int(position)] if 0 <= position < len(owner) else None
    if isinstance(owner, Temporal):
        return property_of(owner, as_text(key, evaluation), evaluation)
    raise ExpressionError(f"in JUEL a {kind_of(owner)} has no properties")


def _join(left: Any, right: Any, evaluation: Evaluation) -> str:
    first, second = as_text(left, evaluation), as_text(right, evaluation)
    evaluation.build_text(len(first) + len(second))
    return first + second


JUEL_OPERATORS: dict[str, Operator] = {
    "juel ==": _equal,
    "juel !=": lambda left, right, evaluation: not _equal(left, right, evaluation),
    "juel <": _ordering(-1),
    "juel <=": _ordering(-1, 0),
    "juel >": _ordering(1),
    "juel >=": _ordering(0, 1),
    "juel +": _arithmetic(numbers.add),
    "juel -": _arithmetic(numbers.subtract),
    "juel *": _arithmetic(numbers.multiply),
    "juel /": _arithmetic(numbers.divide),
    "juel %": _arithmetic(numbers.remainder),
    "juel []": _element,
    "juel join": _join,
}
JUEL_PREFIXES: dict[str, Callable[[Any], Any]] = {
    "juel boolean": _boolean,
    "juel !": lambda value: not _boolean(value),
    "juel -": lambda value: numbers.negate(as_number(value)),
    "juel empty": lambda value: value is None or (type(value) in (str, list, dict) and not value),
}
