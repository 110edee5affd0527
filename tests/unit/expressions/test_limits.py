import pytest

from orchestrator.expressions import ExpressionError, parse_expression
from tests.unit.expressions.evaluating import result

DOUBLED = "(for i in 1..60 return if i = 1 then [1] else [partial[-1], partial[-1]])[-1]"


@pytest.mark.parametrize(
    "text",
    [
        "for i in 1..1e30 return i",
        "for i in 1..1000, j in 1..1000 return i",
        "some i in 1..1000, j in 1..1000 satisfies false",
        "for i in 1..1000 return items[item < 0]",
        "for i in 1..1000 return sum(items)",
        "for i in 1..1000 return reverse(items)",
        "for i in 1..1000 return contains(text, text)",
        "{f: function(n) if n = 0 then 0 else f(n - 1) + f(n - 1), r: f(60)}",
        "for i in 1..60 return if i = 1 then [1] else concatenate(partial[-1], partial[-1])",
        f'matches("{"a" * 60}!", "^(a|aa)+$")',
        f'replace("{"a" * 60}!", "^(a|aa)+$", "")',
        *(f"{name}({DOUBLED})" for name in ("flatten", "string", "to json", "distinct values")),
        f"{DOUBLED} = {DOUBLED}",
        f"{DOUBLED}.name",
    ],
)
def test_work_is_bounded_by_the_budget(text):
    with pytest.raises(ExpressionError, match=r"20,000 \(ORCHESTRATOR_MAX_EXPRESSION_STEPS\)"):
        result(text, {"items": list(range(1000)), "text": "x" * 10**5}, max_expression_steps=20_000)


def test_the_default_budget_allows_a_million_passes():
    assert result("count(for i in 1..1000000 return i)") == 10**6


@pytest.mark.parametrize(
    "text",
    [
        DOUBLED,
        'for i in 1..60 return if i = 1 then "a" else partial[-1] + partial[-1]',
        'string length(replace(text, "x", text))',
        "string length(string join(for i in 1..900 return text))",
        "for i in 1..900 return text",
        "${text}" * 20,
    ],
)
def test_size_is_bounded(text):
    with pytest.raises(ExpressionError, match="ORCHESTRATOR_MAX_PAYLOAD_BYTES"):
        result(text, {"text": "x" * 1000}, max_payload_bytes=10_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9 ** 99999999999", "a number is larger"),
        ("exp(1e20)", "a number is larger"),
        ("for i in 1..60 return if i = 1 then 9 else partial[-1] * partial[-1]", "a number is larger"),
        ('matches("a", "((a{1000}){1000}){1000}")', "a regular expression"),
        ("{f: function() f(), r: f()}", "ORCHESTRATOR_MAX_DEPTH"),
        ("{f: function() " + "[" * 90 + "f()" + "]" * 90 + ", r: f()}", "too deeply"),
        ("(for i in 1..5000 return [partial[-1]])[-1]", "ORCHESTRATOR_MAX_NESTING"),
        ("[function() 1]", "holds a function"),
        ("{a: [1..2]}", "holds a range"),
    ],
)
def test_other_excesses_are_named(text, message):
    with pytest.raises(ExpressionError, match=message):
        result(text)


@pytest.mark.parametrize(
    "text",
    ["[" * 2000 + "]" * 2000, "-" * 2000 + "1", "a" + ".a" * 2000, "${" + "!" * 2000 + "a}", "1" + " " * 200_000],
    ids=["lists", "signs", "path", "juel", "length"],
)
def test_text_that_is_too_deep_or_long_is_refused(text):
    with pytest.raises(ExpressionError, match="than the limit"):
        parse_expression(text)


def test_a_long_expression_is_not_a_deep_one():
    assert result(" + ".join(["1"] * 500)) == 500
    assert result(" or ".join(f"n = {i}" for i in range(500)), {"n": 499}) is True
    assert result("".join(f"if n = {i} then {i} else " for i in range(500)) + "null", {"n": 499}) == 499
