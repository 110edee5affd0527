"""Turns a syntax tree into nested closures, which hold no state and so can be shared between threads.

Code that runs once is bounded by the length of its text and is not charged. Whatever repeats code pays for each pass
with the number of operations in it.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

from orchestrator.expressions import iteration, juel_execution, syntax
from orchestrator.expressions.arithmetic import ARITHMETIC, Operator, negate
from orchestrator.expressions.comparison import COMPARISONS, decided_by, order, satisfies, within
from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.functions import BUILT_INS
from orchestrator.expressions.juel_methods import call_method
from orchestrator.expressions.juel_operators import JUEL_OPERATORS, JUEL_PREFIXES
from orchestrator.expressions.kinds import Closure, Function, Range, is_instance
from orchestrator.expressions.properties import property_of
from orchestrator.expressions.scope import Code, Scope

_OPERATORS: dict[str, Operator] = {**ARITHMETIC, **COMPARISONS, **JUEL_OPERATORS}
_PREFIXES: dict[str, Callable[[Any], Any]] = {
    "-": negate,
    "not": lambda value: None if value is None else not value,
    **JUEL_PREFIXES,
}


def steps_of(node: syntax.Node) -> int:
    """The cost of evaluating a node once more: one for the pass, and one for each operand after an operator's first."""
    operations = sum(max(len(children) - 1, 1) for part in node.walk() if (children := list(part.children())))
    return 1 + max(operations, 1)


@singledispatch
def compile_node(node: syntax.Node) -> Code:
    raise TypeError(f"{type(node).__name__} has no value of its own")


def compile_all(nodes: tuple[syntax.Node, ...]) -> list[Code]:
    return [compile_node(node) for node in nodes]


@compile_node.register
def _literal(node: syntax.Literal) -> Code:
    value = node.value
    return lambda scope: value


@compile_node.register
def _name(node: syntax.Name) -> Code:
    name = node.name
    return lambda scope: scope.lookup(name)


@compile_node.register
def _list(node: syntax.List) -> Code:
    items = compile_all(node.items)
    return lambda scope: [item(scope) for item in items]


@compile_node.register
def _context(node: syntax.Context) -> Code:
    entries = list(zip(node.keys, compile_all(node.values), strict=True))
    if len(set(node.keys)) < len(node.keys):
        return lambda scope: None
    if not node.chained:
        return lambda scope: {key: value(scope) for key, value in entries}

    def evaluate(scope: Scope) -> dict[str, Any]:
        context: dict[str, Any] = {}
        inner = Scope(context, scope, scope.evaluation)
        for key, value in entries:
            context[key] = value(inner)
        return context

    return evaluate


@compile_node.register
def _interval(node: syntax.Interval) -> Code:
    start, end = compile_node(node.start), compile_node(node.end)

    def evaluate(scope: Scope) -> Range | None:
        first, last = start(scope), end(scope)
        if first is not None and last is not None and order(first, last, scope.evaluation) is None:
            return None
        return Range(first, last, node.start_included, node.end_included)

    return evaluate


@compile_node.register
def _bound(node: syntax.Bound) -> Code:
    endpoint = compile_node(node.endpoint)
    return lambda scope: Range.of_comparison(node.operator, endpoint(scope))


@compile_node.register
def _operation(node: syntax.Operation) -> Code:
    first, *others = compile_all(node.operands)
    rest = [(_OPERATORS[operator], operand) for operator, operand in zip(node.operators, others, strict=True)]
    if len(rest) == 1:
        [(apply, second)] = rest
        return lambda scope: apply(first(scope), second(scope), scope.evaluation)

    def evaluate(scope: Scope) -> Any:
        value = first(scope)
        for operator, operand in rest:
            value = operator(value, operand(scope), scope.evaluation)
        return value

    return evaluate


@compile_node.register
def _prefix(node: syntax.Prefix) -> Code:
    apply, operand = _PREFIXES[node.operator], compile_node(node.operand)
    return lambda scope: apply(operand(scope))


@compile_node.register
def _junction(node: syntax.Junction) -> Code:
    operands = compile_all(node.operands)
    return lambda scope: decided_by(node.decisive, (operand(scope) for operand in operands))


@compile_node.register
def _between(node: syntax.Between) -> Code:
    subject, low, high = compile_all((node.subject, node.low, node.high))
    return lambda scope: within(subject(scope), Range(low(scope), high(scope), True, True), scope.evaluation)


@compile_node.register
def _in(node: syntax.In) -> Code:
    subject = compile_node(node.subject)
    tests = [_test(test, node.in_table) for test in node.tests]
    # In a table, null must stay null, or `not(< 1, > 5)` would match an input that is no number.
    keeps_null = node.in_table or len(tests) == 1

    def evaluate(scope: Scope) -> bool | None:
        value = subject(scope)
        answer = decided_by(True, (test(value, scope) for test in tests))
        return answer if keeps_null else answer is True

    return evaluate


def _test(node: syntax.Node, in_table: bool) -> Callable[[Any, Scope], Any]:
    if isinstance(node, syntax.Bound):
        compare, endpoint = COMPARISONS[node.operator], compile_node(node.endpoint)
        return lambda value, scope: compare(value, endpoint(scope), scope.evaluation)
    code = compile_node(node)
    # In a cell such as `"a" in ?`, the input is the list to look in, and no condition.
    if node.mentions(syntax.INPUT) and (in_table or not isinstance(node, syntax.Name | syntax.Path)):
        return lambda value, scope: code(scope.inner({syntax.INPUT: value}))
    is_condition = in_table and not isinstance(node, syntax.Literal)

    def test(value: Any, scope: Scope) -> bool | None:
        expected = code(scope)
        if is_condition and type(expected) is bool and type(value) is not bool:
            return expected
        return satisfies(value, expected, scope.evaluation)

    return test


