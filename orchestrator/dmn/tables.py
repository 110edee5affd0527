"""Evaluates decision tables. Importing this module registers their nodes with the expression compiler."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from orchestrator.dmn.definitions import Aggregation, HitPolicy, Input, Table, TableResult
from orchestrator.dmn.types import TEMPORAL_READERS
from orchestrator.expressions import ExpressionError
from orchestrator.expressions.comparison import equal
from orchestrator.expressions.compiler import compile_all, compile_node
from orchestrator.expressions.functions import BUILT_INS
from orchestrator.expressions.numbers import read_number
from orchestrator.expressions.scope import Code, Scope
from orchestrator.expressions.syntax import INPUT, Literal

Row = dict[str, Any]

_READERS: dict[str, Callable[[str], Any]] = {
    **TEMPORAL_READERS,
    "number": read_number,
    "boolean": {"true": True, "false": False}.get,
}


def result_of(table: Table, rows: list[Row]) -> Any:
    """One output gives its value and several a context; no row gives null, whatever the hit policy."""
    names = [output.name for output in table.outputs]
    values = [row.get(names[0]) if len(names) == 1 else {name: row.get(name) for name in names} for row in rows]
    if not values:
        return None
    return values if table.gives_list else values[0]


@compile_node.register
def _result(node: TableResult) -> Code:
    rows = compile_node(node.table)
    return lambda scope: result_of(node.table, rows(scope))


@compile_node.register
def _input(node: Input) -> Code:
    code, read = compile_node(node.value), _READERS.get(node.text_as or "")

    def evaluate(scope: Scope) -> Any:
        value = code(scope)
        converted = read(value) if read and type(value) is str else None
        return value if converted is None else converted

    return evaluate


@compile_node.register
def _table(node: Table) -> Code:
    return _CompiledTable(node).rows


@dataclass(frozen=True, slots=True)
class _Rule:
    number: int
    conditions: list[tuple[int, Code]]  # With the column of each, and without those that always hold.
    conclusions: dict[str, Code]

    def row(self, scope: Scope) -> Row:
        return {name: conclusion(scope) for name, conclusion in self.conclusions.items()}


class _CompiledTable:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._inputs = [(column.alias, compile_node(column)) for column in table.inputs]
        self._ranks = {output.name: compile_all(output.ranks) for output in table.outputs}
        self._defaults = {output.name: compile_node(output.default) for output in table.outputs if output.default}
        self._rules = [
            _Rule(
                rule.number,
                [
                    (column, compile_node(cell))
                    for column, cell in enumerate(rule.conditions)
                    if not (isinstance(cell, Literal) and cell.value is True)
                ],
                {
                    output.name: compile_node(cell)
                    for output, cell in zip(table.outputs, rule.conclusions, strict=True)
                    if cell
                },
            )
            for rule in table.rules
        ]

    def rows(self, scope: Scope) -> list[Row]:
        policy, aggregation = self._table.hit_policy, self._table.aggregation
        rules = list(islice(self._matching(scope), 1 if policy is HitPolicy.FIRST else None))
        if not rules and self._defaults:
            return [{name: default(scope) for name, default in self._defaults.items()}]
        if policy is HitPolicy.UNIQUE and len(rules) > 1:
            raise self._conflict(rules, "match, but the hit policy UNIQUE allows only one")
        rows = [rule.row(scope) for rule in rules]
        if policy is HitPolicy.ANY and not all(equal(row, rows[0], scope.evaluation) for row in rows[1:]):
            raise self._conflict(rules, "match with different outputs, which the hit policy ANY does not allow")
        if policy in (HitPolicy.PRIORITY, HitPolicy.OUTPUT_ORDER):
            rows.sort(key=lambda row: self._priority(row, scope))
        if aggregation:
            return self._aggregated(rows, aggregation, scope)
        return rows if self._table.gives_list else rows[:1]

    def _matching(self, scope: Scope) -> Iterator[_Rule]:
        columns = [scope.inner(dict.fromkeys((INPUT, alias), value(scope))) for alias, value in self._inputs]
        for rule in self._rules:
            for column, holds in rule.conditions:
                if holds(columns[column]) is not True:
                    break
            else:
                yield rule

    def _priority(self, row: Row, scope: Scope) -> list[int]:
        """A sort key. Outputs are compared from left to right, and a value that is not listed comes last."""
        priority = []
        for name, ranks in self._ranks.items():
            scope.evaluation.spend(len(ranks))
            value = scope.inner({INPUT: row.get(name)})
            priority.append(next((rank for rank, holds in enumerate(ranks) if holds(value) is True), len(ranks)))
        return priority

    def _aggregated(self, rows: list[Row], aggregation: Aggregation, scope: Scope) -> list[Row]:
        name = self._table.outputs[0].name
        if aggregation is Aggregation.COUNT:
            return [{name: len(rows)}]
        if not (values := [row[name] for row in rows if row.get(name) is not None]):
            return []
        if (result := BUILT_INS[aggregation.lower()].call(scope.evaluation, [values])) is None:
            wanted = "numbers" if aggregation is Aggregation.SUM else "of one type that has an order"
            raise ExpressionError(f"{self._table.label}: {aggregation} needs outputs that are {wanted}")
        return [{name: result}]

    def _conflict(self, rules: list[_Rule], finding: str) -> ExpressionError:
        numbers = [str(rule.number) for rule in rules]
        *first, last = numbers if len(numbers) <= 10 else [*numbers[:9], f"{len(numbers) - 9} more"]
        return ExpressionError(f"{self._table.label}: rules {', '.join(first)} and {last} {finding}")
