"""Expressions in a model. One that does not parse is reported and read as null, so that reading can go on."""

import re
from collections.abc import Callable

from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.expressions import Expression, ExpressionError, constant, parse_expression, parse_text

NULL = constant(None)
_COUNTS = ("nrOfInstances", "nrOfActiveInstances", "nrOfCompletedInstances")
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
    """Camunda 8 has no JUEL, so text in which `${` begins no template, such as a snippet of code, is still text."""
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


def without_java(text: str) -> bool:
    """Whether an expression can be evaluated here, as opposed to being a call into an application's beans."""
    try:
        return not parse_expression(text).unsupported
    except ExpressionError:
        return not re.search(r"\w\s*\(", text)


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
    if tag.source.is_classic and "loopCounter" in parsed.names:
        tag.warn(f"{what} reads loopCounter, which counts from 1 here and from 0 in Camunda 7 and Flowable. Check it.")
    if tag.source.is_classic and not parsed.unsupported:
        counts = _COUNTS if tag.kind not in ("completionCondition", "condition") else ()
        for name in sorted(parsed.names & {"execution", *counts}):
            tag.warn(f"{what} reads {name}, which is null here unless it is a variable. Pass the value as one.")
    return parsed