@compile_node.register
def _instance_of(node: syntax.InstanceOf) -> Code:
    subject = compile_node(node.subject)
    return lambda scope: is_instance(subject(scope), node.type, scope.evaluation)


@compile_node.register
def _choice(node: syntax.Choice) -> Code:
    branches = list(zip(compile_all(node.conditions), compile_all(node.results), strict=True))
    otherwise = compile_node(node.otherwise)

    def evaluate(scope: Scope) -> Any:
        for condition, result in branches:
            if condition(scope) is True:
                return result(scope)
        return otherwise(scope)

    return evaluate


def _domains(node: syntax.For | syntax.Quantified) -> tuple[list[iteration.Domain], int]:
    """The domains, and the cost of a pass, which includes finding the inner domains again."""
    domains = [
        iteration.Domain(domain.name, compile_node(domain.source), compile_node(domain.end) if domain.end else None)
        for domain in node.domains
    ]
    return domains, steps_of(node.body) + sum(steps_of(domain) - 2 for domain in node.domains[1:])


@compile_node.register
def _for(node: syntax.For) -> Code:
    (domains, steps), body = _domains(node), compile_node(node.body)
    parts = list(node.body.walk())
    uses = {part for part in parts if isinstance(part, syntax.Name) and part.name == "partial"}
    if not uses or any(domain.name == "partial" for domain in domains):
        return iteration.loop(domains, body, steps)
    selected_from = {part.subject for part in parts if isinstance(part, syntax.Filter)}
    may_keep = not uses <= selected_from or any(isinstance(part, syntax.Lambda) for part in parts)
    return iteration.loop_with_partial(domains, body, steps, may_keep)


@compile_node.register
def _quantified(node: syntax.Quantified) -> Code:
    domains, steps = _domains(node)
    return iteration.quantified(domains, compile_node(node.body), steps, node.decisive)


@compile_node.register
def _filter(node: syntax.Filter) -> Code:
    return iteration.selection(compile_node(node.subject), compile_node(node.selector), steps_of(node.selector))


@compile_node.register
def _path(node: syntax.Path) -> Code:
    subject, name = compile_node(node.subject), node.name
    return lambda scope: property_of(subject(scope), name, scope.evaluation)


@compile_node.register
def _lambda(node: syntax.Lambda) -> Code:
    body, steps = compile_node(node.body), steps_of(node.body) + len(node.parameters)
    return lambda scope: Closure(node.parameters, node.types, body, scope, steps)


@compile_node.register
def _call(node: syntax.Call) -> Code:
    arguments, names = compile_all(_without_computed_cause(node)), node.names
    callee = _callee(node.callee)

    def evaluate(scope: Scope) -> Any:
        function = callee(scope)
        if not isinstance(function, Function):
            return None
        return function.call(scope.evaluation, [argument(scope) for argument in arguments], names)

    return evaluate


def _without_computed_cause(call: syntax.Call) -> tuple[syntax.Node, ...]:
    """The cause of an `assert` ends up in incidents and logs, where no variable's value may."""
    if not isinstance(call.callee, syntax.Name) or call.callee.name != "assert":
        return call.arguments
    names = call.names or ("value", "condition", "cause")
    causes = [argument for name, argument in zip(names, call.arguments, strict=False) if name == "cause"]
    computed = [cause for cause in causes if not isinstance(cause, syntax.Literal)]
    return tuple(syntax.Literal("") if argument in computed else argument for argument in call.arguments)


def _callee(node: syntax.Node) -> Code:
    """Only a function hides a built-in one, so that a variable or entry may be called `date` or `count`."""
    if not isinstance(node, syntax.Name):
        return compile_node(node)
    name, built_in = node.name, BUILT_INS.get(node.name)

    def find(start: Scope) -> Function | None:
        scope: Scope | None = start
        while scope is not None:
            if isinstance(local := scope.names.get(name), Function):
                return local
            scope = scope.outer
        return built_in

    return find


@compile_node.register
def _method(node: syntax.Method) -> Code:
    subject, arguments = compile_node(node.subject), compile_all(node.arguments)
    variable = node.subject.name if isinstance(node.subject, syntax.Name) else None

    def evaluate(scope: Scope) -> Any:
        if (value := subject(scope)) is None and variable and not juel_execution.look_up(scope, variable, tests=True):
            raise ExpressionError(f"there is no variable {variable} for {node.name}(). A bean cannot be called here")
        return call_method(node.name, value, [argument(scope) for argument in arguments], scope.evaluation)

    return evaluate


@compile_node.register
def _lookup(node: syntax.Lookup) -> Code:
    name = compile_node(node.name)
    return lambda scope: juel_execution.look_up(scope, name(scope), tests=node.tests)


@compile_node.register
def _change(node: syntax.Change) -> Code:
    arguments = compile_all(node.arguments)
    return lambda scope: juel_execution.change(scope, node.name, [argument(scope) for argument in arguments])


@compile_node.register
def _java_call(node: syntax.JavaCall) -> Code:
    def evaluate(scope: Scope) -> None:
        raise ExpressionError(f"{node.description} cannot run here. Compute the value in a job, or write it in FEEL")

    return evaluate
