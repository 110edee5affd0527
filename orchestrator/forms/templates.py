"""The templates in a form's texts: `{{total}}`, `{{#if late}}…{{/if}}` and `{{#loop items}}…{{/loop}}`."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from orchestrator.expressions import Environment, Expression, ExpressionError, parse_expression, to_json
from orchestrator.forms.definitions import Section, Template

MAX_DEPTH = 20
MAX_STEPS = 20_000  # Loops inside loops multiply.

Scope = Mapping[str, Any]

_TAG = re.compile(r"\{\{(#(?:if|loop)\b)(.*?)\}\}(?!\})\n?|\{\{(/(?:if|loop))\s*\}\}\n?|\{\{(.*?)\}\}(?!\})", re.DOTALL)


def parse(text: str) -> Template:
    """Text that begins with `=` is one expression. Raises `ExpressionError`."""
    if text.startswith("="):
        return (parse_expression(text),)
    parts: list[str | Expression | Section] = []
    around: list[tuple[str, Expression, list[str | Expression | Section]]] = []
    position = 0
    for tag in _TAG.finditer(text):
        opening, subject, closing, inserted = tag.groups()
        parts.append(text[position : tag.start()])
        position = tag.end()
        if opening:
            if len(around) == MAX_DEPTH:
                raise ExpressionError(f"its sections are nested more than {MAX_DEPTH} deep")
            around.append((opening[1:], _feel(subject), parts))
            parts = []
        elif closing:
            if not around or around[-1][0] != closing[1:]:
                raise ExpressionError(f"{tag[0].strip()} closes nothing")
            (kind, expression, outer), body = around.pop(), tuple(filter(None, parts))
            parts = [*outer, Section(subject=expression, repeats=kind == "loop", body=body)]
        elif inserted.strip():
            parts.append(_feel(inserted))
    if around:
        raise ExpressionError(f"{{{{#{around[-1][0]}}}}} is never closed")
    return tuple(filter(None, [*parts, text[position:]]))


def _feel(text: str) -> Expression:
    return parse_expression(f"={text.strip().removeprefix('=')}")


def value_of(expression: Expression | None, scope: Scope, environment: Environment) -> Any:
    """As JSON. One that fails is null, because a form is evaluated while it is still half empty."""
    with suppress(ExpressionError):
        return expression and to_json(expression.evaluate(scope, environment), environment.limits)
    return None


def names_for(item: Any, parent: Any) -> dict[str, Any]:
    """What the expressions in a loop or a list's row call their item, and what is around it."""
    return {"this": item, "_this_": item, "parent": parent, "_parent_": parent}


def render(template: Template, scope: Scope, environment: Environment, insert: Callable[[str], str] = str) -> str:
    """Each computed text goes through `insert`, with which a caller keeps it apart from the template's own markup."""
    steps = iter(range(MAX_STEPS))

    def pieces(parts: Template, scope: Scope, current: Any) -> Iterator[str]:
        for part, _ in zip(parts, steps, strict=False):
            if isinstance(part, str):
                yield part
            elif isinstance(part, Expression):
                yield insert(as_text(value_of(part, scope, environment)))
            elif not part.repeats:
                yield from pieces(part.body, scope, current) if value_of(part.subject, scope, environment) else ()
            elif isinstance(items := value_of(part.subject, scope, environment), list):
                for item, _ in zip(items, steps, strict=False):
                    own, names = item if isinstance(item, dict) else {}, names_for(item, current)
                    yield from pieces(part.body, ChainMap(own, names, scope), names | own)  # type: ignore[arg-type]

    text = "".join(pieces(template, scope, dict(scope) if any(isinstance(p, Section) for p in template) else None))
    return f"{text}…" if next(steps, None) is None else text


def as_text(value: Any) -> str:
    """A value for people, who are never shown JSON."""
    match value:
        case None:
            return ""
        case bool():
            return "Yes" if value else "No"
        case Decimal():
            return format(value, "f")
        case list():
            return ("; " if any(isinstance(each, dict | list) for each in value) else ", ").join(map(as_text, value))
        case dict():
            return ", ".join(f"{label_for(name)}: {as_text(each)}" for name, each in value.items())
    return str(value)


def label_for(name: str) -> str:
    """`costCentre` and `cost_centre` are both "Cost centre"."""
    words = re.sub(r"(?<=[a-z0-9])[A-Z](?![A-Z])", lambda found: f" {found[0].lower()}", name)
    words = " ".join(re.split(r"[\s_.]+", words)).strip() or name
    return words[:1].upper() + words[1:]
