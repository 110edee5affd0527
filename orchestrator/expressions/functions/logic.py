"""Functions on truth and on null."""

from typing import Any

from orchestrator.expressions.comparison import equal
from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.scope import Evaluation
from orchestrator.expressions.temporal import Temporal


@built_in("not(negand: boolean)")
def _not(evaluation: Evaluation, negand: bool) -> bool:
    return not negand


@built_in("is(value1?: Any, value2?: Any)")
def _is(evaluation: Evaluation, first: Any, second: Any) -> bool:
    """Stricter than `=`: the same instant in another zone is another value."""
    if isinstance(first, Temporal):
        return bool(first == second)
    return equal(first, second, evaluation) is True


@built_in("is defined(value: Any)")
def _is_defined(evaluation: Evaluation, value: Any) -> bool:
    return value is not None


@built_in("get or else(value: Any, default: Any)")
def _get_or_else(evaluation: Evaluation, value: Any, default: Any) -> Any:
    return default if value is None else value


@built_in("fromAi(value: Any, description?: Any, type?: Any, schema?: Any, options?: Any)")
def _from_ai(evaluation: Evaluation, value: Any, *description: Any) -> Any:
    """Only a mark for Camunda's AI connector, which reads it from the model."""
    return value


@built_in("assert(value: Any, condition: Any, cause?: string)")
def _assert(evaluation: Evaluation, value: Any, condition: Any, cause: str | None) -> Any:
    if condition is not True:
        raise ExpressionError(f"an assertion failed: {cause[:500]}" if cause else "an assertion failed")
    return value
