from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest

from orchestrator.expressions import ExpressionError, evaluate, parse_expression
from tests.unit.expressions.evaluating import environment, result


class Lazy(Mapping):
    """Can only be asked for one name at a time."""

    def __init__(self, load):
        self.load = load

    def __getitem__(self, name):
        return self.load(name)

    __iter__ = __len__ = None

    def __bool__(self):
        return True


def test_only_the_variables_that_are_reached_are_loaded():
    loaded = []
    assert result("if a or b then count(c) else d", Lazy(lambda name: loaded.append(name) or True)) == 1
    assert loaded == ["a", "c"]


@pytest.mark.parametrize("error", [ValueError, ArithmeticError, TimeoutError])
def test_a_failure_to_load_passes_through(error):
    def load(name):
        raise error

    with pytest.raises(error):
        result("sort([1, 2], function(a, b) a < limit)", Lazy(load))


@pytest.mark.parametrize(("text", "expected"), [("items[3]", 2), ("count(items)", 10**5), ("${items[3]}", 3)])
def test_a_large_list_is_not_walked_for_one_item_or_its_length(text, expected):
    assert result(text, {"items": list(range(10**5))}, max_expression_steps=5) == expected


def test_variables_are_never_changed():
    variables = {"l": [2, 1], "c": {"a": {"b": 1}}}
    before = deepcopy(variables)
    result('[sort(l), append(l, 1), remove(l, 1), context put(c, ["a", "b"], 2), context merge(c, {a: 1})]', variables)
    assert variables == before


def test_threads_share_an_expression():
    expression = parse_expression("sum(for i in 1..2000 return n)")
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda n: expression.evaluate({"n": n}, environment()), range(16)))
    assert sums == [2000 * n for n in range(16)]


def test_evaluate_takes_floats_as_they_print():
    assert repr(evaluate("=[a + b, a * 10]", {"a": 0.1, "b": 0.2})) == "[0.3, 1]"
    assert evaluate("=a + 0.2", {"a": 0.1}, decimals=True) == Decimal("0.3")


def test_evaluate_takes_back_the_temporal_values_that_it_gives():
    day = evaluate('=date("2031-07-01")', {})
    assert str(evaluate('=day + duration("P1D")', {"day": day})) == "2031-07-02"


def test_evaluate_takes_the_temporal_values_of_python():
    values = [date(2031, 7, 1), datetime(2031, 7, 1, 9, tzinfo=UTC), time(9, 30), timedelta(hours=-1)]
    expected = ["2031-07-01", "2031-07-01T09:00:00Z", "09:30:00", "-PT1H"]
    assert evaluate("=for v in values return string(v)", {"values": values}) == expected


@pytest.mark.parametrize("value", [object(), float("nan"), {1: 2}, [{2}]])
def test_evaluate_refuses_a_variable_that_is_not_data(value):
    with pytest.raises(ExpressionError):
        evaluate("=x", {"x": value})
