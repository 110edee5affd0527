"""Evaluation at a fixed time, as the engine does it."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from orchestrator.expressions import Environment, parse_expression, to_json
from orchestrator.settings import Limits

NOW = datetime(2031, 7, 1, 22, 30, tzinfo=UTC)


def environment(**limits):
    return Environment(NOW, ZoneInfo("Europe/Berlin"), Limits(**limits))


def result(text, variables=None, **limits):
    given = environment(**limits)
    return to_json(parse_expression(text).evaluate(variables or {}, given), given.limits)


def assert_gives(text, expected, variables=None):
    """Compares by `repr`, because Python takes 1, 1.0 and True for equal."""
    assert repr(result(text, variables)) == repr(expected)
