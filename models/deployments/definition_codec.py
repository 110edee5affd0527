"""The stored form of compiled processes, decisions and forms.

A file is read once, when it is deployed. Instances run on what is stored here, so a later change to the BPMN reader,
the DMN reader or the expression parsers cannot strand or change them.

    {"format": 1, "objects": [["feel.Name", {"name": "total"}], ...], "definitions": [7, 12], "functions": ["sum"]}

Each object is its type's name and the fields that differ from their defaults. It refers to earlier objects by position,
as `{"object": 3}`, so shared parts stay shared and no depth of nesting needs recursion. Expressions are stored as
syntax trees.

The names of the classes and their fields are the format. A new class, or a new field whose default keeps the old
meaning, needs nothing more. For any other change, raise `FORMAT` and convert older objects in `read`.

So a file names a new class, field or built-in function only if it uses that, and an earlier release refuses only those.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from decimal import Decimal
from enum import Enum
from types import ModuleType
from typing import Any, get_args

import orchestrator.dmn.tables
import orchestrator.dmn.types  # noqa: F401  These two teach `compile_node` the nodes of DMN.
from orchestrator.bpmn import definitions as bpmn
from orchestrator.dmn import definitions as dmn
from orchestrator.expressions import Expression, syntax
from orchestrator.expressions.compiler import compile_node
from orchestrator.expressions.functions import BUILT_INS
from orchestrator.expressions.temporal import Temporal
from orchestrator.forms import definitions as forms
from orchestrator.models.newer_data import NewerData, member
from orchestrator.values import decode, encode

FORMAT = 1

Definition = bpmn.Process | dmn.Decision | forms.Form


def _classes(prefix: str, module: ModuleType) -> dict[str, type]:
    declared = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    return {f"{prefix}.{each.__name__}": each for each in declared if is_dataclass(each) or issubclass(each, Enum)}


TYPES: dict[str, type] = {
    **_classes("bpmn", bpmn),
    **_classes("dmn", dmn),
    **_classes("form", forms),
    **_classes("feel", syntax),
    **{f"value.{each.__name__}": each for each in get_args(Temporal)},
    "Expression": Expression,
}
del TYPES["dmn.DecisionModel"]  # The reader's result, which is not part of a definition.
_NAMES = {kind: name for name, kind in TYPES.items()}
# An expression's `code` is a closure, which is made again from its tree.
FIELDS = {
    kind: [each.name for each in fields(kind) if (kind, each.name) != (Expression, "code")]
    for kind in TYPES.values()
    if is_dataclass(kind)
}
_DEFAULTS = {
    kind: {
        each.name: each.default if each.default_factory is MISSING else each.default_factory() for each in fields(kind)
    }
    for kind in FIELDS
}


def write(definitions: Sequence[Definition]) -> str:
    objects: list[Any] = []
    positions: dict[int, int] = {}  # By `id`, since objects that are equal may still differ.
    functions: set[str] = set()
    pending: list[Any] = list(reversed(definitions))
    while pending:
        current = pending[-1]
        if id(current) in positions:
            pending.pop()
            continue
        values = _stated_fields(current)
        if unwritten := [each for each in _objects_in(values) if id(each) not in positions]:
            pending += reversed(unwritten)
        else:
            positions[id(current)] = len(objects)
            objects.append([_NAMES[type(current)], {name: _written(each, positions) for name, each in values.items()}])
            if isinstance(current, syntax.Name) and current.name in BUILT_INS:
                functions.add(current.name)
    roots = [positions[id(each)] for each in definitions]
    return encode({"format": FORMAT, "objects": objects, "definitions": roots, "functions": sorted(functions)})


def _stated_fields(of: Any) -> dict[str, Any]:
    defaults, values = _DEFAULTS[type(of)], ((name, getattr(of, name)) for name in FIELDS[type(of)])
    return {name: value for name, value in values if type(value) is not type(defaults[name]) or value != defaults[name]}


def _objects_in(value: Any) -> Iterator[Any]:
    if type(value) in FIELDS:
        yield value
    elif isinstance(value, tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _objects_in(item)


def _written(value: Any, positions: Mapping[int, int]) -> Any:
    match value:
        case Enum():
            return {"enum": [_NAMES[type(value)], value.value]}
        case None | str() | int():
            return value
        case Decimal():  # As text, because JSON would give a whole one back as an int.
            return {"decimal": str(value)}
        case tuple():
            return [_written(item, positions) for item in value]
        case frozenset():
            return {"set": sorted(value)}
        case Mapping():
            return {"map": {key: _written(item, positions) for key, item in value.items()}}
        case _ if type(value) in FIELDS:
            return {"object": positions[id(value)]}
    raise TypeError(f"A definition holds a {type(value).__name__}, which has no stored form.")


def read(text: str) -> list[Definition]:
    stored = decode(text)
    if stored["format"] > FORMAT:
        raise NewerData(f"a model in format {stored['format']}")
    if unknown := [name for name in stored.get("functions", ()) if name not in BUILT_INS]:
        raise NewerData(f'a model that uses the function "{unknown[0]}"')
    objects: list[Any] = []
    for type_name, written in stored["objects"]:
        kind = _type_named(type_name)
        if unknown := sorted(written.keys() - FIELDS[kind]):
            raise NewerData(f"a model that uses {type_name}.{unknown[0]}")
        values = {name: _value(each, objects) for name, each in written.items()}
        if kind is Expression:
            try:
                values["code"] = compile_node(values["tree"])
            except KeyError as operator:
                raise NewerData(f"a model that uses the operator {operator}") from None
        objects.append(kind(**values))
    return [objects[position] for position in stored["definitions"]]


def _type_named(name: str) -> Any:
    if name not in TYPES:
        raise NewerData(f"a model that uses {name}")
    return TYPES[name]


def _value(written: Any, objects: Sequence[Any]) -> Any:
    if isinstance(written, list):
        return tuple(_value(item, objects) for item in written)
    if not isinstance(written, dict):
        return written
    [(tag, content)] = written.items()
    match tag:
        case "object":
            return objects[content]
        case "map":
            return {key: _value(item, objects) for key, item in content.items()}
        case "set":
            return frozenset(content)
        case "decimal":
            return Decimal(content)
        case "enum":
            return member(_type_named(content[0]), content[1])
    raise NewerData(f'a model with a value of the kind "{tag}"')
