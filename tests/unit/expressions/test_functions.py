import re
from decimal import Decimal
from pathlib import Path

import pytest

from orchestrator.expressions import ExpressionError
from orchestrator.expressions.functions import BUILT_INS
from tests.unit.expressions.evaluating import assert_gives, result


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('substring("engine", 2, 3)', "ngi"),
        ('substring(start position: -2, string: "a🙂c")', "🙂c"),
        ('[string length("a🙂"), upper case("ab"), lower case("AB"), trim(" a b ")]', [2, "AB", "ab", "a b"]),
        ('[substring before("k=v", "="), substring after("k=v", "="), substring after("k", "=")]', ["k", "v", ""]),
        ('[contains("abc", "b"), starts with("abc", "b"), ends with("abc", "c")]', [True, False, True]),
        ('[is blank(" "), is blank("x"), string length(uuid())]', [True, False, 36]),
        ('[string join(["x", null, "y"], "-"), string join(["x"], "-", "<", ">")]', ["x-y", "<x>"]),
        ('[to base64("né"), from base64("bsOp")]', ["bsOp", "né"]),
    ],
)
def test_strings(text, expected):
    assert_gives(text, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            r'[matches("ID-7", "^id-\d$", "i"), matches("ID-7\n", "7$"), matches("a\nb", "^b", "m")]',
            [True, False, True],
        ),
        (r'[matches("a\rb", "a.b"), matches("a\rb", "a.b", "s"), matches("ab", "a b", "x")]', [False, True, True]),
        ('[matches("e", "[a-z-[aeiou]]"), matches("f", "[a-z-[aeiou]]"), matches("|", "[a||b]")]', [False, True, True]),
        (r'[matches("é", "\p{IsBasicLatin}"), matches("AB", "(?i)a(?=b)")]', [False, True]),
        (r'[matches("a.", "\Q.\E$"), matches("ab", ".", "q")]', [True, False]),
        (r'replace("Ada King", "(\w+) (\w+)", "$2, $1 \$$10")', "King, Ada $Ada0"),
        ('[split("a,b,,", "(,)"), split("ab", "")]', [["a", "b", "", ""], ["a", "b"]]),
        (r'extract("7 of 12", "(\d)+")', ["7", "12"]),
    ],
)
def test_regular_expressions(text, expected):
    assert_gives(text, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[count([1, null]), is empty([]), list contains([1, null], null)]", [2, True, True]),
        ("[index of([1, true, 1.0], 1), sublist([4, 5, 6], -2, 1), reverse([1, 2])]", [[1, 3], [5], [2, 1]]),
        ("[append([1], [2], 3), concatenate([1], [2, 3])]", [[1, [2], 3], [1, 2, 3]]),
        ("[insert before([4, 5], 2, 9), remove([4, 5], -1), list replace([4, 5], 1, 9)]", [[4, 9, 5], [4], [9, 5]]),
        ("list replace([1, 8], function(old, new) old < new, 3)", [3, 8]),
        ("distinct values([1, 1.0, true, {a: 1, b: 2}, {b: 2, a: 1}])", [1, True, {"a": 1, "b": 2}]),
        ("[union([3, 1], [1, 2]), duplicate values([3, 1, 1, 3, 2])]", [[3, 1, 2], [3, 1]]),
        ("[flatten([1, [2, [3]]]), partition([1, 2, 3], 2)]", [[1, 2, 3], [[1, 2], [3]]]),
        ('sort(["bb", "a", "aa"], function(x, y) string length(x) > string length(y))', ["bb", "aa", "a"]),
        ("sort([3, 1, 2])", [1, 2, 3]),
        ('[min(3, 1), max(["a", "b"]), sum([1, 2]), product(2, 5), mean(1, 3)]', [1, "b", 3, 10, 2]),
        ("[median(9, 1, 3), median(1, 9, 3, 5), stddev(1, 3, 5), mode(2, 1, 2, 1, 3)]", [3, 4, 2, [1, 2]]),
        ("[all([]), all(null, false), any([null, true]), and([true]), or([])]", [True, False, True, True, False]),
    ],
)
def test_lists(text, expected):
    assert_gives(text, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[decimal(2.5, 0), decimal(3.5, 0), decimal(1250, -2), floor(-0.5), ceiling(0.5)]", [2, 4, 1200, -1, 1]),
        ("[round up(-2.1), round down(-2.9, 0), round half up(2.5, 0), round half down(2.5, 0)]", [-3, -2, 3, 2]),
        ('decimal(1.005, 2, "half_up")', Decimal("1.01")),
        ("[modulo(-7, 3), modulo(7, -3), modulo(7.5, 2)]", [2, -2, Decimal("1.5")]),
        ("[abs(-4), sqrt(81), decimal(log(exp(3)), 20)]", [4, 9, 3]),
        ("[odd(-3), even(-3), even(2.5), random number() in [0..1)]", [True, False, False, True]),
        ('[number("1.234,5", ".", ","), number("-12")]', [Decimal("1234.5"), -12]),
    ],
)
def test_numbers(text, expected):
    assert_gives(text, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[get value({a: 1}, "a"), get value({a: {b: 2}}, ["a", "b"]), get value({a: 1}, ["a", "b"])]', [1, 2, None]),
        ("context(get entries({a: 1, b: null}))", {"a": 1, "b": None}),
        ('context put({a: {b: 1}}, ["a", "c", "d"], 2)', {"a": {"b": 1, "c": {"d": 2}}}),
        ("context merge([{a: 1, b: 1}, {b: 2}])", {"a": 1, "b": 2}),
        ('string({a: [1.50, "x", null], "b c": true})', '{a: [1.5, "x", null], "b c": true}'),
        ("[string(1e3), string([1..2)), string(< 3)]", ["1000", "[1..2)", "< 3"]),
        ('to json({a: [0.10, null], d: @"2031-01-02"})', '{"a":[0.1,null],"d":"2031-01-02"}'),
        (r'from json("{\"a\": [0.1, true]}")', {"a": [Decimal("0.1"), True]}),
        ("[get or else(missing, 1), get or else(false, 1), is defined(missing)]", [1, False, False]),
        ("[assert(1, true), fromAi(2, null)]", [1, 2]),
    ],
)
def test_contexts_and_conversions(text, expected):
    assert_gives(text, expected)


