"""Reads DMN's boxed expressions into the syntax tree."""

from collections.abc import Callable

from orchestrator.bpmn.document import Element
from orchestrator.dmn.definitions import BoxedCondition, Declared, Parameters, TableResult
from orchestrator.dmn.elements import attribute, child, children, local_name
from orchestrator.dmn.source import NOTHING, Source
from orchestrator.dmn.table_reader import read_table
from orchestrator.dmn.type_reader import as_argument, converted
from orchestrator.expressions import syntax
from orchestrator.expressions.syntax import Node

_RESULT = ""  # The key of a context's last entry when that is its result. No declared name is empty.


def find_box(owner: Element | None) -> Element | None:
    return child(owner, *_READERS)


def read_box(element: Element | None, source: Source) -> Node:
    if element is None:
        return NOTHING
    node = _READERS[local_name(element)](element, source)
    # For a table that gives a list, modelers declare either the list or one row.
    return node if isinstance(node, TableResult) else converted(node, source.declared(element))


def _part(element: Element, name: str, source: Source) -> Node:
    box = find_box(child(element, name))
    if box is None:
        source.error(element, f'the {local_name(element)} has no "{name}" expression. Add one.')
    return read_box(box, source)


def _condition(element: Element, name: str, source: Source) -> Node:
    node = _part(element, name, source)
    return BoxedCondition(node, f'the "{name}" of a {local_name(element)} in {source.label}') if source.types else node


def _literal(element: Element, source: Source) -> Node:
    return source.expression(element, "the literal expression") or NOTHING


def _context(element: Element, source: Source) -> Node:
    entries = children(element, "contextEntry")
    keys = tuple(attribute(child(entry, "variable"), "name") for entry in entries)
    if _RESULT in keys[:-1] or len(set(keys)) < len(keys):
        source.error(element, "a context has entries without a name of their own. Only its result may have none.")
    values = (converted(read_box(find_box(each), source), source.declared(child(each, "variable"))) for each in entries)
    context = syntax.Context(keys, tuple(values))
    return syntax.Path(context, _RESULT) if _RESULT in keys else context


def _list(element: Element, source: Source) -> syntax.List:
    return syntax.List(tuple(read_box(item, source) for item in children(element, *_READERS)))


def _relation(element: Element, source: Source) -> Node:
    columns = tuple(attribute(column, "name") for column in children(element, "column"))
    if len(set(columns)) < len(columns):
        source.error(element, "a relation has two columns of one name. Rename one.")
    rows = []
    for row in children(element, "row"):
        cells = _list(row, source).items
        if len(cells) == len(columns):
            rows.append(syntax.Context(columns, cells, chained=False))
        else:
            source.error(row, f"a row has {len(cells)} cells for {len(columns)} columns. Give it one for each.")
    return syntax.List(tuple(rows))


def read_function(element: Element, source: Source, returns: Declared | None = None) -> Node:
    if (kind := attribute(element, "kind")) and kind.upper() != "FEEL":
        source.error(element, f"a function is written in {kind}, which cannot run here. Write it in FEEL.")
    parameters = children(element, "formalParameter")
    names, types = tuple(attribute(each, "name") for each in parameters), tuple(map(source.declared, parameters))
    body = converted(read_box(find_box(element), source), returns)
    return syntax.Lambda(
        names, (syntax.Type("Any"),) * len(names), Parameters(names, types, body) if any(types) else body
    )


def _invocation(element: Element, source: Source) -> Node:
    callee = find_box(element)
    if callee is None:
        source.error(element, "an invocation names no function. Name a business knowledge model.")
    bindings = children(element, "binding")
    names = tuple(attribute(child(binding, "parameter"), "name") for binding in bindings)
    arguments = tuple(as_argument(read_box(find_box(binding), source), source) for binding in bindings)
    return syntax.Call(read_box(callee, source), arguments, names)


def _conditional(element: Element, source: Source) -> Node:
    condition = _condition(element, "if", source)
    return syntax.Choice((condition,), (_part(element, "then", source),), _part(element, "else", source))


def _domain(element: Element, source: Source) -> tuple[syntax.Domain]:
    return (syntax.Domain(attribute(element, "iteratorVariable"), _part(element, "in", source)),)


def _quantified(element: Element, source: Source) -> Node:
    is_some = local_name(element) == "some"
    return syntax.Quantified(is_some, _domain(element, source), _condition(element, "satisfies", source))


_READERS: dict[str, Callable[[Element, Source], Node]] = {
    "decisionTable": lambda element, source: TableResult(read_table(element, source)),
    "literalExpression": _literal,
    "context": _context,
    "list": _list,
    "relation": _relation,
    "functionDefinition": read_function,
    "invocation": _invocation,
    "conditional": _conditional,
    "filter": lambda element, source: syntax.Filter(_part(element, "in", source), _condition(element, "match", source)),
    "for": lambda element, source: syntax.For(_domain(element, source), _part(element, "return", source)),
    "some": _quantified,
    "every": _quantified,
}
