"""The form of a user task or start event: one that the model holds, or one that it names.

What is wrong with a form in the model is only a warning, since the process can run without it.
"""

from typing import Any, TypedDict

from orchestrator.bpmn.definitions import FormReference
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.bindings import binding_of
from orchestrator.bpmn.reading.formulas import text_or_expression
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, ZEEBE, Tag
from orchestrator.errors import InvalidInput
from orchestrator.expressions import constant
from orchestrator.forms.definitions import Form
from orchestrator.forms.files import parse_schema
from orchestrator.forms.reader import read_form

_EMBEDDED, _BY_FILE = "camunda-forms:bpmn:", "camunda-forms:deployment:"
_CLASSIC_TYPES: dict[str, dict[str, Any]] = {
    "string": {"type": "textfield"},
    "long": {"type": "number", "decimalDigits": 0},
    "double": {"type": "number"},
    "boolean": {"type": "checkbox"},
    "date": {"type": "datetime", "subtype": "date"},
    "enum": {"type": "select"},
}
_CLASSIC_LIMITS = {"minlength": "minLength", "maxlength": "maxLength", "min": "min", "max": "max"}
YES_OR_NO = [{"label": "Yes", "value": True}, {"label": "No", "value": False}]


class FormFields(TypedDict, total=False):
    form: Form
    form_reference: FormReference


def form_fields(tag: Tag) -> FormFields:
    zeebe = tag.zeebe("formDefinition")
    key = (zeebe.get("formKey") if zeebe else "") or tag.classic("formKey")
    if key.startswith(_EMBEDDED):
        return _embedded(tag, key.removeprefix(_EMBEDDED))
    if key.startswith(_BY_FILE):
        file = constant(key.removeprefix(_BY_FILE))
        return {"form_reference": FormReference(form_id=file, by_file=True, same_deployment=True)}
    if form_id := text_or_expression(tag, "its form", (zeebe.get("formId") if zeebe else "") or tag.classic("formRef")):
        binding = binding_of(tag, zeebe, "formRef")
        reference = FormReference(
            form_id=form_id,
            version=binding.version,
            version_tag=binding.version_tag,
            same_deployment=binding.same_deployment,
        )
        return {"form_reference": reference}
    holders = tag.extensions(CLASSIC_PREFIXES, "formData")
    fields = [each for holder in holders for each in holder.parts(CLASSIC_PREFIXES, "formField")]
    fields += tag.extensions(CLASSIC_PREFIXES, "formProperty")
    return _read(tag, {"components": list(filter(None, map(_classic_field, fields)))}, tag.id) if fields else {}


def _embedded(tag: Tag, form_id: str) -> FormFields:
    for element in tag.source.root.element.iter(f"{{{ZEEBE}}}userTaskForm"):
        if element.get("id") == form_id:
            try:
                return _read(tag, parse_schema(element.text or "", tag.source.limits), form_id)
            except InvalidInput as error:
                tag.warn(f"its form is not shown. {error}")
                return {}
    tag.warn(f"the file has no form with the id {quoted(form_id)}. Add it, or correct the reference.")
    return {}


def _read(tag: Tag, schema: dict[str, Any], form_id: str) -> FormFields:
    form, findings = read_form(schema, form_id)
    for finding in findings:
        tag.warn(f"in its form, {finding.message}")
    return {"form": form}


def _classic_field(field: Tag) -> dict[str, Any] | None:
    """A field of Camunda 7 or Activiti, as the component that Camunda Modeler would write for it."""
    field.pass_over()
    name, kind = field.get("variable") or field.id, field.get("type") or "string"
    if kind not in _CLASSIC_TYPES:
        field.warn(f"in its form, {quoted(name)} is shown as a text field, because its type {quoted(kind)} is unknown.")
    rules: dict[str, Any] = {"required": field.get("required") == "true"}
    component = _CLASSIC_TYPES.get(kind, _CLASSIC_TYPES["string"]) | {
        "key": name,
        "label": field.get("label") or field.get("name"),
        "validate": rules,
        "readonly": field.get("writable") == "false",
        "values": [{"label": each.get("name"), "value": each.id} for each in field.parts(CLASSIC_PREFIXES, "value")],
    }
    for holder in field.parts(CLASSIC_PREFIXES, "validation"):
        for constraint in holder.parts(CLASSIC_PREFIXES, "constraint"):
            if (rule := constraint.get("name")) in _CLASSIC_LIMITS:
                rules[_CLASSIC_LIMITS[rule]] = constraint.get("config")
            elif rule in ("required", "readonly"):
                (rules if rule == "required" else component)[rule] = constraint.get("config") != "false"
            else:
                field.warn(f"in its form, the constraint {quoted(rule)} of {quoted(name)} is not checked.")
    if kind == "boolean" and rules["required"]:  # There it means that an answer is needed, and no is one.
        component |= {"type": "radio", "values": YES_OR_NO}
    with field.source.set_aside() as problems:
        default = text_or_expression(field, "a default", field.get("defaultValue") or field.get("default"))
    if problems:
        field.warn(f"in its form, {quoted(name)} has no default, because that cannot be evaluated here.")
    elif default and default.literal is not None and kind == "boolean":
        component["defaultValue"] = default.literal.lower() == "true"
    else:
        component["defaultValue"] = default
    return None if field.get("readable") == "false" else component
