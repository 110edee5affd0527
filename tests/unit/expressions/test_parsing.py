import subprocess
import sys
from decimal import Decimal

import pytest

from orchestrator.expressions import (
    ExpressionError,
    constant,
    context_of,
    list_of,
    parse_expression,
    parse_text,
    variable,
)
from tests.unit.expressions.evaluating import environment, result


def value(expression, **variables):
    return expression.evaluate(variables, environment())


def test_unmarked_text_is_feel_or_itself_by_its_place():
    assert value(parse_expression("n + 1"), n=1) == 2
    assert value(parse_text("n + 1"), n=1) == "n + 1"
    assert value(parse_text(" =n + 1"), n=1) == value(parse_text("${n + 1}"), n=1) == 2


def test_a_marker_inside_a_feel_string_is_text():
    assert result('="${n}"', {"n": 1}) == "${n}"


@pytest.mark.parametrize(
    ("text", "literal", "name"),
    [("plain", "plain", None), ('="a"', "a", None), ("${'a'}", "a", None), ("=a b", None, "a b"), ("#{a}", None, "a")],
)
def test_constants_and_plain_variables_are_recognised(text, literal, name):
    expression = parse_text(text)
    assert (expression.text, expression.literal, expression.variable) == (text, literal, name)


def test_names_are_the_roots_that_may_be_read():
    assert parse_expression("=count(order.lines) > limit").names == {"order", "limit"}
    assert parse_expression("to ${a.b[c]}").names == {"a", "c"}


def test_functions_that_nothing_defines_are_listed_once():
    expression = parse_expression("={f: function(g) g(1), r: f(1) + lenght(1) + lenght(2) + abs(1)}")
    assert expression.unknown_functions == ("lenght",)


def test_expressions_are_put_together_without_seeing_each_other():
    parts = {"a": constant({"x": [0.1, None]}), "b": list_of([variable("a"), parse_text("${a} m"), variable("`?")])}
    assert value(context_of(parts), **{"a": 1, "`?": 2}) == {"a": {"x": [Decimal("0.1"), None]}, "b": [1, "1 m", 2]}


def test_the_text_of_a_constant_reads_back():
    original = {"a b": ['say "\\n"\n', -1, True]}
    assert result(constant(original).text) == original


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("=1 +", "position 5, after `=1 +`: a value is missing"),
        ("=(1 + 2", "position 8, after `=(1 + 2`: `)` is missing"),
        ("=if a then b", "`else` is missing"),
        ("=a\n  * * b", "line 2, column 5, after `=a *`: `*` cannot stand here"),
        ("=a <> b", "`>` cannot stand here"),
        ("a && b", "write `and`"),
        ("=a = 'x'", "strings take double quotes"),
        ('="open', "this string is never closed"),
        ("=1 /* open", "this comment is never closed"),
        ("=1e99999", "out of range"),
        ("", "a value is missing"),
        ("x ${a = 1}", "position 7, after `x ${a`: write `==` to compare"),
        ("${a", "`}` is missing"),
        ("${a.}", "a name is missing"),
    ],
)
def test_a_syntax_error_says_where_and_what(text, message):
    with pytest.raises(ExpressionError) as failure:
        parse_expression(text)
    assert message in str(failure.value)


def test_importing_builds_no_parser():
    script = "import sys, orchestrator.expressions; sys.exit('lark' in sys.modules or 'regex' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