@pytest.mark.parametrize(
    ("name", "holds", "fails"),
    [
        ("before", "[1..4), 4", "[1..4], 4"),
        ("after", "(4..6], [1..4]", "4, 4"),
        ("meets", "[1..4], [4..6]", "[1..4), [4..6]"),
        ("met by", "[4..6], [1..4]", "[1..4], [4..6]"),
        ("overlaps", "[1..4], >= 4", "[1..4], > 4"),
        ("overlaps before", "[1..4], (1..4]", "[1..4], [1..6]"),
        ("overlaps after", "[2..6], [1..4]", "[2..3], [1..4]"),
        ("finishes", "4, [1..4]", "4, [1..4)"),
        ("finished by", "[1..4), [2..4)", "[1..4), [2..4]"),
        ("includes", "[1..4], (1..4)", "(1..4), 1"),
        ("during", "point: 2, range: [1..4]", "[0..2], [1..4]"),
        ("starts", "(1..2], (1..4]", "1, (1..4]"),
        ("started by", "range: [1..4], point: 1", "[1..4], [1..5]"),
        ("coincides", 'range("[-1..4["), [-1..4)', "[1..4], [1..4)"),
    ],
)
def test_ranges_are_related(name, holds, fails):
    assert_gives(f"[{name}({holds}), {name}({fails})]", [True, False])


@pytest.mark.parametrize(
    "text",
    [
        *("abs()", "abs(1, 2)", 'abs("1")', "abs(x: 1)", "abs(n: 1, n: 2)", "count(null)", "not(1)", "string(null)"),
        *("sum([])", 'sum(1, "2")', 'min(1, "2")', "stddev(1)", "all(true, null)", "string join([1])"),
        *("sqrt(-1)", "log(0)", "modulo(1, 0)", "floor(1, null)", "decimal(1, 9999)", 'substring("a", 0)'),
        *("remove([1], 2)", "partition([1], 0)", "sort([1, 2], function(a, b) 1)", 'before(1, "a")'),
        *('number("1x")', 'number("1,5", ",", ",")', 'from json("NaN")', 'from json("{")', 'from base64("?")'),
        *('matches("a", "(")', 'matches("a", "a", "z")', 'matches("a", "(?R)")', 'matches("a", "b{e<=1}")'),
        *('replace("a", "a", "$")', 'range("[n..2]")', 'range("[2..1]")', 'range("[1..")', "context([{key: 1}])"),
        *('context put({a: 1}, ["a", "b"], 2)', "context merge([{}, 1])"),
    ],
)
def test_arguments_that_do_not_fit_give_null(text):
    assert_gives(text, None, {"n": 1})


def test_a_list_of_one_and_its_item_stand_for_each_other():
    assert_gives('[upper case(["a"]), count("a")]', ["A", 1])


def test_a_failed_assertion_gives_its_cause_unless_that_is_computed():
    with pytest.raises(ExpressionError, match=r"an assertion failed: no card$"):
        result('assert(1, null, "no card")')
    with pytest.raises(ExpressionError, match=r"an assertion failed$"):
        result('assert(1, false, "bad card " + card)', {"card": "4111"})


def test_the_manual_lists_every_function():
    manual = (Path(__file__).parents[3] / "docs" / "expressions.md").read_text(encoding="utf-8")
    assert set(BUILT_INS) <= set(re.findall(r"`([\w ]+)[`(]", manual))
