"""Key values. They compare as text, so 17, 17.0 and "17" are one key."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from orchestrator.bpmn.definitions import KeyRule
from orchestrator.expressions import Environment, ExpressionError, to_json
from orchestrator.values import encode

_UTF_16 = ("utf-16-le", "surrogatepass")


def key_text(value: object) -> str | None:
    """A value as a key, or None if it cannot be one."""
    if isinstance(value, str):
        # JSON joins the two halves of a surrogate pair, so a key must be the same before and after it is stored.
        return (value if value.isascii() else value.encode(*_UTF_16).decode(*_UTF_16)) or None
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, Decimal):
        text = format(value, "f")
        return text.rstrip("0").rstrip(".") if "." in text else text
    return None


def composite(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else encode(parts)


def derive(rule: KeyRule, variables: Mapping[str, Any], environment: Environment) -> str | None:
    """A correlation key's value, or None unless all its parts are present."""
    parts = []
    for expression in rule.parts:
        try:
            part = key_text(to_json(expression.evaluate(variables, environment), environment.limits))
        except ExpressionError:
            return None
        if part is None or len(part) > environment.limits.max_name_length:
            return None
        parts.append(part)
    return composite(parts) if parts else None


def describe(value: object) -> str:
    """What kind of value something is, for messages that must not show the value itself."""
    kinds = {type(None): "null", bool: "a boolean", list: "a list", dict: "an object", str: "text"}
    if value == "":
        return "empty text"
    return "a number" if type(value) in (int, Decimal) else kinds.get(type(value), "a date, duration or function")
