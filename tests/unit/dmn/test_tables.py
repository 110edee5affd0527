import pytest

from orchestrator.expressions import ExpressionError
from tests.unit.dmn.models import CAMUNDA_7, cell, decision, definitions, literal, outcome, output, table, tag


def fees(policy, **attributes):
    """Weight 1 matches one rule, 20 all three, and 0 none."""
    rules = ["> 0", "5"], ["> 5", "9"], ["> 10", "2"]
    return definitions(
        decision("fee", table(["weight"], [output("fee", "9, 2, 5")], *rules, hitPolicy=policy, **attributes))
    )


@pytest.mark.parametrize(
    ("policy", "of_one", "of_three"),
    [
        ("FIRST", 5, 5),
        ("PRIORITY", 5, 9),
        ("COLLECT", [5], [5, 9, 2]),
        ("RULE ORDER", [5], [5, 9, 2]),
        ("OUTPUT ORDER", [5], [9, 2, 5]),
    ],
)
def test_the_hit_policy_selects_among_matching_rules(policy, of_one, of_three):
    assert [outcome(fees(policy), {"weight": weight}) for weight in (0, 1, 20)] == [None, of_one, of_three]


@pytest.mark.parametrize(
    ("aggregation", "of_none", "of_three"), [("SUM", None, 16), ("MIN", None, 2), ("MAX", None, 9), ("COUNT", 0, 3)]
)
def test_collect_aggregates(aggregation, of_none, of_three):
    model = fees("COLLECT", aggregation=aggregation)
    assert [outcome(model, {"weight": weight}) for weight in (0, 20)] == [of_none, of_three]


@pytest.mark.parametrize("policy", ["UNIQUE", "ANY"])
def test_rules_that_conflict_are_named(policy):
    assert outcome(fees(policy), {"weight": 1}) == 5
    with pytest.raises(ExpressionError, match=f'decision "fee": rules 1, 2 and 3 match.*{policy}'):
        outcome(fees(policy), {"weight": 20})


def test_any_allows_rules_that_agree():
    assert outcome(definitions(decision("d", table(["1"], ["o"], ["-", "2"], ["1", "2.0"], hitPolicy="ANY")))) == 2


def test_a_sum_of_strings_fails():
    model = definitions(decision("d", table([], ["o"], ['"a"'], hitPolicy="COLLECT", aggregation="SUM")))
    with pytest.raises(ExpressionError, match="SUM needs outputs that are numbers"):
        outcome(model)


def test_priority_reads_outputs_from_left_to_right_and_ranks_unlisted_values_last():
    outputs = output("a", '"x", "y"'), output("b", "2, 1")
    rules = ['"z"', "2"], ['"y"', "2"], ['"x"', "1"], ['"x"', "2"]
    rows = outcome(definitions(decision("d", table([], outputs, *rules, hitPolicy="OUTPUT ORDER"))))
    assert [(row["a"], row["b"]) for row in rows] == [("x", 2), ("x", 1), ("y", 2), ("z", 2)]


def test_defaults_apply_only_when_no_rule_matches():
    model = definitions(decision("d", table(["n"], [output("a", default="n + 1"), "b"], ["1", "", "7"])))
    assert outcome(model, {"n": 1}) == {"a": None, "b": 7}
    assert outcome(model, {"n": 2}) == {"a": 3, "b": None}


@pytest.mark.parametrize(
    ("condition", "matching", "other"),
    [
        ('"a", "b"', "b", "c"),
        ('not("a", "b")', None, "a"),
        ("< 1, > 5", 6, 5),
        ("not(< 1, > 5)", 3, None),
        ("]1..5]", 5, 1),
        ("<= limit", 10, "10"),
        ("!= 3", 4, 3),
        ("allowed", 2, 3),
        ("null", None, 0),
        ("not(null)", False, None),
        ("false", False, True),
        ("true", True, 1),
        ('starts with(?, "A"), "x"', "Ab", "b"),
        ("? > 1 and ? < limit", 2, 10),
        ('"a" in ?', ["a"], ["b"]),
    ],
)
def test_a_cell_tests_its_input(condition, matching, other):
    model = definitions(decision("d", table(["x"], ["o"], [condition, "true"], ["-", "false"], hitPolicy="FIRST")))
    results = [outcome(model, {"x": x, "limit": 10, "allowed": [1, 2]}) for x in (matching, other)]
    assert results == [True, False]


def test_a_date_column_reads_iso_text():
    column = tag("input", cell("inputExpression", "day", typeRef="date"))
    model = definitions(decision("d", table([column], ["o"], ['< date("2031-01-01")', "1"])))
    assert outcome(model, {"day": "2030-12-31"}) == 1


@pytest.mark.parametrize(
    ("shape", "of_none", "of_one"),
    [
        ("singleEntry", None, 5),
        ("singleResult", None, {"fee": 5}),
        ("collectEntries", [], [5]),
        ("resultList", [], [{"fee": 5}]),
    ],
)
def test_camunda_7_shapes(shape, of_none, of_one):
    assert [outcome(fees("COLLECT"), {"weight": weight}, shape) for weight in (0, 1)] == [of_none, of_one]


def test_a_shape_refuses_more_than_it_can_hold():
    with pytest.raises(ExpressionError, match="3 rules gave a result"):
        outcome(fees("COLLECT"), {"weight": 20}, "singleResult")
    with pytest.raises(ExpressionError, match="has 2 outputs"):
        outcome(definitions(decision("d", table([], ["a", "b"], ["1", "2"]))), shape="singleEntry")


def test_a_literal_expression_is_shaped_under_its_variable():
    model = definitions(decision("d", tag("variable", name="total"), literal("1 + 1")))
    assert outcome(model, shape="resultList") == [{"total": 2}]


def test_camunda_7_cells_may_be_juel_and_name_their_input():
    column = tag("input", cell("inputExpression", "${order.size}", typeRef="integer"), **{"camunda:inputVariable": "n"})
    rule = tag(
        "rule",
        cell("inputEntry", "n gt 5", expressionLanguage="juel"),
        cell("inputEntry", "cellInput = 1"),
        cell("outputEntry", "'large'"),
    )
    logic = tag("decisionTable", column, tag("input", cell("inputExpression", "1")), output("o"), rule)
    assert outcome(definitions(decision("d", logic), **CAMUNDA_7), {"order": {"size": "6"}}) == "large"
