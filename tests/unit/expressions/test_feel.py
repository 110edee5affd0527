from decimal import Decimal, localcontext

import pytest

from tests.unit.expressions.evaluating import assert_gives

ORDER = {
    "lines": [{"sku": "a", "price": 5}, {"sku": "b", "price": 20}, {"sku": "c", "price": 40}],
    "unit price": 3,
    "reason for visit": "work",
    "tax return": 7,
    "first-name": "Ada",
    "customer": {"home town": "Bonn", "in": 1},
    "größe": 2,
    "price list": 2,
    "date": "2031-01-02",
    "n": 2,
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 + 3 * 4 - 6 / 2", 11),
        ("7 - 2 - 1", 4),
        ("-2 ** 2", 4),
        ("2 ** -2", Decimal("0.25")),
        ("0.1 + 0.2 = 0.3", True),
        ("2 / 3", Decimal("0." + "6" * 33 + "7")),
        ("10 ** 40 + 1", 10**40 + 1),
        ("1.5e3 + .5", Decimal("1500.5")),
        ('"ab" + "c"', "abc"),
    ],
)
def test_arithmetic_is_exact(text, expected):
    assert_gives(text, expected)


def test_arithmetic_ignores_the_decimal_settings_of_the_thread():
    with localcontext(prec=2):
        assert_gives("[-(1.2345 * 2), abs(-1.2345), sum(1.111, 2.222) = 3.333][3]", True)
        assert_gives("-(1.2345 * 2)", Decimal("-2.469"))


@pytest.mark.parametrize(
    "text",
    [
        *("missing", "missing.field", "missing[1]", "missing(1)", "1 / 0", "0 ** -1", "(-8) ** 0.5", "-true"),
        *('1 + "1"', "true + 1", '1 = "1"', "1 = true", "null < 1", "true < false", "5 between null and 7"),
        *("[1, 2][3]", "[1, 2][0]", "{a: 1, a: 2}", '[1.."z"]', "for x in 5 return x", "for x in 1.5..3 return x"),
        *("true and null", "false or 1", "some x in [null, false] satisfies x", '"text".__class__', "n.real"),
    ],
)
def test_what_has_no_answer_is_null(text):
    assert_gives(text, None, ORDER)


@pytest.mark.parametrize(
    "text",
    [
        *("missing = null", "n != null", "n == 2.0", '"a" < "b"', "null or true", "not(false and null)"),
        *("[1, {a: 2}] = [1.0, {a: 2}]", "{a: 1, b: 2} = {b: 2, a: 1}", "[1] != [true]", "n between 2 and 3 and true"),
        *("n in [2..3)", "not(n in ]2..3])", "n in [1..3[ and true", "n in (1, >= 2)", "n in < 3", "n in [0, [1..2]]"),
        *("n in (? * ? = 4)", "not(null in (< 1, > 5))", "[1] in [[1], [2]]", "(1..2].end included"),
        *("[1, null] instance of list<number>", "not(null instance of Any)", "n + 1 instance of number and true"),
        *("{a: [1]} instance of context<a: list<number>>", "not({} instance of context<a: string>)"),
        *("(function(a) a) instance of function<Any> -> Any", "[(function() 1) instance of function][1]"),
        *("some l in lines satisfies l.price > 30", "every l in [] satisfies false", "{ok: price list < 3}.ok"),
    ],
)
def test_conditions_that_hold(text):
    assert_gives(text, True, ORDER)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("unit price * 2", 6),
        ("unit\n   price", 3),
        ("reason for visit", "work"),
        ("tax return", 7),
        ("for i in [1] return unit price + i", [4]),
        ("`first-name`", "Ada"),
        ("customer.home town", "Bonn"),
        ("customer.in", 1),
        ("größe", 2),
        ("{profit and loss: 4, a-b: 1, c: profit and loss - a-b}.c", 3),
        ("date(date).year", 2031),
        ("{count: count(lines), again: count([count])}", {"count": 3, "again": 1}),
    ],
)
def test_names_need_no_declaration(text, expected):
    assert_gives(text, expected, ORDER)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lines[n].sku", "b"),
        ("lines[-1].sku", "c"),
        ("lines[price > 10].sku", ["b", "c"]),
        ("lines[item.price > 99]", []),
        ("lines[price > n * 10][1].sku", "c"),
        ("5[1]", 5),
        ("for i in 3..1 return i", [3, 2, 1]),
        ("for i in [1..3) return i", [1, 2]),
        ("for i in 1..2, j in i..2 return [i, j]", [[1, 1], [1, 2], [2, 2]]),
        ('for d in @"2032-02-28"..@"2032-03-01" return d.day', [28, 29, 1]),
        ("for i in 1..6 return if i < 3 then 1 else partial[-1] + partial[-2]", [1, 1, 2, 3, 5, 8]),
        ("for i in 1..3 return partial", [[], [[]], [[], [[]]]]),
    ],
)
def test_lists_are_filtered_and_walked(text, expected):
    assert_gives(text, expected, ORDER)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{less: function(a, b) a - b, r: less(b: 1, a: 5)}.r", 4),
        ("{f: function(k) if k = 0 then 1 else k * f(k - 1), r: f(5)}.r", 120),
        ("for f in (for i in 1..3 return function() i) return f()", [1, 2, 3]),
        ("{abs: function(x) 0, r: abs(-1)}.r", 0),
        ("(function() [])()", []),
        ("(function(a: list<number>) a)(1)", [1]),
        ('(function(a: number) 1)("x")', None),
        ("(function(a) 1)(1, 2)", None),
    ],
)
def test_functions_can_be_defined(text, expected):
    assert_gives(text, expected)


def test_a_condition_that_is_not_true_takes_the_else_branch():
    assert_gives('if missing then "a" else if n > 1 then "b" else "c"', "b", ORDER)


def test_comments_are_skipped():
    assert_gives('/* a: b */ "//" + // the rest\r\n "x"', "//x")


def test_escapes_are_read_and_other_backslashes_stay():
    assert_gives(r'"\"\n\u00e9\ud83d\ude42\U01F642\d"', '"\né🙂🙂\\d')
