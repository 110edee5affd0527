"""Converting the builder's arguments to a model's text. A wrong argument is reported at the caller's line."""

import math
import re
import reprlib
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Protocol

from orchestrator import expressions
from orchestrator.bpmn.reading.formulas import is_marked
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import Result, Source
from orchestrator.errors import InvalidInput
from orchestrator.expressions import ExpressionError, parse_expression
from orchestrator.settings import Limits
from orchestrator.values import checked

Span = timedelta | float | str
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WORDS = re.compile(r"[\w./-]+")  # Such as en-GB or example.com, which FEEL reads as a subtraction and a path.
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Task(Protocol):
    """A Celery task."""

    @property
    def name(self) -> str: ...


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        caller().refuse(f"{what} must be text, not {type(value).__name__}.")
    if not value.strip():
        caller().refuse(f"{what} is empty.")
    if _NOT_IN_XML.search(value):
        caller().refuse(f"{what} has a control character, which a model cannot hold.")
    return value.strip()


def optional(value: object, what: str) -> str | None:
    return None if value is None else text(value, what)


def listed(values: str | Iterable[str], what: str) -> str | None:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return ",".join(text(each, what) for each in (values if several else [values])) or None


def constant(value: object) -> str:
    """The expression for a fixed value, as in `inputs={"status": constant("shipped")}`."""
    try:
        stored = checked({"value": value}, "The constant", Limits.from_environment())["value"]
        return text(expressions.constant(stored).text, "The constant")
    except (InvalidInput, ExpressionError) as error:
        caller().refuse(str(error))


def feel(value: object, what: str, advice: str = "") -> str:
    if not isinstance(value, str):
        kind = type(value).__name__
        caller().refuse(f'{what} must be an expression in quotes, such as "total > 100", not {kind}.{advice}')
    expression = text(value, what)
    try:
        parse_expression(expression)
    except ExpressionError as error:
        caller().refuse(f"{what} cannot be read: {error}" + (advice and f"\n{advice.strip()}"))
    return expression if is_marked(expression) else f"={expression}"


def source(value: object, what: str, target: str) -> Source:
    """The expression for a variable's value. A bare word may be meant as text, so it must name an existing variable."""
    expression = feel(value, what, f" For a fixed value, write constant({reprlib.repr(value)}).")
    written = str(value).strip()
    if _DATE.fullmatch(written):
        caller().refuse(f"{what} would be computed as a subtraction. For the date, write constant({written!r}).")
    if is_marked(written) or written == target:
        return Source(expression)
    parsed = parse_expression(expression)
    return Source(expression, required=bool(parsed.variable or (parsed.names and _WORDS.fullmatch(written))))


def inputs(values: Mapping[str, str] | None, what: str = "inputs") -> dict[str, Source]:
    return {name: source(each, f"{what}[{name!r}]", name) for name, each in _named(values, what).items()}


def headers(values: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(values, Mapping | None):
        caller().refuse('headers must map names to text, as in {"template": "welcome"}.')
    return {text(name, "A header's name"): text(each, f"headers[{name!r}]") for name, each in (values or {}).items()}


def result(outputs: Mapping[str, str] | None, into: str | None) -> Result:
    if into is None:
        named = _named(outputs, "outputs").items()
        sources = {name: source(each, f"outputs[{name!r}]", name).text for name, each in named}
        return Result(None if outputs is None else sources)
    if outputs is not None:
        caller().refuse("into keeps the whole result and outputs picks from it. Give one of the two.")
    return Result(into=variable(into))


def variable(into: object) -> str:
    if "." in (name := text(into, "into")) or is_marked(name):
        caller().refuse(
            'into must be the name of one variable, such as "payment". To set a path, assign() it afterwards.'
        )
    return name


def mappings(values: Mapping[str, str], what: str) -> dict[str, str]:
    return {name: feel(each, f"{what}[{name!r}]") for name, each in _named(values, what).items()}


def _named(values: Mapping[str, str] | None, what: str) -> dict[str, str]:
    if not isinstance(values, Mapping | None):
        caller().refuse(f'{what} must map variables to expressions, as in {{"sku": "item.sku"}}.')
    return {text(name, f"A name in {what}"): each for name, each in (values or {}).items()}


def count(value: int | None, what: str) -> str | None:
    if value is not None and (type(value) is not int or value < 1):
        caller().refuse(f"{what} must be a whole number of at least 1.")
    return None if value is None else str(value)


def job_type(task: str | Task, what: str) -> str:
    name = getattr(task, "name", task)
    if not isinstance(name, str):
        caller().refuse(f"{what} must be a Celery task or the name of one, not {type(task).__name__}.")
    return text(name, what)


def duration(span: Span) -> str:
    """A `timedelta` is elapsed time, so it is never written in days, which follow the calendar."""
    if isinstance(span, str):
        return text(span, "The duration")
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if type(seconds) not in (int, float) or not 0 <= seconds < math.inf:
        caller().refuse('A duration is a timedelta or seconds, not negative, or ISO 8601 text such as "PT15M".')
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(int(minutes), 60)
    parts = {"H": str(hours), "M": str(minutes), "S": f"{seconds:.6f}".rstrip("0").rstrip(".")}
    return "PT" + ("".join(amount + unit for unit, amount in parts.items() if amount != "0") or "0S")


def element_id(value: object, what: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", checked := text(value, what), re.ASCII):
        caller().refuse(f"{what} is a letter, then letters, digits, dots, dashes and underscores.")
    return checked
