"""Gateways."""

from orchestrator.bpmn.definitions import (
    ComplexGateway,
    EventGateway,
    ExclusiveGateway,
    InclusiveGateway,
    ParallelGateway,
)
from orchestrator.bpmn.reading.fields import node_fields
from orchestrator.bpmn.reading.formulas import formal
from orchestrator.bpmn.reading.layout import Layout
from orchestrator.bpmn.reading.starts import instantiates
from orchestrator.bpmn.reading.tags import Tag


def exclusive_gateway(tag: Tag, layout: Layout) -> ExclusiveGateway:
    return ExclusiveGateway(**node_fields(tag, layout))


def parallel_gateway(tag: Tag, layout: Layout) -> ParallelGateway:
    return ParallelGateway(**node_fields(tag, layout))


def inclusive_gateway(tag: Tag, layout: Layout) -> InclusiveGateway:
    return InclusiveGateway(**node_fields(tag, layout))


def complex_gateway(tag: Tag, layout: Layout) -> ComplexGateway:
    condition = formal(tag.child("activationCondition"), "its activation condition")
    return ComplexGateway(**node_fields(tag, layout), activation_condition=condition)


def event_gateway(tag: Tag, layout: Layout) -> EventGateway:
    if not layout.outgoing[tag.id]:
        tag.error("it has no events to wait for. Lead a flow from it to each of them.")
    for arm in (layout.nodes[flow.target_id] for flow in layout.outgoing[tag.id]):
        if arm.kind not in ("intermediateCatchEvent", "receiveTask"):
            tag.error(f"it leads to {arm.label}, which is nothing to wait for. Put a catch event before that.")
        elif layout.boundaries[arm.id] or any(child.kind.endswith("LoopCharacteristics") for child in arm.children()):
            arm.error("after an event-based gateway it cannot loop or have boundary events. Use a catch event.")
    starts = instantiates(tag, layout)
    is_parallel = tag.get("eventGatewayType").lower() == "parallel"
    if is_parallel and not starts:
        tag.warn(
            "it takes only the first event, because it starts no instances. Use a parallel gateway to wait for all."
        )
    return EventGateway(**node_fields(tag, layout), instantiates=starts, needs_all=is_parallel and starts)
