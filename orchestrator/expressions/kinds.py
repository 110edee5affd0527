"""The kinds of value. Besides those here and the temporal ones, they are JSON's, as plain Python objects."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.scope import Code, Evaluation, Scope
from orchestrator.expressions.syntax import Type
from orchestrator.expressions.temporal import Date, DateTime, DaysDuration, MonthsDuration, Time, midnight


@dataclass(frozen=True, slots=True)
class Range:
    """An interval, or with an `operator` a comparison such as `< 10`, whose open side is None."""

    start: Any
    end: Any
    start_included: bool
    end_included: bool
    operator: str | None = None

    @classmethod
    def of_comparison(cls, operator: str, endpoint: Any) -> "Range":
        start, end = None if "<" in operator else endpoint, None if ">" in operator else endpoint
        return cls(start, end, operator in (">=", "="), operator in ("<=", "="), operator)

    @property
    def endpoint(self) -> Any:
        return self.end if self.start is None else self.start


class Function(ABC):
    @abstractmethod
    def call(self, evaluation: Evaluation, arguments: Sequence[Any], names: Sequence[str] = ()) -> Any:
        """Null when the arguments do not fit. `names` is empty when they are positional."""


@dataclass(frozen=True, slots=True, eq=False)
class Closure(Function):
    """A function that a model defines. Each call costs `steps`."""

    parameters: tuple[str, ...]
    types: tuple[Type, ...]
    body: Code
    scope: Scope
    steps: int

    def call(self, evaluation: Evaluation, arguments: Sequence[Any], names: Sequence[str] = ()) -> Any:
        evaluation.spend(self.steps)
        if not set(names) <= set(self.parameters) or (not names and len(arguments) != len(self.parameters)):
            return None
        given = dict(zip(names or self.parameters, arguments, strict=True))
        for name, kind in zip(self.parameters, self.types, strict=True):
            argument = given.get(name)
            given[name] = convert(argument, kind, evaluation)
            if given[name] is None and argument is not None:
                return None
        limits = evaluation.environment.limits
        if evaluation.call_depth >= limits.max_depth:
            raise ExpressionError(f"functions call each other more deeply than {limits.describe('max_depth')}")
        evaluation.call_depth += 1
        result = self.body(Scope(given, self.scope, evaluation))
        evaluation.call_depth -= 1
        return result


KINDS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    Decimal: "number",
    str: "string",
    list: "list",
    dict: "context",
    Date: "date",
    Time: "time",
    DateTime: "date and time",
    DaysDuration: "days and time duration",
    MonthsDuration: "years and months duration",
    Range: "range",
    Closure: "function",
}
_SPELLINGS = {
    "dateTime": "date and time",
    "dayTimeDuration": "days and time duration",
    "yearMonthDuration": "years and months duration",
    "Null": "null",
}


def kind_of(value: Any) -> str:
    """The name of the value's type in FEEL."""
    return KINDS.get(type(value), "unknown value")


def is_instance(value: Any, kind: Type, evaluation: Evaluation) -> bool:
    """Null is an instance of nothing, though it may be an item or an entry of anything."""
    found = kind_of(value)
    if kind.name == "Any":
        return value is not None
    if kind.name == "duration":
        return found.endswith("duration")
    if found != _SPELLINGS.get(kind.name, kind.name):
        return False
    if not kind.parameters:
        return True
    if found == "function":
        return len(value.parameters) == len(kind.parameters) - 1
    if found == "context":
        if not kind.keys or any(key not in value for key in kind.keys):
            return False
        parts = [(value[key], part) for key, part in zip(kind.keys, kind.parameters, strict=True)]
    else:
        items = value if found == "list" else [value.start, value.end] if found == "range" else []
        parts = [(item, kind.parameters[0]) for item in items]
    evaluation.spend(len(parts))
    return all(item is None or is_instance(item, part, evaluation) for item, part in parts)


def convert(value: Any, kind: Type, evaluation: Evaluation) -> Any:
    """The value as that type, by the standard's implicit conversions, or null."""
    if value is None or is_instance(value, kind, evaluation):
        return value
    if kind.name == "list" and is_instance([value], kind, evaluation):
        return [value]
    if type(value) is list and len(value) == 1 and is_instance(value[0], kind, evaluation):
        return value[0]
    if type(value) is Date and is_instance(midnight(value), kind, evaluation):
        return midnight(value)
    return None
