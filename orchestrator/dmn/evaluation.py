"""Evaluates a decision and those that it requires, each once and all on one budget."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.bpmn.definitions import ResultShape
from orchestrator.dmn.definitions import Decision
from orchestrator.dmn.tables import Row, result_of
from orchestrator.expressions import Environment, ExpressionError
from orchestrator.expressions.scope import Scope, run_code


@dataclass(frozen=True, slots=True)
class _Outcome:
    value: Any
    rows: list[Row]
    outputs: dict[str, Any]  # By output name, including the outputs of required decisions.


def decide(
    decision: Decision, variables: Mapping[str, Any], environment: Environment, shape: ResultShape | None
) -> Any:
    """The result as the standard and Camunda 8 define it, or in one of Camunda 7's shapes."""
    outcome: _Outcome = run_code(lambda scope: _evaluate_all(decision, scope), variables, environment)
    return outcome.value if shape is None else _SHAPES[shape](outcome.rows)


def _evaluate_all(target: Decision, scope: Scope) -> _Outcome:
    outcomes: dict[Decision, _Outcome] = {}
    pending = [target]
    while pending:
        decision = pending[-1]
        if missing := [required for required in decision.requires if required not in outcomes]:
            pending += reversed(missing)
        elif pending.pop() not in outcomes:
            try:
                outcomes[decision] = _evaluate(decision, outcomes, scope)
            except ExpressionError as error:
                if decision is target:
                    raise
                raise ExpressionError(f'in the required decision "{decision.id}": {error}') from None
    return outcomes[target]


def _evaluate(decision: Decision, outcomes: Mapping[Decision, _Outcome], scope: Scope) -> _Outcome:
    outputs: dict[str, Any] = {}
    for required in decision.requires:
        scope.evaluation.spend(len(outcomes[required].outputs))
        outputs |= outcomes[required].outputs
    names = _visible_names(decision, outcomes, outputs, scope.evaluation.variables)
    value = decision.logic.code(scope.inner(names))
    if (table := decision.table) is None:
        names[decision.variable] = value  # So that a business knowledge model can call itself.
        return _Outcome(value, [{decision.variable: value}], outputs | {decision.variable: value})
    for output in table.outputs:
        column = [row[output.name] for row in value if output.name in row]
        if column or table.gives_list:
            outputs[output.name] = column if table.gives_list else column[0]
    return _Outcome(result_of(table, value), value, outputs)


def _visible_names(
    decision: Decision, outcomes: Mapping[Decision, _Outcome], outputs: dict[str, Any], variables: Mapping[str, Any]
) -> dict[str, Any]:
    """A required decision's id and variable name hide process variables. Its label and outputs do not hide any."""
    spare = outputs | {required.name: outcomes[required].value for required in decision.requires if required.name}
    names = {name: spare[name] for name in decision.logic.names & spare.keys() if name not in variables}
    for required in decision.requires:
        names[required.id] = names[required.variable] = outcomes[required].value
    return names | outputs if decision.sees_outputs else names


def _single_result(rows: list[Row]) -> Row | None:
    if len(rows) > 1:
        raise ExpressionError(f"{len(rows)} rules gave a result, but the task expects one. Use resultList")
    return rows[0] if rows else None


def _only_entry(row: Row | None) -> Any:
    if row and len(row) > 1:
        raise ExpressionError(f"the result has {len(row)} outputs, but the task expects one. Use resultList")
    return next(iter(row.values())) if row else None


_SHAPES: dict[ResultShape, Callable[[list[Row]], Any]] = {
    ResultShape.SINGLE_ENTRY: lambda rows: _only_entry(_single_result(rows)),
    ResultShape.SINGLE_RESULT: _single_result,
    ResultShape.COLLECT_ENTRIES: lambda rows: [_only_entry(row) for row in rows if row],
    ResultShape.RESULT_LIST: lambda rows: rows,
}
