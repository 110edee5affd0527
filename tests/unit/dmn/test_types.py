"""Item definitions, typed input data and decision services."""

import pytest

from orchestrator.expressions import ExpressionError
from tests.unit.dmn.models import CAMUNDA_7, cell, decision, definitions, literal, outcome, read, tag


def item(name, base="", *parts, kind="itemDefinition", **attributes):
    return tag(kind, tag("typeRef", base) if base else "", *parts, name=name, **attributes)


def component(name, base, **attributes):
    return item(name, base, kind="itemComponent", **attributes)


def typed(name, kind):
    return tag("variable", name=name, typeRef=kind)


def input_data(name, kind="Any"):
    return tag("inputData", typed(name, kind), id=name, name=name)


def reads(*hrefs):
    return "".join(
        tag("informationRequirement", tag("requiredInput", href=each if "#" in each else f"#{each}")) for each in hrefs
    )


TYPES = (
    item("Grade", "string", cell("allowedValues", '"A", "B"'))
    + item("Numbers", "number", cell("typeConstraint", "count(?) < 3"), isCollection="true")
    + item("Person", "", component("born", "date"), component("children", "Person", isCollection="true"))
)


def echo(kind, logic="x", **attributes):
    return definitions(decision("d", reads("x"), literal(logic)), input_data("x", kind), TYPES, **attributes)


@pytest.mark.parametrize(
    ("kind", "logic", "given", "expected"),
    [
        ("date", 'x < date("2013-01-01")', "1980-02-03", True),
        ("feel:dateTime", "x.hour", "1980-02-03T10:00:00Z", 10),
        ("dayTimeDuration", "x.hours", "PT90M", 1),
        ("Person", "x.children[1].born.year", {"born": "1980-02-03", "children": [{"born": "2010-01-01"}]}, 2010),
        ("Person", "x", {"nick": "Al"}, {"nick": "Al", "born": None, "children": None}),
        ("Numbers", "x", 1, [1]),
        ("Grade", "x", ["A"], "A"),
        ("Grade", "x", None, None),
    ],
)
def test_input_data_has_its_declared_type(kind, logic, given, expected):
    assert outcome(echo(kind, logic), {"x": given}) == expected


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("date", "03.02.1980", '"x" must be a date, but is text that is no such ISO 8601 value'),
        ("number", "7", '"x" must be a number, but is a string'),
        ("Grade", "F", '"x" is not among the allowed values "A", "B"'),
        ("Numbers", [1, 2, 3], '"x" is not among the allowed values count(?) < 3'),
        ("Person", {"children": [{}, {"born": 1}]}, '"x.children[2].born" must be a date, but is a number'),
    ],
)
def test_input_that_does_not_fit_is_an_error_that_says_where(kind, given, message):
    with pytest.raises(ExpressionError) as raised:
        outcome(echo(kind), {"x": given})
    assert str(raised.value) == f"the input {message}"


def test_camunda_7_ignores_the_type_of_input_data():
    assert outcome(echo("number", **CAMUNDA_7), {"x": "7"}) == "7"


@pytest.mark.parametrize(
    ("kind", "logic", "expected"),
    [
        ("string", "1", None),
        ("number", "[1]", 1),
        ("Numbers", "1", [1]),
        ("Person", "{born: null}", None),
        ("Grade", '"F"', None),
        ("date and time", 'date("2030-01-01")', "2030-01-01T00:00:00Z"),
        ("Any", '["F" instance of Grade, 1 instance of Grade, null instance of Grade]', [True, False, False]),
        ("Any", '[[["A"]] instance of list<list<Grade>>, {a: 1} instance of context<a: Grade>]', [True, False]),
        ("Any", '{f: function(g: Grade) "called", r: [f("A"), f("F")]}.r', ["called", None]),
        ("Any", "{apply: function(f, x) f(x), r: apply(abs, -2)}.r", 2),
    ],
)
def test_values_in_a_model_are_converted_or_null(kind, logic, expected):
    assert outcome(definitions(decision("d", typed("d", kind), literal(logic)), TYPES)) == expected


@pytest.mark.parametrize(
    ("part", "severity", "message"),
    [
        (item("A", "B") + item("B", "A"), "error", "is defined as itself"),
        (item("A", "Persn"), "warning", 'the type "Persn" is not defined'),
        (item("A", "string", cell("allowedValues", '"a",,')), "warning", "are not enforced"),
    ],
)
def test_wrong_item_definitions_are_reported(part, severity, message):
    [problem] = read(definitions(part, decision("d", literal("1")))).problems
    assert (problem.severity, message in problem.message) == (severity, True)


def test_a_function_may_be_declared_with_the_type_of_its_result():
    double = decision("double", typed("double", "number"), literal("function(n) 2 * n"))
    assert outcome(definitions(decision("d", literal("double(2)"), requires=["double"]), double)) == 4


def test_a_boxed_condition_is_a_boolean_or_null():
    parts = [tag(name, literal(text)) for name, text in (("if", "x"), ("then", "1"), ("else", "2"))]
    model = definitions(decision("d", tag("conditional", *parts)))
    assert [outcome(model, {"x": each}) for each in (True, False, None)] == [1, 2, 2]
    with pytest.raises(ExpressionError, match=r'the "if" of a conditional .* must be a boolean, but is a string'):
        outcome(model, {"x": "yes"})


def service(key, *outputs, data=(), decisions=()):
    kinds = {"outputDecision": outputs, "inputDecision": decisions, "inputData": data}
    parts = [tag(kind, href=f"#{each}") for kind, keys in kinds.items() for each in keys]
    return tag("decisionService", *parts, id=key, name=key)


PRICING = (
    decision("price", reads("since"), literal("rate * since.year"), requires=["rate"])
    + decision("rate", typed("rate", "number"), literal("1"))
    + decision("currency", literal('"EUR"'))
    + input_data("since", "date")
)


def test_a_service_takes_its_inputs_from_variables_and_gives_its_outputs():
    inputs, given = {"data": ["since"], "decisions": ["rate"]}, {"since": "2000-01-01", "rate": 3}
    assert outcome(definitions(service("s", "price", **inputs), PRICING), given) == 6000
    both = definitions(service("s", "price", "currency", **inputs), PRICING)
    assert outcome(both, given) == {"price": 6000, "currency": "EUR"}


def test_a_called_service_has_arguments_of_its_own():
    calls = '[s(@"1000-01-01", 2), s(rate: 3, since: @"1000-01-01"), s(@"1000-01-01", "2"), s(), price]'
    caller = decision("d", literal(calls), requires=["price"], knows=["s"])
    model = definitions(caller, service("s", "price", data=["since"], decisions=["rate"]), PRICING)
    assert outcome(model, {"since": "2000-01-01"}) == [2000, 3000, None, None, 2000]


def test_calls_of_services_share_the_budget():
    levels = [
        decision(f"d{n}", literal(f"s{n}() + s{n}()"), knows=[f"s{n}"]) + service(f"s{n}", f"d{n + 1}")
        for n in range(25)
    ]
    with pytest.raises(ExpressionError, match="more steps"):
        outcome(definitions(*levels, decision("d25", literal("1"))), max_expression_steps=1000)


def test_a_variable_stands_for_a_decision_without_logic():
    model = definitions(decision("d", literal("seen.year"), requires=["seen"]), decision("seen", typed("seen", "date")))
    assert outcome(model, {"seen": "2001-01-01"}) == 2001
