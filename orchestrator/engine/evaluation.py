"""Expressions and mappings over a track's frames. Whatever goes wrong here is the incident `expression_failed`."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from orchestrator.bpmn.definitions import Assignment, Node
from orchestrator.engine.frames import Variables
from orchestrator.engine.keys import describe, key_text
from orchestrator.engine.run import Run
from orchestrator.engine.state import Code, Fault, Frame, Track, Value
from orchestrator.expressions import Expression, ExpressionError, to_json, to_schedule

_LARGEST_COUNT = Decimal(10**18)  # It stands for any larger one, which no column could hold.


def failure(expression: Expression, cause: str) -> Fault:
    text = " ".join(expression.text.split())
    return Fault(Code.EXPRESSION_FAILED, f"`{text if len(text) <= 120 else text[:119] + '…'}` {cause}")


def compute(run: Run, track: Track | None, expression: Expression, *overlays: Frame) -> Value:
    variables = Variables(run.tree, track, *overlays)
    if expression.variable and (value := variables.value(expression.variable)):
        return value  # Copied by reference, so a large value is neither loaded nor stored again.
    try:
        return Value(to_json(expression.evaluate(variables, run.environment), run.limits))
    except ExpressionError as error:
        raise failure(expression, f"failed: {error}") from None


def part(run: Run, track: Track, expression: Expression) -> Value:
    """A value that goes into another. Even a plain variable is measured, or a loop could nest it without end."""
    return _bounded(run, expression, compute(run, track, expression).get())


def _bounded(run: Run, expression: Expression, data: Any) -> Value:
    try:
        return Value(to_json(data, run.limits))
    except ExpressionError as error:
        raise failure(expression, f"failed: {error}") from None


def schedule(run: Run, track: Track, expression: Expression) -> Any:
    """What a timer or due date is to read."""
    try:
        return to_schedule(expression.evaluate(Variables(run.tree, track), run.environment), run.limits)
    except ExpressionError as error:
        raise failure(expression, f"failed: {error}") from None


def holds(run: Run, track: Track, condition: Expression, *overlays: Frame) -> bool:
    result = compute(run, track, condition, *overlays).get()
    if not isinstance(result, bool):
        raise failure(condition, f"must be true or false, but is {describe(result)}. Check the variables it reads.")
    return result


def text(run: Run, track: Track, expression: Expression) -> str:
    """A name, code or type."""
    if expression.literal:
        return expression.literal
    result = compute(run, track, expression).get()
    if (found := key_text(result)) is None:
        raise failure(expression, f"must be text, but is {describe(result)}.")
    if len(found) > run.limits.max_name_length:
        raise failure(expression, f"has more characters than {run.limits.describe('max_name_length')}.")
    return found


def optional_text(run: Run, track: Track, expression: Expression | None) -> str | None:
    if expression is None or compute(run, track, expression).get() in (None, ""):
        return None
    return text(run, track, expression)


def whole_number(run: Run, track: Track, expression: Expression) -> int:
    result = compute(run, track, expression).get()
    digits = (key_text(result) or "").strip()
    if not (digits.isascii() and digits.isdigit()):
        raise failure(expression, f"must be a whole number from 0 up. It is {describe(result)}.")
    return int(min(Decimal(digits), _LARGEST_COUNT))


def inputs(run: Run, track: Track, assignments: Sequence[Assignment]) -> Frame:
    made: Frame = {}
    for assignment in assignments:
        name, value = assignment.target[0], compute(run, track, assignment.source, made)
        made[name] = _merged(run, assignment, made.get(name), value)
    return made


def outputs(run: Run, track: Track, node: Node, *, outside: bool = False) -> tuple[Frame, Frame]:
    """What the track's payload or result makes of the node's output mappings: the unnamed and the named writes.

    With `outside` a dotted target merges into the object that it replaces, if there is one, before a local one.
    """
    made: Frame = {}
    seen: Frame = {}  # The same for later mappings, which still read that local.
    for assignment in node.outputs:
        name = assignment.target[0]
        if assignment.of_result:
            value = compute(run, None, assignment.source, track.result)
        else:
            value = compute(run, track, assignment.source, seen, track.result)
        inner = Variables(run.tree, track, seen).value(name)
        outer = Variables(run.tree, track, made).without(track.local if outside else None).value(name)
        outer = outer if outer and assignment.target[1:] and isinstance(outer.get(), dict) else inner
        made[name] = _merged(run, assignment, outer, value)
        seen[name] = made[name] if inner is outer else _merged(run, assignment, inner, value)
    if node.outputs and not node.keeps_result:
        return {}, made
    unchanged = set(track.notes.get("unchanged", ()))  # By a called process.
    return {name: value for name, value in track.result.items() if name not in unchanged}, made


def _merged(run: Run, assignment: Assignment, base: Value | None, value: Value) -> Value:
    if not (path := assignment.target[1:]):
        return value
    holder: dict[str, Any] = {"": base.get() if base else None}
    current, name = holder, ""
    for following in path:
        current[name] = dict(current[name]) if isinstance(current.get(name), dict) else {}
        current, name = current[name], following
    current[name] = value.get()
    return _bounded(run, assignment.source, holder[""])
