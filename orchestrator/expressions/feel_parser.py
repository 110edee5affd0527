"""Builds the syntax tree of a FEEL expression or of a decision table's cell."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from orchestrator.expressions import syntax
from orchestrator.expressions.feel_tokens import Tokens
from orchestrator.expressions.grammar import Grammar
from orchestrator.expressions.syntax import Node

Parts = list[Any]


def parse_feel(text: str, start: int = 0, known_names: Iterable[str] = ()) -> Node:
    return _grammar().parse("feel", text, Tokens(text, start, known_names), len(text.rstrip()))


def parse_unary_tests(text: str, known_names: Iterable[str] = ()) -> Node:
    """A condition on the input `?`."""
    if text.strip() in ("", "-"):
        return syntax.Literal(True)
    return _grammar().parse("unary_tests", text, Tokens(text, 0, known_names), len(text.rstrip()))


@cache
def _grammar() -> Grammar:
    return Grammar("feel.lark", ["feel", "unary_tests"], _Builder())


class _Builder:
    """One method for each rule of feel.lark."""

    def unary_tests(self, parts: Parts) -> Node:
        match parts:
            case [syntax.Call(callee=syntax.Name(name="not"), arguments=tests, names=())] if tests:
                return syntax.Prefix("not", syntax.In(syntax.Name(syntax.INPUT), tests, in_table=True))
        return syntax.In(syntax.Name(syntax.INPUT), tuple(parts), in_table=True)

    def bound(self, parts: Parts) -> Node:
        return syntax.Bound(parts[0].value, parts[1])

    def disjunction(self, parts: Parts) -> Node:
        return syntax.Junction(True, tuple(parts))

    def conjunction(self, parts: Parts) -> Node:
        return syntax.Junction(False, tuple(parts))

    def compare(self, parts: Parts) -> Node:
        return syntax.Operation(tuple(token.value for token in parts[1::2]), tuple(parts[::2]))

    sum = product = power = compare

    def between(self, parts: Parts) -> Node:
        return syntax.Between(*parts)

    def member(self, parts: Parts) -> Node:
        return syntax.In(parts[0], tuple(parts[1:]))

    def instance_of(self, parts: Parts) -> Node:
        return syntax.InstanceOf(*parts)

    def negation(self, parts: Parts) -> Node:
        return syntax.Prefix("-", parts[0])

    def path(self, parts: Parts) -> Node:
        return syntax.Path(parts[0], parts[1].value)

    def filter(self, parts: Parts) -> Node:
        return syntax.Filter(*parts)

    def call(self, parts: Parts) -> Node:
        return syntax.Call(parts[0], tuple(parts[1:]))

    def named_call(self, parts: Parts) -> Node:
        names, arguments = zip(*parts[1:], strict=True)
        return syntax.Call(parts[0], arguments, names)

    def literal(self, parts: Parts) -> Node:
        return syntax.Literal(parts[0].value)

    def name(self, parts: Parts) -> Node:
        return syntax.Name(parts[0].value)

    def items(self, parts: Parts) -> Node:
        return syntax.List(tuple(parts))

    def context(self, parts: Parts) -> Node:
        return syntax.Context(tuple(key for key, _ in parts), tuple(value for _, value in parts))

    def entry(self, parts: Parts) -> tuple[str, Node]:
        return parts[0].value, parts[1]

    field = entry

    def interval(self, parts: Parts) -> Node:
        opening, start, _, end, closing = parts
        return syntax.Interval(start, end, opening.value == "[", closing.value == "]")

    def choice(self, parts: Parts) -> Node:
        condition, result, rest = parts
        if isinstance(rest, syntax.Choice):
            return syntax.Choice((condition, *rest.conditions), (result, *rest.results), rest.otherwise)
        return syntax.Choice((condition,), (result,), rest)

    def loop(self, parts: Parts) -> Node:
        return syntax.For(*parts)

    def some(self, parts: Parts) -> Node:
        return syntax.Quantified(True, *parts)

    def every(self, parts: Parts) -> Node:
        return syntax.Quantified(False, *parts)

    def domains(self, parts: Parts) -> tuple[Node, ...]:
        return tuple(parts)

    def domain(self, parts: Parts) -> Node:
        return syntax.Domain(parts[0].value, *parts[1:])

    def function(self, parts: Parts) -> Node:
        *parameters, body = parts
        return syntax.Lambda(tuple(name for name, _ in parameters), tuple(kind for _, kind in parameters), body)

    def parameter(self, parts: Parts) -> tuple[str, Node]:
        return parts[0].value, parts[1] if len(parts) > 1 else syntax.Type("Any")

    def type(self, parts: Parts) -> Node:
        return syntax.Type(parts[0].value, tuple(parts[1:]))

    def context_type(self, parts: Parts) -> Node:
        keys, types = zip(*parts[1:], strict=True)
        return syntax.Type(parts[0].value, types, keys)

    def function_type(self, parts: Parts) -> Node:
        return syntax.Type("function", tuple(parts))
