"""Expressions in a model. One that does not parse is reported and read as null, so that reading can go on."""

import re
from collections.abc import Callable

from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.expressions import Expression, ExpressionError, constant, parse_expression, parse_text, syntax
from orchestrator.expressions.juel_methods import METHODS

NULL = constant(None)
_MARKS = ("=", "${", "#{")
_OWN_LANGUAGES = re.compile(r"feel|juel|/dmn/|\buel\b", re.IGNORECASE)


def is_marked(text: str) -> bool:
    return text.lstrip().startswith(_MARKS)


def expression(tag: Tag, what: str, text: str) -> Expression | None:
    """Text in a place where only an expression can stand. None if it is blank."""
    return _parse(tag, what, text, parse_expression) if text.strip() else None


def text_or_expression(tag: Tag, what: str, text: str) -> Expression | None:
    """Text that stands for itself unless it is marked as an expression. None if it is empty."""
    return _parse(tag, what, text, parse_text) if text else None


def zeebe_text(tag: Tag, what: str, text: str) -> Expression | None:
    """A Camunda 8 input has no JUEL. Elsewhere too, text in which `${` begins no template is still text."""
    if tag.source.is_zeebe and tag.kind == "input" and not text.lstrip().startswith("="):
        return constant(text) if text else None
    if not is_marked(text):
        try:
            parse_text(text)
        except ExpressionError as error:
            tag.warn(f"{what} is taken as plain text, because it cannot be read as a template: {error}")
            return constant(text)
    return text_or_expression(tag, what, text)


def name_or_expression(tag: Tag, what: str, text: str) -> Expression:
    """A name, code or type, which the store has to hold."""
    parsed = _parse(tag, what, text, parse_text)
    tag.bounded(what, parsed.literal or "")
    return parsed


def formal(tag: Tag | None, what: str) -> Expression | None:
    """The content of one of the standard's expression elements."""
    if tag is None or not tag.text:
        return None
    language = tag.get("language")
    if not language or is_marked(tag.text) or _OWN_LANGUAGES.search(language):
        return expression(tag, what, tag.text)
    try:
        parse_expression(tag.text)
    except ExpressionError:
        tag.error(f"{what} is written in {quoted(language)}, which is not executed. Rewrite it in FEEL.")
        return NULL
    tag.warn(f"{what} is declared as {quoted(language)} but is read as FEEL. Check it, and begin it with =.")
    return expression(tag, what, tag.text)


def without_java(tag: Tag, text: str) -> bool:
    """Whether an expression can be evaluated here, as opposed to being a call into an application's beans."""
    try:
        parsed = parse_expression(text)
    except ExpressionError:
        return not re.search(r"\w\s*\(", text)
    if tag.source.of_schema_0001 and re.search(r"[$#]\{.*[.{]\w+\s*\(", text, re.DOTALL):  # Any call made a job.
        return False
    return not (parsed.unsupported or _possible_beans(parsed))


def _possible_beans(parsed: Expression) -> list[str]:
    """`order.getTotal()` reads a map's entry. Nothing in the file tells it from `orderService.getTotal()`."""
    calls = (each for each in parsed.tree.walk() if isinstance(each, syntax.Method) and each.name not in METHODS)
    return sorted({each.subject.name for each in calls if isinstance(each.subject, syntax.Name)} - {"task"})


def is_own_language(language: str) -> bool:
    return _OWN_LANGUAGES.search(language) is not None


def unwrapped(text: str) -> str:
    """The name in `${name}`, `#{name}` or `=name`."""
    wrapped = re.fullmatch(r"[$#]\{(.*)\}|=(.*)", text, re.DOTALL)
    return (wrapped[1] or wrapped[2] or "").strip() if wrapped else text


def _parse(tag: Tag, what: str, text: str, parse: Callable[[str], Expression]) -> Expression:
    try:
        parsed = parse(text)
    except ExpressionError as error:
        tag.error(f"{what} cannot be read: {' '.join(str(error).split())}")
        return NULL
    for function in sorted(parsed.unknown_functions):
        tag.warn(f"{what} calls the unknown function {quoted(function)}. Check its spelling, or compute it in a job.")
    if parsed.unsupported:
        tag.warn(f"{what} calls Java, which fails when it is evaluated: {quoted(text)}. Rewrite it without the call.")
    if not parsed.unsupported and tag.source.is_classic and "execution" in parsed.names:
        tag.warn(f"{what} reads a part of execution that is null here: {quoted(text)}. Pass the value as a variable.")
    for bean in _possible_beans(parsed):
        tag.warn(f"{what} takes {bean} as a variable. If it is a bean, compute the value in a job.")
    return parsed
