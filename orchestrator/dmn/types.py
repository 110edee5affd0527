"""Declared types at work. Importing this module registers their nodes with the expression compiler.

Null conforms to every type. Inside a model, a value that cannot be converted to its declared type becomes null, as the
standard says. A process variable that does not fit its input data is an error instead, since its sender can mend it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.dmn.definitions import (
    BoxedCondition,
    BuiltInName,
    Conforms,
    Converted,
    Declared,
    ItemType,
    Parameters,
)
from orchestrator.expressions import Expression, ExpressionError
from orchestrator.expressions.compiler import compile_node, steps_of
from orchestrator.expressions.functions import BUILT_INS
from orchestrator.expressions.kinds import Function, kind_of
from orchestrator.expressions.scope import Code, Evaluation, Scope
from orchestrator.expressions.syntax import INPUT
from orchestrator.expressions.temporal import Date, midnight
from orchestrator.expressions.temporal_text import read_date, read_date_time, read_duration, read_time

# JSON has no such values, so variables hold them as ISO 8601 text.
TEMPORAL_READERS: dict[str, Callable[[str], Any]] = {
    "date": read_date,
    "time": read_time,
    "date and time": read_date_time,
    "duration": read_duration,
    "days and time duration": read_duration,
    "years and months duration": read_duration,
}


class Mismatch(Exception):
    """Where in a value it differs from its type, and how. It never quotes the value."""

    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.place = ""


def convert(value: Any, declared: Declared, evaluation: Evaluation, *, from_json: bool = False) -> Any:
    """The value as that type, with the standard's implicit conversions. Raises `Mismatch` if none fits."""
    check = _Check(declared, evaluation, from_json=from_json)
    try:
        return check.of(value, declared.item, 0)
    except Mismatch as mismatch:
        others = [*(value if type(value) is list and len(value) == 1 else []), [value]]
        for other in [midnight(value), *others] if type(value) is Date else others:
            try:
                return check.of(other, declared.item, 0)
            except Mismatch:
                continue
        raise mismatch


def convert_or_null(value: Any, declared: Declared | None, evaluation: Evaluation) -> Any:
    try:
        return convert(value, declared, evaluation) if declared else value
    except Mismatch:
        return None


def convert_arguments(names: Sequence[str], types: Sequence[Declared | None], scope: Scope) -> dict[str, Any] | None:
    """None if one of them does not fit, in which case the function is not called."""
    try:
        return {
            name: convert(scope.names[name], declared, scope.evaluation) if declared else scope.names[name]
            for name, declared in zip(names, types, strict=True)
        }
    except Mismatch:
        return None


class _Check:
    """A value `from_json` has text for dates, and may leave out components, which are then null."""

    def __init__(
        self, declared: Declared, evaluation: Evaluation, *, from_json: bool = False, constrained: bool = True
    ) -> None:
        self._named = declared.named.items
        self._evaluation = evaluation
        self._from_json = from_json
        self._constrained = constrained

    def of(self, value: Any, item: ItemType, depth: int) -> Any:
        if value is None:
            return None
        if item.is_collection:
            inside = self._enter(value, list, depth)
            value = [self._part(f"[{at}]", self._single, each, item, inside) for at, each in enumerate(value, 1)]
        else:
            value = self._single(value, item, depth)
        return self._tested(value, item.constraint)

    def _single(self, value: Any, item: ItemType, depth: int) -> Any:
        if value is None:
            return None
        if item.base in self._named:
            value = self.of(value, self._named[item.base], depth)
        elif item.components:
            inside = self._enter(value, dict, depth)
            if not self._from_json and not item.components.keys() <= value.keys():
                raise Mismatch("lacks a component")
            parts = item.components.items()
            value = value | {
                name: self._part(f".{name}", self.of, value.get(name), each, inside) for name, each in parts
            }
        else:
            value = self._built_in(value, item.base)
        return self._tested(value, item.allowed)

    def _built_in(self, value: Any, wanted: str) -> Any:
        is_text = self._from_json and type(value) is str and wanted in TEMPORAL_READERS
        value = TEMPORAL_READERS[wanted](value) if is_text else value
        found = "function" if isinstance(value, Function) else kind_of(value)
        if wanted in ("Any", found) or (wanted == "duration" and found.endswith(wanted)):
            return value
        raise Mismatch(
            f"must be a {wanted}, but is {'text that is no such ISO 8601 value' if is_text else 'a ' + found}"
        )

    def _enter(self, value: Any, wanted: type, depth: int) -> int:
        if type(value) is not wanted:
            raise Mismatch(f"must be a {kind_of(wanted())}, but is a {kind_of(value)}")
        return self._evaluation.descend(depth, len(value))  # type: ignore[arg-type]

    def _part(
        self, place: str, check: Callable[[Any, ItemType, int], Any], value: Any, item: ItemType, depth: int
    ) -> Any:
        try:
            return check(value, item, depth)
        except Mismatch as mismatch:
            mismatch.place = place + mismatch.place
            raise

    def _tested(self, value: Any, test: Expression | None) -> Any:
        if test and self._constrained:
            self._evaluation.spend(steps_of(test.tree))
            if test.code(Scope({INPUT: value}, None, self._evaluation)) is not True:
                raise Mismatch(f"is not among the allowed values {test.text}")
        return value


@compile_node.register
def _converted(node: Converted) -> Code:
    value = compile_node(node.value)
    return lambda scope: convert_or_null(value(scope), node.type, scope.evaluation)


@compile_node.register
def _parameters(node: Parameters) -> Code:
    body = compile_node(node.body)

    def evaluate(scope: Scope) -> Any:
        arguments = convert_arguments(node.names, node.types, scope)
        return None if arguments is None else body(scope.inner(arguments))

    return evaluate


@compile_node.register
def _conforms(node: Conforms) -> Code:
    subject = compile_node(node.subject)

    def evaluate(scope: Scope) -> bool:
        try:
            return (
                _Check(node.type, scope.evaluation, constrained=False).of(subject(scope), node.type.item, 0) is not None
            )
        except Mismatch:
            return False

    return evaluate


@compile_node.register
def _boxed_condition(node: BoxedCondition) -> Code:
    condition = compile_node(node.value)

    def evaluate(scope: Scope) -> bool | None:
        value = condition(scope)
        if value is None or isinstance(value, bool):
            return value
        raise ExpressionError(f"{node.label} must be a boolean, but is a {kind_of(value)}")

    return evaluate


@compile_node.register
def _built_in_name(node: BuiltInName) -> Code:
    name = node.name.name

    def evaluate(start: Scope) -> Any:
        scope: Scope | None = start
        while scope is not None and name not in scope.names:
            scope = scope.outer
        return start.lookup(name) if scope or name in start.evaluation.variables else BUILT_INS[name]

    return evaluate
