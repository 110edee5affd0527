"""Whatever the text and the values, the only failure is `ExpressionError`."""

from contextlib import suppress
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.expressions import ExpressionError
from orchestrator.expressions.functions import BUILT_INS
from tests.unit.expressions.evaluating import result

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

VARIABLES = {"n": 3, "big": 10**3000, "tiny": Decimal("1e-3000"), "odd": "\ud800\x00", "rows": [{"a": 1}, {"a": None}]}
ATOMS = [
    *VARIABLES,
    *("null", "true", "0", "-1", "2.5", "1e6000", '""', '"a"', '"(a"', '"$1"', '"P1D"', '"UTC"', "[]", "[1, 2]", "{}"),
    *('["a"]', "[1..2]", "(< 1)", "(function(a, b) a)", '@"P1D"', '@"-P999999999Y"', '@"10:00:00@Asia/Tokyo"'),
    *('@"999999999-12-31"', '@"-999999999-01-01T00:00:00@Europe/Berlin"', '@"2031-01-01T00:00:00"', "now()"),
]
FORMS = [
    *(f"(# {operator} #)" for operator in ("+", "-", "*", "/", "**", "=", "<", "in", "and")),
    *("-#", "#[#]", "(#).a", "(#).time offset", "[#, #]", "[(#)..#)", "{a: #, b: #}", "#(#)"),
    *("(for x in (#)..# return x)", "(every x in # satisfies #)", "(# instance of list<range<date>>)"),
]
JUEL = ["+", "/", "%", "==", "<", "&&", "[0] ==", ".a !=", "? empty n :"]


def fill(form, parts):
    for part in parts:
        form = form.replace("#", part, 1)
    return form


def extend(parts):
    forms = st.builds(fill, st.sampled_from(FORMS), st.tuples(parts, parts))
    calls = st.builds("{}({})".format, st.sampled_from(sorted(BUILT_INS)), st.lists(parts, max_size=4).map(", ".join))
    return forms | calls


feel = st.recursive(st.sampled_from(ATOMS), extend, max_leaves=6)
juel_operands = st.sampled_from([*VARIABLES, "null", "true", "0", "'1'", "''"])
juel = st.builds("${{{} {} {}}}".format, juel_operands, st.sampled_from(JUEL), juel_operands)


def attempt(text, variables=VARIABLES):
    with suppress(ExpressionError):
        result(text, variables, max_expression_steps=20_000)


@seeded
@given(feel | juel)
def test_generated_expressions(text):
    attempt(text)


@seeded
@given(feel | juel, st.integers(0, 60), st.integers(0, 3), st.text("()[]{}<>=.,:\"'`\\@$#?/*- \n1aé", max_size=3))
def test_damaged_expressions(text, position, removed, inserted):
    position %= len(text)
    attempt(text[:position] + inserted + text[position + removed :])


@seeded
@given(st.text(r"ab()[]{}^$.|?*+-\,12pQEk<>=:!&", max_size=12))
def test_any_text_as_a_pattern_or_replacement(text):
    attempt('[replace("ab", text, text), split("ab", text), matches("ab", text, "ix"), range(text)]', {"text": text})
