"""A form, filled with a task's variables and somebody's answers: what it shows, what is wrong, and what it writes.

The page and the API go through the same rules:

- A field that has no answer keeps its first value, which is the variable's or else its default.
- An answer counts only in a field that is shown and not read-only. A hidden field is neither checked nor written.
- An object, or a list's row, keeps the properties that the form has no field for.
- Conditions see the answers. So the form is filled again and again, until nothing changes.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from orchestrator.errors import InvalidForm
from orchestrator.expressions import Environment
from orchestrator.forms import templates, validation
from orchestrator.forms.definitions import INPUTS, Component, Form, Type
from orchestrator.forms.rows import Rows, matched
from orchestrator.forms.templates import Scope, as_text, value_of
from orchestrator.forms.validation import Option, Refused
from orchestrator.values import Document

MAX_PASSES = 25
MISSING: Any = object()

Path = tuple[str, ...]


@dataclass(slots=True)
class Row:
    origin: int | None  # Its position in the variable's list, unless it is new.
    parts: list["Part"]


@dataclass(slots=True)
class Part:
    """One component, as it stands. A hidden one has nothing but its component and name."""

    component: Component
    name: str  # As in `items[2].price`.
    scope: Scope
    hidden: bool = False
    readonly: bool = False
    label: str = ""
    value: Any = None  # As it was answered, also if that is wrong.
    error: str | None = None
    options: list[Option] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # A group has one.


@dataclass(frozen=True, slots=True)
class Filled:
    parts: list[Part]
    result: Document

    @property
    def shown(self) -> Iterator[Part]:
        return _shown(self.parts)

    def valid_result(self) -> Document:
        """Raises `InvalidForm`."""
        if errors := {each.name: each.error for each in self.shown if each.error}:
            raise InvalidForm(errors)
        return self.result


def _shown(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        if not part.hidden:
            yield part
            for row in part.rows:
                yield from _shown(row.parts)


def fill(form: Form, variables: Mapping[str, Any], answers: Mapping[str, Any], environment: Environment) -> Filled:
    seen: list[Document] = [{}]
    while True:
        level = _Level(variables, answers, seen[-1], ChainMap(seen[-1], variables), environment)  # type: ignore[arg-type]
        parts = level.fill(form.components)
        if level.values in seen or len(seen) == MAX_PASSES:
            return Filled(parts, {name: value for name, value in level.values.items() if name in level.written})
        seen.append(level.values)


def at(holder: Any, path: Path, default: Any = MISSING) -> Any:
    for name in path:
        holder = holder.get(name, MISSING) if isinstance(holder, Mapping) else MISSING
    return default if holder is MISSING else holder


def put(holder: Document, path: Path, value: Any, base: Any = None) -> None:
    """Objects on the way are copies, which begin as those in `base`."""
    for name in path[:-1]:
        base = at(base, (name,))
        inner = holder.get(name, base)
        holder[name] = dict(inner) if isinstance(inner, Mapping) else {}
        holder = holder[name]
    holder[path[-1]] = value


@dataclass(slots=True)
class _Level:
    """The top of a form, or one row of a list, in one pass. `previous` has the values of the pass before."""

    existing: Any
    answers: Any
    previous: Any
    scope: Scope
    environment: Environment
    prefix: str = ""
    values: Document = field(default_factory=dict)
    written: set[str] = field(default_factory=set)

    def fill(self, components: Sequence[Component], readonly: bool = False) -> list[Part]:
        return [self._part(each, readonly) for each in components]

    def _part(self, component: Component, readonly: bool) -> Part:
        part = Part(component, self.prefix + ".".join(component.path), self.scope)
        compute = partial(value_of, scope=self.scope, environment=self.environment)
        if compute(component.hidden) is True:
            return replace(part, hidden=True)
        part.readonly = readonly or compute(component.readonly) is True
        part.label = templates.render(component.label, self.scope, self.environment)
        part.options = _options(compute(component.options), "key" if component.type is Type.TABLE else "value")
        if component.type is Type.GROUP:
            part.rows = [Row(None, self.fill(component.children, part.readonly))]
        elif component.type is Type.TABLE:
            part.value = compute(component.source)
        elif component.type is Type.EXPRESSION:
            own = {name: self._first(name) for name in component.path[:1] if len(component.path) == 1}
            self._write(component, value_of(component.source, ChainMap(own, self.scope), self.environment))  # type: ignore[arg-type]
        elif component.type is Type.LIST:
            self._list(part, compute)
        elif component.type in INPUTS:
            self._input(part, compute)
        return part

    def _first(self, *path: str) -> Any:
        return at(self.existing, path, None)

    def _write(self, component: Component, value: Any) -> None:
        put(self.values, component.path, value, self.existing)
        self.written.add(component.path[0])

    def _input(self, part: Part, compute: validation.Compute) -> None:
        component = part.component
        first = self._first(*component.path)
        answer = MISSING if part.readonly else at(self.answers, component.path)
        part.value = answer if answer is not MISSING else compute(component.default) if first is None else first
        if part.readonly:
            if first is None and part.value is not None:
                self._write(component, part.value)
            return
        try:
            value = validation.checked(component, part.value, part.options, compute, self.environment)
        except Refused as refusal:
            part.error, value = str(refusal), None
        if value is not None or answer is not MISSING or first is not None:
            self._write(component, value)

    def _list(self, part: Part, compute: validation.Compute) -> None:
        component = part.component
        first = self._first(*component.path)
        existing = first if isinstance(first, list) else []
        unanswered: Rows = [(index, {}) for index in range(len(existing))]
        unanswered = unanswered if isinstance(first, list) else [(None, {})] * component.first_rows
        answer = MISSING if part.readonly else at(self.answers, component.path)
        rows = unanswered
        try:
            rows = unanswered if answer is MISSING else matched(component, answer, existing, unanswered)
            if not part.readonly:
                if component.rules.required and not rows:
                    raise Refused("This is required.")
                validation.check_length(component, len(rows), "row", compute)
        except Refused as refusal:
            part.error = str(refusal)
        before, values = at(self.previous, component.path), []
        for index, (origin, answers) in enumerate(rows):
            old = existing[origin] if origin is not None and isinstance(existing[origin], dict) else {}
            this = before[index] if isinstance(before, list) and index < len(before) else old
            names = templates.names_for(this, self._as_parent()) | {"i": [*self._positions(), index + 1]}
            scope = ChainMap(names, self.scope, this)  # type: ignore[arg-type]
            level = _Level(old, answers, this, scope, self.environment, f"{part.name}[{index + 1}].")
            part.rows.append(Row(origin, level.fill(component.children, part.readonly)))
            values.append(old | level.values)
        if not part.readonly:
            self._write(component, values)

    def _as_parent(self) -> Document:
        if self.prefix:
            return {**self.previous, "this": self.previous, "parent": self.scope["parent"]}
        return dict(self.scope)

    def _positions(self) -> list[int]:
        return list(self.scope["i"]) if self.prefix else []


def _options(listed: Any, key: str) -> list[Option]:
    """An option is a plain value, or an object with that under `key`, and a label."""
    options = []
    for each in listed if isinstance(listed, list) else ():
        label, value = (each.get("label"), each.get(key)) if isinstance(each, dict) else (None, each)
        if value is not None:
            options.append(Option(as_text(label) or as_text(value), value))
    return options
