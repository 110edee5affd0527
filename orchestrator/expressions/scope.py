"""The state of one evaluation: what it is given, what it has spent, and the names that are in reach."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from orchestrator.expressions.errors import ExpressionError
from orchestrator.settings import Limits

_CHARACTERS_BUILT_PER_STEP = 16
_CHARACTERS_READ_PER_STEP = 128
_ITEMS_COPIED_PER_STEP = 4


class Effect(NamedTuple):
    """A change that an expression asks for, by the name of its JUEL method."""

    name: str
    arguments: list[Any]


@dataclass(frozen=True, slots=True)
class Environment:
    """Everything besides variables that a result can depend on."""

    now: datetime
    zone: ZoneInfo
    limits: Limits
    effects: list[Effect] | None = None  # Where they are collected, if any are allowed.


class Evaluation:
    """One evaluation. Whatever takes time or memory in proportion to data pays for it here, if it can beforehand."""

    __slots__ = ("call_depth", "environment", "steps_left", "variables")

    def __init__(self, variables: Mapping[str, Any], environment: Environment) -> None:
        self.variables = variables
        self.environment = environment
        self.steps_left = environment.limits.max_expression_steps
        self.call_depth = 0

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            limit = self.environment.limits.describe("max_expression_steps")
            raise ExpressionError(f"the expression takes more steps than {limit}")

    def read_text(self, length: int) -> None:
        self.spend(length // _CHARACTERS_READ_PER_STEP)

    def build_text(self, length: int) -> None:
        limits = self.environment.limits
        if length > limits.max_payload_bytes:
            raise ExpressionError(f"a string is longer than {limits.describe('max_payload_bytes')}")
        self.spend(length // _CHARACTERS_BUILT_PER_STEP)

    def copy_items(self, count: int) -> None:
        self.spend(count // _ITEMS_COPIED_PER_STEP)

    def descend(self, depth: int, size: int) -> int:
        """Pays for entering a list or context, and gives the depth inside it."""
        limits = self.environment.limits
        if depth > limits.max_nesting:
            raise ExpressionError(f"a value is nested more deeply than {limits.describe('max_nesting')}")
        self.spend(size + 1)
        return depth + 1


class Scope:
    """Local names, around which lie further scopes and at last the variables."""

    __slots__ = ("evaluation", "names", "outer")

    def __init__(self, names: Mapping[str, Any], outer: "Scope | None", evaluation: Evaluation) -> None:
        self.names = names
        self.outer = outer
        self.evaluation = evaluation

    def inner(self, names: Mapping[str, Any]) -> "Scope":
        return Scope(names, self, self.evaluation)

    def lookup(self, name: str) -> Any:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            scope = scope.outer
        return self.evaluation.variables.get(name)


Code = Callable[[Scope], Any]


def run_code(code: Code, variables: Mapping[str, Any], environment: Environment) -> Any:
    try:
        return code(Scope({}, None, Evaluation(variables, environment)))
    except RecursionError:
        # Nesting and call depth are each limited, but together they can still exceed the interpreter's stack.
        raise ExpressionError("the expression nests or recurses too deeply") from None
