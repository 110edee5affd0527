"""Evaluates a decision and those that it requires, each once and all on one budget."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from orchestrator.bpmn.definitions import ResultShape
from orchestrator.dmn.definitions import Decision, DecisionService, InputData
from orchestrator.dmn.tables import Row, result_of
from orchestrator.dmn.types import Mismatch, convert, convert_arguments, convert_or_null
from orchestrator.expressions import Environment, ExpressionError, syntax
from orchestrator.expressions.compiler import steps_of
from orchestrator.expressions.kinds import Closure
from orchestrator.expressions.scope import Evaluation, Scope, run_code

_Key = tuple[tuple[str, ...], str]


@dataclass(frozen=True, slots=True)
class _Outcome:
    value: Any
    rows: list[Row]
    outputs: dict[str, Any]  # By output name, including the outputs of required decisions.


def decide(
    decision: Decision, variables: Mapping[str, Any], environment: Environment, shape: ResultShape | None
) -> Any:
    """The result as the standard and Camunda 8 define it, or in one of Camunda 7's shapes."""

    def evaluate(scope: Scope) -> _Outcome:
        if not isinstance(decision, DecisionService):
            return _Decisions(scope, {}).outcome(decision)
        arguments = [_read_input(each, scope.evaluation) for each in decision.inputs]
        return _plain(decision, _serve(decision, arguments, scope.evaluation))

    outcome: _Outcome = run_code(evaluate, variables, environment)
    return outcome.value if shape is None else _SHAPES[shape](outcome.rows)


class _Decisions:
    """One evaluation of a decision, or one call of a service. What is `given` is neither read nor evaluated."""

    def __init__(self, scope: Scope, given: dict[_Key, Any], *, repeats: bool = False) -> None:
        self._scope = scope
        self._given = given
        self._repeats = repeats
        self._outcomes: dict[Decision, _Outcome] = {}

    def outcome(self, target: Decision) -> _Outcome:
        outcomes, pending = self._outcomes, [target]
        while pending:
            decision = pending[-1]
            if _key(decision) in self._given:
                outcomes[pending.pop()] = _plain(decision, self._given[_key(decision)])
            elif missing := [required for required in decision.requires if required not in outcomes]:
                pending += reversed(missing)
            elif pending.pop() not in outcomes:
                try:
                    outcomes[decision] = self._evaluate(decision)
                except ExpressionError as error:
                    if decision is target:
                        raise
                    raise ExpressionError(f'in the required decision "{decision.id}": {error}') from None
        return outcomes[target]

    def _evaluate(self, decision: Decision) -> _Outcome:
        evaluation = self._scope.evaluation
        if isinstance(decision, DecisionService):
            return _plain(decision, _as_function(decision, self._scope))
        if self._repeats:
            evaluation.spend(_steps_of(decision.logic.tree))
        outputs: dict[str, Any] = {}
        for required in decision.requires:
            if required.imports == decision.imports:
                evaluation.spend(len(self._outcomes[required].outputs))
                outputs |= self._outcomes[required].outputs
        names = self._visible_names(decision, outputs)
        value = decision.logic.code(self._scope.inner(names))
        if (table := decision.table) is None:
            value = convert_or_null(value, decision.type, evaluation)
            names[decision.variable] = value  # So that a business knowledge model can call itself.
            return _Outcome(value, [{decision.variable: value}], outputs | {decision.variable: value})
        for output in table.outputs:
            column = [row[output.name] for row in value if output.name in row]
            if column or table.gives_list:
                outputs[output.name] = column if table.gives_list else column[0]
        return _Outcome(convert_or_null(result_of(table, value), decision.type, evaluation), value, outputs)

    def _visible_names(self, decision: Decision, outputs: dict[str, Any]) -> dict[str, Any]:
        """A required decision's id and variable name hide process variables. Its label and outputs do not hide any."""
        values: dict[Decision | InputData, Any] = {each: self._input(each) for each in decision.inputs}
        values |= {each: self._outcomes[each].value for each in decision.requires}
        labels = {
            each.name: values[each] for each in decision.requires if each.name and each.imports == decision.imports
        }
        spare, variables = outputs | labels, self._scope.evaluation.variables
        hidden = self._scope.names
        names = {
            name: spare[name]
            for name in decision.logic.names & spare.keys()
            if name not in variables and name not in hidden
        }
        imported: dict[str, dict[str, Any]] = {}
        for each, value in values.items():
            if qualifier := "".join(each.imports[len(decision.imports) :]):
                imported.setdefault(qualifier, {})[each.variable] = value
            else:
                names |= dict.fromkeys([each.variable, *([each.id] if isinstance(each, Decision) else [])], value)
        return names | imported | (outputs if decision.sees_outputs else {})

    def _input(self, data: InputData) -> Any:
        if _key(data) not in self._given:
            self._given[_key(data)] = _read_input(data, self._scope.evaluation)
        return self._given[_key(data)]


_steps_of = lru_cache(maxsize=1000)(steps_of)


def _key(part: Decision | InputData) -> _Key:
    return part.imports, part.id


def _plain(decision: Decision, value: Any) -> _Outcome:
    return _Outcome(value, [{decision.variable: value}], {decision.variable: value})


def _read_input(data: InputData, evaluation: Evaluation) -> Any:
    """An imported one is looked for under the names of its imports first, as in `rates.region`."""
    holder: Any = evaluation.variables
    for name in filter(None, data.imports):
        holder = holder.get(name) if isinstance(holder, Mapping) else None
    is_qualified = isinstance(holder, Mapping) and data.variable in holder
    value = (holder if is_qualified else evaluation.variables).get(data.variable)
    try:
        return convert(value, data.type, evaluation, from_json=True) if data.type else value
    except Mismatch as mismatch:
        raise ExpressionError(f'the input "{data.variable}{mismatch.place}" {mismatch}') from None


def _as_function(service: DecisionService, outer: Scope) -> Closure:
    names, types = tuple(each.variable for each in service.inputs), [each.type for each in service.inputs]

    def call(scope: Scope) -> Any:
        arguments = convert_arguments(names, types, scope)
        return None if arguments is None else _serve(service, [arguments[each] for each in names], scope.evaluation)

    return Closure(names, (syntax.Type("Any"),) * len(names), call, outer, len(names) + len(service.outputs))


def _serve(service: DecisionService, arguments: list[Any], evaluation: Evaluation) -> Any:
    """One output decision gives its value, and several a context."""
    given = list(zip(service.inputs, arguments, strict=True))
    scope = Scope({each.variable: value for each, value in given if each.imports == service.imports}, None, evaluation)
    decisions = _Decisions(scope, {_key(each): value for each, value in given}, repeats=evaluation.call_depth > 0)
    results = {each.variable: decisions.outcome(each).value for each in service.outputs}
    return convert_or_null(
        results if len(service.outputs) > 1 else next(iter(results.values())), service.type, evaluation
    )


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
