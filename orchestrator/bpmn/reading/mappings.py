"""Input and output mappings in the vendors' spellings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from orchestrator.bpmn.definitions import Assignment
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import NULL, expression, text_or_expression, zeebe_text
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, ORCH, ZEEBE, Tag
from orchestrator.expressions import Expression, ExpressionError, context_of, list_of, variable

_TARGET_PART = re.compile(r"`([^`]+)`|([^.`]+)")
_TARGET = re.compile(rf"(?:{_TARGET_PART.pattern})(?:\.(?:{_TARGET_PART.pattern}))*")


@dataclass(frozen=True, slots=True)
class Mappings:
    inputs: tuple[Assignment, ...] = ()
    outputs: tuple[Assignment, ...] = ()
    keeps_result: bool = False

    @classmethod
    def joined(cls, *dialects: Self) -> Self:
        """The whole result is kept only if every dialect that has outputs keeps it."""
        keeps = [mappings.keeps_result for mappings in dialects if mappings.outputs]
        return cls(
            tuple(assignment for mappings in dialects for assignment in mappings.inputs),
            tuple(assignment for mappings in dialects for assignment in mappings.outputs),
            bool(keeps) and all(keeps),
        )


def zeebe_mappings(node: Tag) -> Mappings:
    holders = node.extensions([ZEEBE], "ioMapping")
    inputs, outputs = (
        _present(_zeebe_assignment(mapping) for holder in holders for mapping in holder.parts([ZEEBE], kind))
        for kind in ("input", "output")
    )
    return Mappings(inputs, outputs)


def classic_mappings(node: Tag) -> Mappings:
    holders = node.extensions(CLASSIC_PREFIXES, "inputOutput")
    inputs, outputs = (
        _present(_parameter(parameter) for holder in holders for parameter in holder.parts(CLASSIC_PREFIXES, kind))
        for kind in ("inputParameter", "outputParameter")
    )
    return Mappings(inputs, outputs, keeps_result=True)


def injected_fields(tag: Tag) -> tuple[Assignment, ...]:
    """What the classic engines inject into a delegate, as locals that a job can name."""
    fields = [*tag.extensions(CLASSIC_PREFIXES, "field"), *tag.parts(CLASSIC_PREFIXES, "field")]
    return _present(map(_field, fields))


def passed_variables(transfers: Iterable[Tag]) -> tuple[Assignment, ...]:
    """The `in` or `out` elements that each pass one variable."""
    return _present(_transfer(transfer) for transfer in transfers)


def target_path(tag: Tag, text: str) -> tuple[str, ...]:
    """The parts of a dotted target. Backticks keep a part with dots whole."""
    if not _TARGET.fullmatch(tag.bounded("the target of a mapping", text)):
        tag.error(f"{quoted(text)} cannot be the target of a mapping. Write a name, or a path such as order.total.")
        return (text,)
    path = tuple(ticked or plain.strip() for ticked, plain in _TARGET_PART.findall(text))
    if len(path) > tag.source.limits.max_nesting:
        tag.error(f"the target {quoted(text)} is nested deeper than {tag.source.limits.describe('max_nesting')}.")
    return path


def variable_name(tag: Tag, what: str, text: str) -> str | None:
    return tag.bounded(what, text) or None


def whole_result_variable(tag: Tag) -> str | None:
    return variable_name(tag, "its result variable", tag.get(f"{{{ORCH}}}resultVariable"))


def is_required(tag: Tag) -> bool:
    return tag.flag(f"{{{ORCH}}}required")


def _present(assignments: Iterable[Assignment | None]) -> tuple[Assignment, ...]:
    return tuple(filter(None, assignments))


def _zeebe_assignment(mapping: Tag) -> Assignment | None:
    target, text = mapping.get("target"), mapping.raw("source")
    if not target:
        mapping.error(f"an {mapping.kind} mapping has no target. Name the variable that it sets.")
        return None
    what = f"the {mapping.kind} {quoted(target)}"
    path, source = target_path(mapping, target), zeebe_text(mapping, what, text) or NULL
    return Assignment(
        target=path,
        source=source,
        required=mapping.kind == "input" and is_required(mapping),
        narrows=mapping.kind == "input" and len(path) > 1 and path[0] in source.names,
    )


def _assignment(tag: Tag, name: str, source: Expression | None) -> Assignment | None:
    if not name:
        tag.error(f"one of its {tag.kind} elements names no variable. Name it, or remove it.")
    return Assignment(target=(tag.bounded("the name of a variable", name),), source=source) if name and source else None


def _parameter(parameter: Tag) -> Assignment | None:
    name = parameter.get("name")
    what = f"the parameter {quoted(name)}"
    if foreign_script(parameter):  # It is a job; see `listeners`.
        return None
    try:
        return _assignment(parameter, name, _value(parameter, what, depth=0))
    except ExpressionError as error:  # Its parts are sound, but too deep together.
        parameter.error(f"{what} cannot be read: {error}")
        return None


def foreign_script(parameter: Tag) -> bool:
    scripts = parameter.parts(CLASSIC_PREFIXES, "script") if parameter.get("name") else []
    return any(not (each.get("scriptFormat").lower() in ("feel", "juel") and each.text) for each in scripts)


def _value(holder: Tag, what: str, depth: int) -> Expression | None:
    """Text, or the one list, map or script that an element holds. None for a script that cannot run."""
    inner = holder.parts(CLASSIC_PREFIXES, "list", "map", "script")
    if not inner:
        return text_or_expression(holder, what, holder.text) or NULL
    return _structure(inner[0], what, depth + 1)


def _structure(tag: Tag, what: str, depth: int) -> Expression | None:
    if depth > tag.source.limits.max_nesting:
        tag.error(f"{what} is nested deeper than {tag.source.limits.describe('max_nesting')}. Flatten it.")
        return NULL
    if tag.kind == "value":
        return _value(tag, what, depth)
    if tag.kind == "list":
        items = tag.parts(CLASSIC_PREFIXES, "value", "list", "map", "script")
        return list_of([_structure(item, what, depth + 1) or NULL for item in items])
    if tag.kind == "map":
        entries = tag.parts(CLASSIC_PREFIXES, "entry")
        return context_of({entry.get("key"): _value(entry, what, depth) or NULL for entry in entries})
    language = tag.get("scriptFormat")
    if language.lower() in ("feel", "juel") and tag.text:
        return expression(tag, what, tag.text)
    tag.warn(f"{what} is not set, because its {quoted(language)} script is not executed. Rewrite it in FEEL.")
    return None


def _field(field: Tag) -> Assignment | None:
    name = field.get("name")
    return _assignment(field, name, text_or_expression(field, f"the field {quoted(name)}", field_text(field)) or NULL)


def field_text(field: Tag) -> str:
    written = [part.text for part in field.parts(CLASSIC_PREFIXES, "string", "expression")]
    return field.get("stringValue") or field.get("expression") or "".join(written)


def _transfer(transfer: Tag) -> Assignment | None:
    source, computed = transfer.get("source"), transfer.get("sourceExpression")
    name = transfer.get("target") or source
    if not (name or computed):
        return None
    value = text_or_expression(transfer, f"the variable {quoted(name)}", computed)
    assignment = _assignment(transfer, name, value or (variable(source) if source else NULL))
    return assignment and replace(assignment, local=transfer.flag("local"))
