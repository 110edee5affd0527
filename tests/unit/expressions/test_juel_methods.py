"""The Java methods that JUEL has, and that it has no others."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from orchestrator.expressions import Environment, ExpressionError, evaluate, parse_expression, to_json
from orchestrator.settings import Limits

VARIABLES = {"s": " Ab,c,, ", "list": [1, "a"], "map": {"total": 5, "paid": True}, "none": None, "due": "2030-04-01"}
# The clocks go forward in the night after.
ENVIRONMENT = Environment(datetime(2030, 3, 30, 11, tzinfo=UTC), ZoneInfo("Europe/Berlin"), Limits())


def result(text):
    return to_json(parse_expression(f"${{{text}}}").evaluate(VARIABLES, ENVIRONMENT), Limits())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s.trim().toLowerCase().split(',')", ["ab", "c"]),
        ("s.length() == 8 && s.contains('b,') && !s.startsWith('A') && !s.isBlank()", True),
        ("s.substring(1, 3).concat(s.charAt(4)).replace('b', 7)", "A7c"),
        ("s.matches('Ab') || !s.matches(' A.*|x')", False),
        ("s.replaceAll(',+', ';').indexOf(';')", 3),
        ("'A'.equalsIgnoreCase('a') && 'A'.compareTo('B') < 0 && !'1'.equals(1)", True),
        ("list.size() + list.indexOf('a') + list.get(0)", 4),
        ("list.contains(1.0) && !list.isEmpty()", True),
        ("map.get('total') + map.getTotal() + map.getOrDefault('tax', 2) + map.keySet().size()", 14),
        ("map.isPaid() && map.containsKey('paid') && map.containsValue(5)", True),
        ("list.containsAll(list.subList(1, 2)) && !list.subList(0, 1).containsAll(list)", True),
        ("map.entrySet()[0].getKey().concat(s.indexOf(',', 4))", "total5"),
        ("now().toString()", "2030-03-30T12:00:00+01:00[Europe/Berlin]"),
        ("(7 / 2).intValue().toString()", "3"),
        ("none.trim()", None),
        ("execution.hasVariable('none') && !execution.hasVariable('missing')", True),
        ("execution.getVariable('m'.concat('ap')).total", 5),
        ("dateTime().plusDays(1).toDate()", "2030-03-31T12:00:00+02:00[Europe/Berlin]"),
        ("dateTime().plusHours(24)", "2030-03-31T13:00:00+02:00[Europe/Berlin]"),
        ("dateTime().minusMonths(1).withTime(9, 30, 0, 0)", "2030-02-28T09:30:00+01:00[Europe/Berlin]"),
        ("now().before(due) && due.plusWeeks(1).getDayOfMonth() == 8", True),
        ("now() > '2030-03-30T11:30:00+01:00' && now() < '2030-03-30T11:30:00Z'", True),
        ("now().getTime()", 1901098800000),
    ],
)
def test_a_method_gives_what_java_does(text, expected):
    assert result(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s.substring(3, 99)", "outside the string"),
        ("list.get(-1)", "outside the list"),
        ("list.trim()", "a list has no method trim"),
        ("s.trim(1)", "cannot be called with 1 arguments"),
        ("s.plusDays(1)", "not a date"),
        ("s.split('(')", "not a regular expression"),
        ("dateTime().plusYears(1e15)", "does not exist"),
        ("!checker.isValid()", "no variable checker"),
        ("execution.setVariable('a', 1)", "only in a listener"),
        ("s.getClass()", "has no method getClass"),
        ("s.__class__()", "cannot run here"),
        ("s.format(map)", "cannot run here"),
    ],
)
def test_anything_else_is_an_error(text, cause):
    with pytest.raises(ExpressionError, match=cause):
        result(text)


@pytest.mark.parametrize(("text", "expected"), [("PT-20M", "-PT20M"), ("PT1H-0.5S", "PT59M59.5S"), ("P-1Y", "-P1Y")])
def test_a_duration_may_have_its_signs_on_the_numbers(text, expected):
    assert str(evaluate("=duration(text)", {"text": text})) == expected
