"""The fields that all nodes, or all activities, have in common."""

from typing import TypedDict

from orchestrator.bpmn.definitions import Assignment, Flow, MultiInstance, StandardLoop
from orchestrator.bpmn.reading.data import standard_mappings
from orchestrator.bpmn.reading.layout import ACTIVITIES, GATEWAYS, SCOPES, Layout
from orchestrator.bpmn.reading.loops import loop_of
from orchestrator.bpmn.reading.mappings import Mappings, classic_mappings, whole_result_variable, zeebe_mappings
from orchestrator.bpmn.reading.tags import ORCH, Tag

_NO_MAPPINGS = Mappings()
# The nodes, other than jobs, that get a payload or result.
_RECEIVERS = ("startEvent", "intermediateCatchEvent", "boundaryEvent", "receiveTask", "userTask", "callActivity")


class NodeFields(TypedDict):
    id: str
    label: str
    name: str | None
    line: int
    scope_id: str | None
    incoming: tuple[Flow, ...]
    outgoing: tuple[Flow, ...]
    inputs: tuple[Assignment, ...]
    outputs: tuple[Assignment, ...]
    keeps_result: bool
    into: str | None
    discards_result: bool
    maps_when_left: bool


class ActivityFields(NodeFields):
    loop: MultiInstance | StandardLoop | None
    boundary_ids: tuple[str, ...]
    compensation_id: str | None
    for_compensation: bool
    start_quantity: int
    completion_quantity: int


def node_fields(tag: Tag, layout: Layout, own: Mappings = _NO_MAPPINGS) -> NodeFields:
    """`own` are the mappings that only this kind of node has."""
    mappings = own
    if tag.kind not in GATEWAYS:
        general = [standard_mappings(tag), zeebe_mappings(tag), classic_mappings(tag)]
        # A scope declares its variables before mappings set them, and a call brings them back before mappings read
        # them. Other nodes pass on what mappings have made.
        first = tag.kind in SCOPES or tag.kind == "callActivity"
        mappings = Mappings.joined(own, *general) if first else Mappings.joined(*general, own)
    return NodeFields(
        id=tag.id,
        label=tag.label,
        name=tag.get("name") or None,
        line=tag.line,
        scope_id=layout.scope_of[tag.id],
        incoming=tuple(layout.incoming[tag.id]),
        outgoing=tuple(layout.outgoing[tag.id]),
        inputs=mappings.inputs,
        outputs=mappings.outputs,
        keeps_result=mappings.keeps_result,
        into=whole_result_variable(tag) if tag.kind in _RECEIVERS else None,
        discards_result=tag.flag(f"{{{ORCH}}}discardResult"),
        maps_when_left=tag.source.is_classic and tag.kind in ACTIVITIES and bool(mappings.outputs or own.keeps_result),
    )


def activity_fields(tag: Tag, layout: Layout, own: Mappings = _NO_MAPPINGS) -> ActivityFields:
    for_compensation = layout.is_for_compensation(tag)
    if for_compensation and (layout.incoming[tag.id] or layout.outgoing[tag.id]):
        tag.warn("it is a compensation handler, and compensation follows no sequence flows. Use a sub-process.")
    return ActivityFields(
        **node_fields(tag, layout, own),
        loop=loop_of(tag, layout),
        boundary_ids=tuple(layout.boundaries[tag.id]),
        compensation_id=layout.handler_of.get(tag.id),
        for_compensation=for_compensation,
        start_quantity=tag.whole_number("startQuantity", tag.get("startQuantity"), minimum=1) or 1,
        completion_quantity=tag.whole_number("completionQuantity", tag.get("completionQuantity"), minimum=1) or 1,
    )
