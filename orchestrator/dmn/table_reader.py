"""Reads a decision table."""

from orchestrator.bpmn.document import Element
from orchestrator.dmn.definitions import Aggregation, HitPolicy, Input, Output, Rule, Table
from orchestrator.dmn.elements import attribute, child, children, text_of
from orchestrator.dmn.source import CAMUNDA_7, NOTHING, Source
from orchestrator.expressions import syntax

_TEMPORAL_TYPES = {
    "date": "date",
    "time": "time",
    "dateTime": "date and time",
    "date and time": "date and time",
    "dayTimeDuration": "duration",
    "days and time duration": "duration",
    "yearMonthDuration": "duration",
    "years and months duration": "duration",
}
_CAMUNDA_7_TYPES = {
    **_TEMPORAL_TYPES,
    **dict.fromkeys(("integer", "long", "double", "number"), "number"),
    "boolean": "boolean",
    "date": "date and time",
}


def read_table(element: Element, source: Source) -> Table:
    inputs = tuple(_input(part, number, source) for number, part in enumerate(children(element, "input"), 1))
    outputs = _outputs(element, source)
    rules = (
        _rule(part, number, len(inputs), len(outputs), source)
        for number, part in enumerate(children(element, "rule"), 1)
    )
    policy = _hit_policy(element, outputs, source)
    aggregation = _aggregation(element, policy, outputs, source)
    return Table(f"the table of {source.label}", inputs, outputs, tuple(filter(None, rules)), policy, aggregation)


def _input(element: Element, number: int, source: Source) -> Input:
    expression = child(element, "inputExpression")
    value = source.expression(expression, f"input {number}")
    if value is None and not source.is_camunda_7:
        source.error(element, f"input {number} has no expression. Name the variable that its column tests.")
    alias = attribute(element, f"{{{CAMUNDA_7}}}inputVariable") or (
        "cellInput" if source.is_camunda_7 else syntax.INPUT
    )
    types = _CAMUNDA_7_TYPES if source.is_camunda_7 else _TEMPORAL_TYPES
    return Input(value or NOTHING, alias, types.get(attribute(expression, "typeRef").rpartition(":")[2]))


def _outputs(table: Element, source: Source) -> tuple[Output, ...]:
    elements = children(table, "output")
    if not elements:
        source.error(table, "the table has no output. Add an output column.")
    outputs: list[Output] = []
    names: set[str] = set()
    for number, element in enumerate(elements, 1):
        name = attribute(element, "name")
        if len(elements) > 1 and (not name or name in names):
            source.error(element, f"output {number} has no name of its own. Give each output a different name.")
        names.add(name)
        default = source.expression(child(element, "defaultOutputEntry"), f"the default of output {number}")
        outputs.append(Output(name or source.id, _ranks(element, number, source), default))
    return tuple(outputs)


def _ranks(output: Element, number: int, source: Source) -> tuple[syntax.Node, ...]:
    values = child(output, "outputValues")
    if values is None or not text_of(values):
        return ()
    listed = source.condition(values, f"the list of values of output {number}")
    if not isinstance(listed, syntax.In):
        return (listed,)
    return tuple(syntax.In(listed.subject, (test,)) for test in listed.tests)


def _rule(element: Element, number: int, inputs: int, outputs: int, source: Source) -> Rule | None:
    conditions = tuple(
        source.condition(cell, f"rule {number}, input {column}")
        for column, cell in enumerate(children(element, "inputEntry"), 1)
    )
    conclusions = tuple(
        None if text_of(cell) == "-" else source.expression(cell, f"rule {number}, output {column}")
        for column, cell in enumerate(children(element, "outputEntry"), 1)
    )
    if (len(conditions), len(conclusions)) == (inputs, outputs):
        return Rule(number, conditions, conclusions)
    source.error(
        element,
        f"rule {number} has {len(conditions)} input and {len(conclusions)} output cells, but the table has {inputs} "
        f"and {outputs} such columns. Give it one cell for each column.",
    )
    return None


def _hit_policy(table: Element, outputs: tuple[Output, ...], source: Source) -> HitPolicy:
    written = attribute(table, "hitPolicy") or HitPolicy.UNIQUE
    try:
        policy = HitPolicy(written.upper().replace("_", " "))
    except ValueError:
        source.error(table, f'"{written}" is not a hit policy. Write one of {", ".join(HitPolicy)}.')
        return HitPolicy.COLLECT
    if policy in (HitPolicy.PRIORITY, HitPolicy.OUTPUT_ORDER) and not any(output.ranks for output in outputs):
        source.warn(
            table,
            f"the hit policy {policy} has no output values to rank by, so the order of the rules counts. "
            "List an output's values, the highest priority first.",
        )
    return policy


def _aggregation(table: Element, policy: HitPolicy, outputs: tuple[Output, ...], source: Source) -> Aggregation | None:
    if not (written := attribute(table, "aggregation")):
        return None
    if policy is not HitPolicy.COLLECT:
        source.warn(table, f"the aggregation {written} has no effect under {policy}. Remove it, or use COLLECT.")
        return None
    if written.upper() not in Aggregation.__members__:
        source.error(table, f'"{written}" is not an aggregation. Write one of {", ".join(Aggregation)}.')
        return None
    if len(outputs) > 1:
        source.error(table, f"the aggregation {written} needs a table with one output. Remove the others.")
    return Aggregation(written.upper())
