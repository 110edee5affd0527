"""A Pydantic model as a form, in the JSON of Camunda Modeler. It is made from the model's JSON Schema."""

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.builder.arguments import text
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import Node
from orchestrator.expressions.notation import quoted
from orchestrator.forms.templates import as_text, label_for

Schema = Mapping[str, Any]

MOST_RADIOS = 4
LONGEST_LINE = 200  # A text that may be longer gets a text area.
_LIMITS = {
    "minLength": "minLength",
    "maxLength": "maxLength",
    "minItems": "minLength",
    "maxItems": "maxLength",
    "minimum": "min",
    "maximum": "max",
    "exclusiveMinimum": "exclusiveMin",
    "exclusiveMaximum": "exclusiveMax",
    "pattern": "pattern",
}
_TIMES = {"date": "date", "time": "time", "date-time": "datetime"}


def attach(node: Node, form: object) -> None:
    if isinstance(form, str):
        node.extensions["formDefinition"] = {"formId": text(form, "form")}
    else:
        node.form = _form_json(form)


def _form_json(model: object) -> str:
    from pydantic import BaseModel, PydanticUserError

    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        caller().refuse("A form is the class of a Pydantic model, or the id of a deployed form.")
    try:
        schema = model.model_json_schema()
    except PydanticUserError as error:
        caller().refuse(f"{model.__name__} cannot be a form: {error.message}")
    components = _Converter(schema.get("$defs", {})).components(schema, ())
    return json.dumps({"type": "default", "id": model.__name__, "schemaVersion": 18, "components": components})


def _literal(text: str) -> str:
    return f"={quoted(text)}" if text.startswith("=") or "{{" in text else text


class _Converter:
    def __init__(self, definitions: Mapping[str, Schema]) -> None:
        self._definitions = definitions

    def components(self, model: Schema, around: tuple[str, ...]) -> list[dict[str, Any]]:
        model = self._resolved(model)
        if model["title"] in around:
            caller().refuse(f"{model['title']} contains itself, so its form would have no end.")
        return [
            self._component(key, each, key in model.get("required", ()), (*around, model["title"]))
            for key, each in model["properties"].items()
        ]

    def _resolved(self, schema: Schema) -> Schema:
        return {**self._definitions[schema["$ref"].rpartition("/")[2]], **schema} if "$ref" in schema else schema

    def _component(self, key: str, field: Schema, required: bool, around: tuple[str, ...]) -> dict[str, Any]:
        choices = [self._resolved(each) for each in field.get("anyOf", [field])]
        kinds = [each for each in choices if each.get("type") != "null"]
        if [each.get("type") for each in kinds] == ["number", "string"]:  # A Decimal.
            kinds = kinds[:1]
        schema, nullable = (
            {**kinds[0], **field} if len(kinds) == 1 else {},
            any(c.get("type") == "null" for c in choices),
        )
        default, title = field.get("default"), field.get("title")
        is_own_title = title and title != key.title().replace("_", " ").strip()
        rules = {ours: schema[theirs] for theirs, ours in _LIMITS.items() if theirs in schema}
        rules["required"] = not nullable and (required or default not in (None, "", []))
        component: dict[str, Any] = {
            "id": ".".join([*around, key]),
            "key": key,
            "label": _literal(str(title) if is_own_title else label_for(key)),
            "description": _literal(field.get("description", "")),
            "validate": rules,
        }
        if default is not None:
            component["defaultValue"] = default
        if schema.get("readOnly"):
            component["readonly"] = True
        if (own := self._by_type(schema, rules, required or nullable, around)) is None:
            caller().refuse(
                f'A form has no field for the type of "{key}" in {around[-1]}. Use text, a number, a boolean, a date '
                "or time, an enum or Literal, a model, or a list of enums or models."
            )
        if "components" in own:
            component["path"] = component.pop("key")
        return component | own

    def _by_type(
        self, schema: Schema, rules: dict[str, Any], is_open: bool, around: tuple[str, ...]
    ) -> dict[str, Any] | None:
        """`is_open` means that the field begins without a value."""
        kind, items = schema.get("type"), self._resolved(schema.get("items", {}))
        if options := _options(schema):
            return {"type": "radio" if len(options) <= MOST_RADIOS else "select", "values": options}
        if kind == "boolean":  # A required checkbox would have to be ticked.
            rules["required"] &= is_open
            return {"type": "radio", "values": _options({"enum": [True, False]})} if is_open else {"type": "checkbox"}
        if kind in ("integer", "number"):
            step = {"increment": str(schema["multipleOf"])} if "multipleOf" in schema else {}
            return {"type": "number"} | step | ({"decimalDigits": 0} if kind == "integer" else {})
        if kind == "string" and schema.get("format") in _TIMES:
            zone = "utc_offset" if schema["format"] == "date-time" else "no_timezone"
            return {"type": "datetime", "subtype": _TIMES[schema["format"]], "timeSerializingFormat": zone}
        if kind == "string":
            rules |= {"validationType": "email"} if schema.get("format") == "email" else {}
            return {"type": "textarea" if schema.get("maxLength", 0) > LONGEST_LINE else "textfield"}
        if "properties" in schema:
            return {"type": "group", "showOutline": True, "components": self.components(schema, around)}
        rules["required"] = False  # An empty list is a value.
        if kind == "array" and (options := _options(items)):
            return {"type": "checklist", "values": options}
        if kind == "array" and "properties" in items:
            rows = {"defaultRepetitions": schema.get("minItems", 0), "allowAddRemove": True, "isRepeating": True}
            return {"type": "dynamiclist", "components": self.components(items, around)} | rows
        return None


def _options(schema: Schema) -> list[dict[str, Any]]:
    listed = schema.get("enum", [schema["const"]] if "const" in schema else [])
    return [{"label": label_for(as_text(each)), "value": each} for each in listed if each is not None]
