"""Compiled expressions, and the ways to get one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.expressions import syntax
from orchestrator.expressions.compiler import compile_node
from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.feel_parser import parse_feel, parse_unary_tests
from orchestrator.expressions.functions import BUILT_INS
from orchestrator.expressions.juel_parser import OPENING, parse_juel
from orchestrator.expressions.notation import quoted, write_scalar
from orchestrator.expressions.results import from_python
from orchestrator.expressions.scope import Code, Environment, run_code
from orchestrator.expressions.temporal import Temporal

MAX_LENGTH = 200_000
MAX_DEPTH = 100


@dataclass(frozen=True, slots=True)
class Expression:
    """Compiled once, and safe to share between threads. Two are equal when they were written alike."""

    text: str
    literal: str | None  # The value, when it is a constant string.
    variable: str | None = field(repr=False)  # The name, when the whole expression is one variable.
    names: frozenset[str] = field(repr=False)  # Every variable that it may read, and perhaps some local names.
    unknown_functions: tuple[str, ...] = field(repr=False)
    unsupported: tuple[str, ...] = field(repr=False)  # Java calls, which fail when they are reached.
    tree: syntax.Node = field(repr=False, compare=False)
    code: Code = field(repr=False, compare=False)

    def evaluate(self, variables: Mapping[str, Any], environment: Environment) -> Any:
        """Reads only the variables that it reaches. The result may share parts with them, so it must not be changed."""
        return run_code(self.code, variables, environment)


def parse_expression(text: str) -> Expression:
    """For places where only an expression can stand: unmarked text is FEEL."""
    return _marked(text) or feel(text)


def parse_text(text: str) -> Expression:
    """For places where text can stand: unmarked text is itself."""
    return _marked(text) or from_tree(text, syntax.Literal(text))


def feel(text: str, known_names: Collection[str] = ()) -> Expression:
    """FEEL without a marker. `known_names` may contain keywords and symbols, and may name functions."""
    return from_tree(text, parse_feel(_within_length(text), 0, known_names), known_names)


def unary_tests(text: str, known_names: Collection[str] = ()) -> Expression:
    """A decision table's condition on the input `?`."""
    return from_tree(text, parse_unary_tests(_within_length(text), known_names), known_names)


def constant(value: Any) -> Expression:
    value = from_python(value)
    if isinstance(value, list):
        return list_of(map(constant, value))
    if isinstance(value, dict):
        return context_of({key: constant(item) for key, item in value.items()})
    written = quoted(value) if isinstance(value, str) else write_scalar(value)
    return from_tree(f'=@"{written}"' if isinstance(value, Temporal) else f"={written}", syntax.Literal(value))


def variable(name: str) -> Expression:
    return from_tree(f"=`{name}`", syntax.Name(name))


def list_of(expressions: Iterable[Expression]) -> Expression:
    items = list(expressions)
    return from_tree(f"=[{', '.join(map(_as_part, items))}]", syntax.List(tuple(item.tree for item in items)))


def context_of(entries: Mapping[str, Expression]) -> Expression:
    """Unlike those of a FEEL context, these entries do not see each other."""
    written = ", ".join(f"{quoted(key)}: {_as_part(entry)}" for key, entry in entries.items())
    tree = syntax.Context(tuple(entries), tuple(entry.tree for entry in entries.values()), chained=False)
    return from_tree(f"={{{written}}}", tree)


def _as_part(expression: Expression) -> str:
    return expression.text.strip().removeprefix("=") if expression.literal is None else quoted(expression.literal)


def _marked(text: str) -> Expression | None:
    if text.lstrip().startswith("="):
        return from_tree(text, parse_feel(_within_length(text), text.index("=") + 1))
    if OPENING.search(text):
        return from_tree(text, parse_juel(_within_length(text)))
    return None


def _within_length(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression is longer than the limit of {MAX_LENGTH:,} characters")
    return text


def from_tree(text: str, tree: syntax.Node, known_names: Collection[str] = ()) -> Expression:
    if tree.depth() > MAX_DEPTH:
        raise ExpressionError(f"the expression is nested more deeply than the limit of {MAX_DEPTH} levels")
    try:
        code = compile_node(tree)
    except RecursionError:
        raise ExpressionError("the expression is nested too deeply") from None
    parts = list(tree.walk())
    callees = [part.callee for part in parts if isinstance(part, syntax.Call) and isinstance(part.callee, syntax.Name)]
    defined = {name for part in parts for name in _names_bound_by(part)}
    unknown = (callee.name for callee in callees if callee.name not in BUILT_INS and callee.name not in defined)
    return Expression(
        text=text,
        literal=tree.value if isinstance(tree, syntax.Literal) and isinstance(tree.value, str) else None,
        variable=tree.name if isinstance(tree, syntax.Name) else None,
        names=frozenset(part.name for part in set(parts).difference(callees) if isinstance(part, syntax.Name)),
        unknown_functions=tuple(dict.fromkeys(name for name in unknown if name not in known_names)),
        unsupported=tuple(dict.fromkeys(part.description for part in parts if isinstance(part, syntax.JavaCall))),
        tree=tree,
        code=code,
    )


def _names_bound_by(node: syntax.Node) -> tuple[str, ...]:
    if isinstance(node, syntax.Context):
        return node.keys
    if isinstance(node, syntax.Lambda):
        return node.parameters
    return (node.name,) if isinstance(node, syntax.Domain) else ()
