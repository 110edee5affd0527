"""Expressions and mappings over a track's frames. Whatever goes wrong here is the incident `expression_failed`."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from orchestrator.bpmn.definitions import Assignment, Node
from orchestrator.engine.events.keys import describe, key_text
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Code, Fault, Frame, Role, Track, Value, document_of
from orchestrator.engine.state.frames import Variables
from orchestrator.expressions import Expression, ExpressionError, to_json, to_schedule
from orchestrator.expressions.juel_execution import FACTS

_LARGEST_COUNT = Decimal(10**18)  # Larger counts are cut to this, so that they fit a column.


def failure(expression: Expression, cause: str) -> Fault:
    text = " ".join(expression.text.split())
    return Fault(Code.EXPRESSION_FAILED, f"`{text if len(text) <= 120 else text[:119] + '…'}` {cause}")


def _variables(run: Run, track: Track | None, expression: Expression, *overlays: Frame) -> Variables:
    if track is None or FACTS not in expression.names:
        return Variables(run.tree, track, *overlays)
    instance, element = run.instance(track), run.parent(track) if track.role is Role.LISTENER else track
    node = instance.deployed.process.nodes.get(element.element_id)
    facts = {"instance_id": instance.id, "business_key": instance.business_key, "element_id": element.element_id}
    return Variables(run.tree, track, {FACTS: Value(facts | {"element_name": node and node.name})}, *overlays)


def compute(run: Run, track: Track | None, expression: Expression, *overlays: Frame) -> Value:
    variables = _variables(run, track, expression, *overlays)
    if expression.variable and (value := variables.value(expression.variable)):
        return value  # Copied by reference, so a large value is neither loaded nor stored again.
    try:
        return Value(to_json(expression.evaluate(variables, run.environment), run.limits))
    except ExpressionError as error:
        raise failure(expression, f"failed: {error}") from None


def required(run: Run, track: Track, expression: Expression, *overlays: Frame) -> Value:
    """Like `compute`, for an expression that may have been meant as text. Some variable that it names must exist."""
    variables = Variables(run.tree, track, *overlays)
    if expression.names and not any(name in variables for name in expression.names):
        written = expression.text.strip().removeprefix("=")
        raise failure(
            expression,
            f'names no variable that exists. Set it, then retry. In the builder, write constant("{written}") for the '
            f'text itself, or "={written}" for a variable that may be missing.',
        )
    return compute(run, track, expression, *overlays)


def part(run: Run, track: Track, expression: Expression) -> Value:
    """A value that becomes part of another. Its size is always checked, or a loop could nest it without end."""
    return bounded(run, expression, compute(run, track, expression).get())


def bounded(run: Run, expression: Expression, data: Any) -> Value:
    try:
        return Value(to_json(data, run.limits))
    except ExpressionError as error:
        raise failure(expression, f"failed: {error}") from None


def schedule(run: Run, track: Track, expression: Expression) -> Any:
    """The value of a timer's or due date's expression, with dates and durations as text."""
    try:
        return to_schedule(expression.evaluate(_variables(run, track, expression), run.environment), run.limits)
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
        name = assignment.target[0]
        seen = made | _whole_object(run, track, name, made) if assignment.narrows else made
        value = (required if assignment.required else compute)(run, track, assignment.source, seen)
        made[name] = _merged(run, assignment, made.get(name), value)
    return made


def _whole_object(run: Run, track: Track, name: str, made: Frame) -> Frame:
    """The object outside, with the entries that inputs have added to their own."""
    outer = Variables(run.tree, track).value(name)
    if outer and name in made and isinstance(outer.get(), dict) and isinstance(made[name].get(), dict):
        return {name: Value(made[name].get() | outer.get())}
    return {}


def outputs(run: Run, track: Track, node: Node, *, outside: bool = False) -> tuple[Frame, Frame]:
    """Apply the node's output mappings to the track's payload or result. Returns the unnamed and the named writes.

    With `outside`, a target such as `order.total` merges into the `order` outside the activity. Only if there is no
    such object does it merge into the activity's local `order`.
    """
    result = {node.into: _whole(run, track.result)} if node.into else track.result
    made: Frame = {}
    seen: Frame = {}  # What later mappings read: the same targets, merged into the local objects.
    for assignment in node.outputs:
        name = assignment.target[0]
        if assignment.of_result:
            value = compute(run, None, assignment.source, result)
        else:
            value = compute(run, track, assignment.source, seen, result)
        if assignment.local:
            seen[name] = value
            continue
        inner = Variables(run.tree, track, seen).value(name)
        outer = Variables(run.tree, track, made).without(track.local if outside else None).value(name)
        outer = outer if outer and assignment.target[1:] and isinstance(outer.get(), dict) else inner
        made[name] = _merged(run, assignment, outer, value)
        seen[name] = made[name] if inner is outer else _merged(run, assignment, inner, value)
    if node.discards_result or (node.outputs and not node.keeps_result):
        return {}, made
    unchanged = set(track.state.variables.unchanged)
    return {name: value for name, value in result.items() if name == node.into or name not in unchanged}, made


def _whole(run: Run, result: Frame) -> Value:
    try:
        return Value(to_json(document_of(result), run.limits))
    except ExpressionError as error:
        raise Fault(Code.EXPRESSION_FAILED, f"its result does not fit in one variable: {error}") from None


def _merged(run: Run, assignment: Assignment, base: Value | None, value: Value) -> Value:
    if not (path := assignment.target[1:]):
        return value
    holder: dict[str, Any] = {"": base.get() if base else None}
    current, name = holder, ""
    for following in path:
        current[name] = dict(current[name]) if isinstance(current.get(name), dict) else {}
        current, name = current[name], following
    current[name] = value.get()
    return bounded(run, assignment.source, holder[""])
