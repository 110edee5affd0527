from decimal import Decimal

import pytest

from orchestrator.expressions import ExpressionError, parse_expression
from tests.unit.expressions.evaluating import assert_gives, result

VARIABLES = {"n": 7, "digits": "10", "word": "s3cret", "items": [4, 5], "order": {"id": 1, "empty": []}, "yes": True}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${1 + n * 2}", 15),
        ("#{n div 2}", Decimal("3.5")),
        ("${-n mod 4}", -3),
        ("${digits + 1}", 11),
        ("${missing + 1}", 1),
        ("${items[0]}", 4),
        ("${items[2]}", None),
        ("${items[-1]}", None),
        ("${order['id']}", 1),
        ("${missing.id}", None),
        ("${n > 9 ? 'big' : n > 5 ? 'medium' : 'small'}", "medium"),
        ("${yes?n:digits}", 7),
        (r"${'it\'s }'}", "it's }"),
        ("\n  ${items}\n", [4, 5]),
    ],
)
def test_values(text, expected):
    assert_gives(text, expected, VARIABLES)


@pytest.mark.parametrize(
    "condition",
    [
        *("n gt 5 and n le 7", "n != 7 || yes", "not (n eq 8)", "0.1 + 0.2 == 0.3", "digits == 10", "digits > 9"),
        *("digits < '9'", "yes == 'true'", "missing == null", "!(missing == 0)", "!(missing < 1)", "!missing"),
        *("empty missing", "empty ''", "empty order.empty", "not empty items", "!empty 0", "yes || word + 1"),
    ],
)
def test_operands_are_coerced(condition):
    assert_gives(f"${{{condition}}}", True, VARIABLES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("order ${order.id}: #{yes}${missing}", "order 1: true"),
        ("${n}${n}", "77"),
        ("${n} ${n / 2}", "7 3.5"),
        (r"\${n} costs $5, ${n}", "${n} costs $5, 7"),
    ],
)
def test_text_around_expressions_is_a_template(text, expected):
    assert_gives(text, expected, VARIABLES)


@pytest.mark.parametrize(
    "text", ["${word + 1}", "${word == 1}", "${n && yes}", "${n / 0}", "${word.bytes}", "${items.size}"]
)
def test_a_failure_never_shows_a_value(text):
    with pytest.raises(ExpressionError) as failure:
        result(text, VARIABLES)
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("${prices.lookUp(n, 2) > 1}", "the Java call prices.lookUp()"),
        ("${currentUser()}", "the Java function currentUser()"),
        ("${vars:get(n)}", "the Java function vars:get()"),
    ],
)
def test_a_java_call_is_listed_and_fails_when_reached(text, description):
    assert parse_expression(text).unsupported == (description,)
    with pytest.raises(ExpressionError, match="cannot run here"):
        result(text, VARIABLES)
