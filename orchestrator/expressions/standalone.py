"""Evaluation outside a process, with the real clock and the settings of the environment."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from orchestrator.expressions.expression import parse_expression
from orchestrator.expressions.results import from_python, to_python
from orchestrator.expressions.scope import Environment
from orchestrator.settings import Settings

_parsed = lru_cache(maxsize=256)(parse_expression)


def evaluate(text: str, variables: Mapping[str, Any] | None = None, *, decimals: bool = False) -> Any:
    """The value of one expression: `=…` is FEEL, `${…}` and `#{…}` are JUEL, and unmarked text is FEEL.

    A whole number is an `int` and a fraction a `float`, or with `decimals=True` a `Decimal`. Dates, times and durations
    are objects that can be passed back as variables, as can those of `datetime`. Raises `ExpressionError`.
    """
    settings = Settings.from_environment()
    environment = Environment(datetime.now(UTC), settings.zone, settings.limits)
    result = _parsed(text).evaluate(_Converted(variables or {}, settings.limits.max_nesting), environment)
    return to_python(result, settings.limits, decimals)


class _Converted(Mapping[str, Any]):
    """Converts each variable when it is first read."""

    def __init__(self, variables: Mapping[str, Any], max_nesting: int) -> None:
        self._variables = variables
        self._max_nesting = max_nesting
        self._read: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._read:
            self._read[name] = from_python(self._variables[name], self._max_nesting)
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)
