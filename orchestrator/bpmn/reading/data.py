"""The standard's data objects, properties and associations, as assignments over variable names.

Most associations are only drawn. One counts as a mapping when it has a transformation or an assignment, or when it
joins a variable to an input or output that is named like a variable, and by another name.
"""

import re
from collections.abc import Iterator
from decimal import Decimal

from orchestrator.bpmn.definitions import Assignment
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import NULL, formal, unwrapped
from orchestrator.bpmn.reading.mappings import Mappings, target_path
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, Tag
from orchestrator.expressions import Expression, constant, parse_expression, variable

_PORTS = frozenset({"dataInput", "dataOutput", "inputDataItem", "outputDataItem"})
_VARIABLES = _PORTS | {"dataObject", "dataObjectReference", "property"}
# bpmn.io gives an activity this property as the end of an association that is only drawn.
_PLACEHOLDER = "__targetRef_placeholder"
_NUMBER_TYPES = frozenset({"int", "integer", "long", "short", "double", "float", "decimal"})


def standard_mappings(node: Tag) -> Mappings:
    inputs = [
        assignment
        for association in _outside_loop(node, "dataInputAssociation", "targetRef", "loopDataInputRef")
        for assignment in (_computed(association) or _renamed_input(association))
    ]
    outputs: list[Assignment] = []
    keeps_result = True
    for association in _outside_loop(node, "dataOutputAssociation", "sourceRef", "loopDataOutputRef"):
        computed = _computed(association)
        outputs += computed or _renamed_output(association)
        keeps_result = keeps_result and not computed
    return Mappings(tuple(inputs), tuple(outputs), keeps_result)


def declared_variables(scope: Tag) -> tuple[Assignment, ...]:
    """A scope's data objects and properties, with their initial values or else null.

    bpmn.io names only the references that it draws. Such a nameless object declares nothing, and so hides nothing.
    """
    declared = (child for child in scope.children() if child.kind in ("dataObject", "property"))
    return tuple(
        Assignment(target=(tag.bounded("the name of a data object", name),), source=_initial_value(tag))
        for tag in declared
        if (name := tag.get("name")) not in ("", _PLACEHOLDER)
    )


def variable_of(tag: Tag, reference: str) -> str | None:
    """The name of the variable that a reference means, if it means one."""
    item = tag.find(reference, _VARIABLES)
    if not item:
        return None
    declared = item.find(item.get("dataObjectRef"), ["dataObject"]) or item
    return declared.get("name") or item.get("name") or declared.id


def collection_read(node: Tag, reference: str) -> Expression:
    """What a loop's data input stands for. The classic engines write a variable's name in place of a reference."""
    for association in node.children("dataInputAssociation"):
        if association.child_text("targetRef") == reference:
            if computed := _computed(association):
                return computed[-1].source
            reference = association.child_text("sourceRef") or reference
            break
    return variable(variable_of(node, reference) or reference)


def collection_written(node: Tag, reference: str) -> str:
    """The variable that a loop's data output ends up in."""
    for association in node.children("dataOutputAssociation"):
        if association.child_text("sourceRef") == reference:
            if _computed(association):
                node.warn("its output collection is stored without the transformation. Do that in a script after it.")
            reference = association.child_text("targetRef") or reference
            break
    return variable_of(node, reference) or reference


def _outside_loop(node: Tag, kind: str, end: str, loop_end: str) -> Iterator[Tag]:
    """The associations that do not carry a multi-instance activity's collection."""
    loop = node.child("multiInstanceLoopCharacteristics")
    collection = loop.child_text(loop_end) if loop else ""
    return (association for association in node.children(kind) if association.child_text(end) != (collection or None))


def _computed(association: Tag) -> list[Assignment]:
    """What an association's transformation and assignments say."""
    assignments = []
    if transformation := formal(association.child("transformation"), "the transformation of a data association"):
        reference = association.child_text("targetRef")
        if name := variable_of(association, reference):
            assignments.append(Assignment(target=(name,), source=transformation))
        else:
            association.error(f"a data association computes {quoted(reference)}, which is no data object or input.")
    for assignment in association.children("assignment"):
        source = formal(assignment.child("from"), "the source of a data assignment")
        written = unwrapped(assignment.child_text("to")) or association.child_text("targetRef")
        if source and (name := variable_of(association, written)):
            assignments.append(Assignment(target=(name,), source=source))
        elif source and re.search(r"[/()\[\]$]", written):
            association.error(f"a data assignment writes to {quoted(written)}. Write a name or a dotted path instead.")
        elif source:
            assignments.append(Assignment(target=target_path(association, written), source=source))
    return assignments


def _renamed_input(association: Tag) -> list[Assignment]:
    names = _renaming(association, port_end="targetRef", variable_end="sourceRef")
    return [Assignment(target=(names[0],), source=variable(names[1]))] if names else []


def _renamed_output(association: Tag) -> list[Assignment]:
    names = _renaming(association, port_end="sourceRef", variable_end="targetRef")
    if not names or "`" in names[1]:
        return []
    # A result that lacks the output must not blank the variable, which the activity may have set by its own name.
    port, name = names
    return [Assignment(target=(name,), source=parse_expression(f"=if `{port}` = null then `{name}` else `{port}`"))]


def _renaming(association: Tag, port_end: str, variable_end: str) -> tuple[str, str] | None:
    """The names of the node's own input or output and of the variable, if the association is more than a drawing."""
    for reference in (association.child_text(port_end), association.child_text(variable_end)):
        if reference and reference.rpartition(":")[2] not in association.source.by_id:
            association.warn(f"a data association passes nothing, as the file has no {quoted(reference)}. Redraw it.")
    port = association.find(association.child_text(port_end), _PORTS | {"property"})
    port_name = port.get("name") if port else ""
    name = variable_of(association, association.child_text(variable_end))
    if not name or not port_name.isidentifier() or port_name in (name, _PLACEHOLDER):
        return None
    too_long = [text for text in (port_name, name) if len(text) > association.source.limits.max_name_length]
    for text in too_long:
        association.bounded("the name of a variable", text)
    return None if too_long else (port_name, name)


def _initial_value(declared: Tag) -> Expression:
    text = "".join(value.text for value in declared.extensions(CLASSIC_PREFIXES, "value"))
    if not text:
        return NULL
    reference = declared.get("itemSubjectRef")
    item = declared.find(reference, ["itemDefinition"])
    kind = (item.get("structureRef") if item else reference).rpartition(":")[2].lower()
    if kind == "boolean":
        return constant(text.lower() in ("true", "1"))
    if kind not in _NUMBER_TYPES:
        return constant(text)
    if re.fullmatch(r"[-+]?[0-9]{1,100}(\.[0-9]{1,100})?([eE][-+]?[0-9]{1,3})?", text):
        return constant(Decimal(text))
    declared.error(f"the value {quoted(text)} of {declared.label} is not a number. Correct the value or its type.")
    return NULL
