import pytest

from orchestrator.expressions import ExpressionError
from tests.unit.dmn.models import CAMUNDA_7, decision, definitions, literal, outcome, table, tag


def entry(name, box):
    return tag("contextEntry", tag("variable", name=name) if name else "", box)


def knowledge(name, parameters, body):
    logic = tag("encapsulatedLogic", *(tag("formalParameter", name=each) for each in parameters), body)
    return tag("businessKnowledgeModel", logic, id="bkm", name=name)


def test_a_required_decision_is_known_by_its_id_variable_and_name():
    required = decision("base-rate", tag("variable", name="Profit and Loss"), literal("n * 2"), name="Base rate")
    model = definitions(
        decision("d", literal("[base-rate, Profit and Loss, Base rate]"), requires=["base-rate"]), required
    )
    assert outcome(model, {"n": 2, "base-rate": 0}) == [4, 4, 4]


def test_a_decisions_own_name_is_not_in_its_reach():
    assert outcome(definitions(decision("d", literal("a + b"), name="a + b")), {"a": 1, "b": 2}) == 3


@pytest.mark.parametrize(("dialect", "expected"), [({}, "variable"), (CAMUNDA_7, "output")])
def test_only_in_camunda_7_do_required_outputs_hide_variables(dialect, expected):
    required = decision("r", table([], ["origin"], ['"output"']))
    model = definitions(decision("d", literal("origin"), requires=["r"]), required, **dialect)
    assert outcome(model, {"origin": "variable"}) == expected
    assert outcome(model) == "output"


def test_a_decision_that_two_require_is_evaluated_once():
    sides = [decision(side, literal("token"), requires=["token"]) for side in ("a", "b")]
    assert outcome(
        definitions(decision("d", literal("a = b"), requires="ab"), *sides, decision("token", literal("uuid()")))
    )


def test_a_long_chain_of_decisions_does_not_recurse():
    chain = [decision(f"d{i}", literal(f"d{i + 1} + 1"), requires=[f"d{i + 1}"]) for i in range(1100)]
    assert outcome(definitions(*chain, decision("d1100", literal("0")))) == 1100


def test_required_decisions_share_one_budget_and_are_named_when_they_fail():
    loops = [decision(name, literal("for i in 1..400 return i")) for name in "ab"]
    with pytest.raises(ExpressionError, match=r'in the required decision "b": .*MAX_EXPRESSION_STEPS'):
        outcome(definitions(decision("d", literal("1"), requires="ab"), *loops), max_expression_steps=1000)


def test_a_business_knowledge_model_is_called_or_invoked():
    rate = knowledge("Rate for", ["age"], table(["age"], ["o"], ["< 18", "1"], [">= 18", "2"]))
    invocation = tag("invocation", literal("Rate for"), tag("binding", tag("parameter", name="age"), literal("40")))
    assert outcome(
        definitions(decision("d", tag("list", literal("Rate for(9)"), invocation), knows=["bkm"]), rate)
    ) == [1, 2]


def test_a_business_knowledge_model_may_call_itself():
    total = knowledge("total", ["n"], literal("if n = 0 then 0 else n + total(n - 1)"))
    assert outcome(definitions(decision("d", literal("total(4)"), knows=["bkm"]), total)) == 10


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        (tag("context", entry("a", literal("1")), entry("b", literal("a + 1"))), {"a": 1, "b": 2}),
        (tag("context", entry("in/out", literal("2")), entry(None, table(["in/out"], ["o"], ["2", "7"]))), 7),
        (
            tag("relation", tag("column", name="a"), tag("row", literal("1")), tag("row", literal("2"))),
            [{"a": 1}, {"a": 2}],
        ),
        (tag("conditional", tag("if", literal("false")), tag("then", literal("1")), tag("else", literal("2"))), 2),
        (tag("filter", tag("in", literal("[1, 2]")), tag("match", literal("item > 1"))), [2]),
        (tag("for", tag("in", literal("[1, 2]")), tag("return", literal("-x")), iteratorVariable="x"), [-1, -2]),
        (tag("some", tag("in", literal("[1, 2]")), tag("satisfies", literal("x > 1")), iteratorVariable="x"), True),
        (tag("every", tag("in", literal("[1, 2]")), tag("satisfies", literal("x > 1")), iteratorVariable="x"), False),
    ],
    ids=["context", "result", "relation", "conditional", "filter", "for", "some", "every"],
)
def test_boxed_expressions(box, expected):
    assert outcome(definitions(decision("d", box))) == expected
