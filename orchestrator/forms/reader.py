"""From the JSON that Camunda Modeler writes to a `Form`. Reading notes each problem and goes on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, NamedTuple

import regex

from orchestrator.expressions import Expression, ExpressionError, constant, parse_expression
from orchestrator.forms import templates
from orchestrator.forms.definitions import CHOICES, INPUTS, TIMES, Component, Form, Rules, Template, Type

MAX_DEPTH = 20
MAX_FIRST_ROWS = 100

Json = Mapping[str, Any]
Path = tuple[str, ...]

_TYPES = {each.value: each for each in Type} | {"taglist": Type.CHECKLIST}
_WITHOUT_EFFECT = ("button", "spacer")
_ALWAYS = constant(True)


class Finding(NamedTuple):
    severity: Literal["error", "warning"]
    component_id: str | None
    message: str


def read_form(schema: Json, form_id: str) -> tuple[Form, list[Finding]]:
    """A property of `schema` may already be an `Expression`, if it comes from another dialect."""
    reader = _Reader()
    components = reader.components(schema, (), 0)
    reader.check_paths(components)
    tag = schema.get("versionTag")
    form = Form(id=form_id, version_tag=str(tag) if tag else None, components=components, submit_label=reader.submit)
    return form, reader.findings


def fields_in(components: Sequence[Component]) -> Iterator[Component]:
    """Those that have a value, also inside groups, but not inside lists."""
    for each in components:
        yield from fields_in(each.children) if each.type is Type.GROUP else [each] if each.path else []


class _Reader:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.submit: Template = ()

    def components(self, parent: Json, prefix: Path, depth: int) -> tuple[Component, ...]:
        listed = parent.get("components", [])
        if not isinstance(listed, list) or not all(isinstance(each, Mapping) for each in listed):
            self._note("error", parent, "its components must be a list of objects.")
        elif depth > MAX_DEPTH:
            self._note("error", parent, f"its groups and lists are nested more than {MAX_DEPTH} deep. Flatten them.")
        else:
            return tuple(filter(None, (self._component(each, prefix, depth) for each in listed)))
        return ()

    def check_paths(self, components: Sequence[Component]) -> None:
        fields = list(fields_in(components))
        outer = {each.path[:length] for each in fields for length in range(1, len(each.path))}
        for each in fields:
            if each.path in outer:
                cause = "other fields are inside this key, so it cannot have a value of its own. Rename one."
                self._note("error", {"key": ".".join(each.path), "type": "field"}, cause)

    def _component(self, given: Json, prefix: Path, depth: int) -> Component | None:
        name = str(given.get("type"))
        if name == "button" and given.get("action", "submit") == "submit":
            self.submit = self._template(given, "label")
        if (kind := _TYPES.get(name)) is None:
            if name not in _WITHOUT_EFFECT:
                self._note("warning", given, "this kind of component is not shown. Use another, or remove it.")
            return None
        if kind is Type.DATETIME:
            subtype = _TYPES.get(str(given.get("subtype")))
            kind = subtype if subtype and subtype in TIMES else Type.DATE
        appearance, line = _part(given, "appearance"), _part(given, "layout").get("row")
        common = Component(
            type=kind,
            label=self._template(given, "timeLabel" if kind is Type.TIME else "dateLabel")
            or self._template(given, "label"),
            description=self._template(given, "description"),
            prefix=self._template(given, "prefixAdorner", appearance),
            suffix=self._template(given, "suffixAdorner", appearance),
            content=self._template(given, "content" if kind is Type.HTML else "text"),
            line=str(line) if line else None,
            hidden=self._computed(given, "hide", _part(given, "conditional")),
            readonly=_ALWAYS if given.get("disabled") is True else self._computed(given, "readonly"),
        )
        if kind is Type.GROUP:
            return replace(common, children=self.components(given, prefix + _split(given.get("path")), depth + 1))
        if kind is Type.TABLE:
            columns = self._computed(given, "columnsExpression") or self._constant(given, "columns")
            return replace(common, options=columns, source=self._computed(given, "dataSource"))
        if kind not in INPUTS and kind not in (Type.LIST, Type.EXPRESSION):
            return common
        if not (path := _split(given.get(key := "path" if kind is Type.LIST else "key"))):
            self._note("error", given, f"it has no {key}. Name the variable that it writes.")
            return None
        common = replace(common, path=prefix + path, label=common.label or (templates.label_for(path[-1]),))
        return self._list(given, common, depth) if kind is Type.LIST else self._field(given, common)

    def _list(self, given: Json, common: Component, depth: int) -> Component:
        children, rows = self.components(given, (), depth + 1), given.get("defaultRepetitions", 1)
        self.check_paths(children)
        return replace(
            common,
            children=children,
            rules=self._rules(given),
            first_rows=max(0, min(rows, MAX_FIRST_ROWS)) if isinstance(rows, int) else 1,
            fixed_rows=given.get("allowAddRemove") is False,
        )

    def _field(self, given: Json, common: Component) -> Component:
        options = self._computed(given, "valuesExpression")
        if not options and (key := _split(given.get("valuesKey"))):
            options = self._computed(given, "valuesKey", {"valuesKey": "=" + ".".join(f"`{each}`" for each in key)})
        options = options or self._constant(given, "values")
        if common.type in CHOICES and not options:
            self._note("warning", given, "it has no options to choose from. Add some.")
        stored_as = "string" if given.get("serializeToString") is True else given.get("timeSerializingFormat")
        return replace(
            common,
            default=self._constant(given, "defaultValue"),
            rules=self._rules(given),
            options=options,
            source=self._computed(given, "expression"),
            stored_as=str(stored_as) if stored_as else None,
        )

    def _rules(self, given: Json) -> Rules:
        rules, digits = _part(given, "validate"), given.get("decimalDigits")
        if (pattern := str(rules.get("pattern") or "") or None) is not None:
            try:
                regex.compile(pattern)
            except (regex.error, RecursionError, OverflowError) as error:
                self._note("error", given, f"its pattern is not a regular expression: {error}.")
                pattern = None
        return Rules(
            required=rules.get("required") is True,
            min_length=self._number(given, "minLength", rules),
            max_length=self._number(given, "maxLength", rules),
            minimum=self._number(given, "min", rules),
            maximum=self._number(given, "max", rules),
            above=self._number(given, "exclusiveMin", rules),
            below=self._number(given, "exclusiveMax", rules),
            step=self._number(given, "increment", given),
            decimal_digits=digits if type(digits) is int and digits >= 0 else None,
            pattern=pattern,
            pattern_message=str(rules.get("patternErrorMessage") or "") or None,
            format=kind if (kind := rules.get("validationType")) in ("email", "phone") else None,
            not_past=given.get("disallowPassedDates") is True,
        )

    def _number(self, given: Json, name: str, holder: Json) -> Expression | None:
        value = holder.get(name)
        if value in (None, "") or str(value).startswith("="):
            return self._computed(given, name, holder)
        try:
            return constant(Decimal(str(value)))
        except (InvalidOperation, ExpressionError):
            self._note("error", given, f"its {name} is not a number. Write one, or an expression that begins with =.")
            return None

    def _constant(self, given: Json, name: str) -> Expression | None:
        if isinstance(value := given.get(name), Expression):
            return value
        try:
            is_absent = value is None or (value in ("", []) and name != "defaultValue")
            return None if is_absent else constant(value)
        except ExpressionError as error:
            self._unreadable(given, name, error)
            return None

    def _computed(self, given: Json, name: str, holder: Json | None = None) -> Expression | None:
        value = (given if holder is None else holder).get(name)
        if not isinstance(value, str) or not value.strip().removeprefix("="):
            return _ALWAYS if value is True else None
        try:
            expression = parse_expression(value)
        except ExpressionError as error:
            self._unreadable(given, name, error)
            return None
        for function in expression.unknown_functions:
            self._note("warning", given, f'its {name} is always null, because there is no function "{function}".')
        return expression

    def _template(self, given: Json, name: str, holder: Json | None = None) -> Template:
        value = (given if holder is None else holder).get(name)
        try:
            return templates.parse(value) if isinstance(value, str) else ()
        except ExpressionError as error:
            self._note("warning", given, f"its {name} is shown as it is written, because it cannot be read: {error}")
            return (str(value),)

    def _unreadable(self, given: Json, name: str, error: ExpressionError) -> None:
        self._note("error", given, f"its {name} cannot be read: {error}")

    def _note(self, severity: Literal["error", "warning"], given: Json, message: str) -> None:
        name = next((str(given[each]) for each in ("key", "path", "label", "id") if given.get(each)), "")
        subject = str(given.get("type") or "component")[:40].replace("default", "form")
        own_id = str(given["id"]) if given.get("id") else None
        self.findings.append(Finding(severity, own_id, f'{subject} "{name[:80]}": {message}'.replace(' "":', ":", 1)))


def _part(given: Json, name: str) -> Json:
    return part if isinstance(part := given.get(name), Mapping) else {}


def _split(path: object) -> Path:
    return tuple(filter(None, path.strip().split("."))) if isinstance(path, str) else ()
