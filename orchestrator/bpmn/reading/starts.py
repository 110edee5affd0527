"""Where tracks begin: in a scope that is entered plainly, and in a process that an event starts."""

from collections.abc import Iterator, Mapping
from decimal import Decimal

from orchestrator.bpmn.definitions import (
    Condition,
    Contents,
    EventGateway,
    Message,
    Node,
    ReceiveTask,
    Signal,
    StartEvent,
    Timer,
    events_of,
)
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import NULL
from orchestrator.bpmn.reading.layout import Layout, is_event_sub_process, triggers_of
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.bpmn.reading.timers import TRIAL_TIME, TRIAL_ZONE, try_schedule
from orchestrator.expressions import Environment, ExpressionError


def contents_of(scope: Tag | None, layout: Layout) -> Contents:
    """What lies directly in a sub-process, or with None in the process."""
    members = layout.members[scope.id if scope else None]
    return Contents(
        node_ids=tuple(member.id for member in members),
        start_ids=tuple(start.id for start in _starts(scope, members, layout)),
        event_sub_process_ids=tuple(member.id for member in members if is_event_sub_process(member)),
    )


def instantiates(tag: Tag, layout: Layout) -> bool:
    """Whether a receive task or an event-based gateway starts instances."""
    if tag.kind not in ("receiveTask", "eventBasedGateway") or not tag.flag("instantiate"):
        return False
    sources = [layout.nodes[flow.source_id] for flow in layout.incoming[tag.id]]
    if not layout.parent(tag) and all(source.kind == "startEvent" and not triggers_of(source) for source in sources):
        return True
    tag.warn("it starts no instances, because it is not at the beginning of the process. Remove instantiate.")
    return False


def entries_of(nodes: Mapping[str, Node], layout: Layout) -> tuple[str, ...]:
    """The nodes at which an event starts an instance."""
    entries = {entry.id: entry for tag in layout.members[None] for entry in _entries_at(nodes[tag.id], nodes, layout)}
    for entry in entries.values():
        for event in events_of(entry):
            if isinstance(event, Message | Signal | Timer):
                _try_without_variables(layout.nodes[entry.id], event)
    return tuple(entries)


def _starts(scope: Tag | None, members: list[Tag], layout: Layout) -> list[Tag]:
    events = [member for member in members if member.kind == "startEvent"]
    if scope and is_event_sub_process(scope):
        if not events:
            scope.error("it is an event sub-process without a start event. Add one that has a trigger.")
        return events
    if scope and scope.kind == "adHocSubProcess":
        for event in events:
            event.error("an ad hoc sub-process has no start events. Remove it, and what follows it can be activated.")
    elif events:
        return _start_events(scope, events)
    elif any(instantiates(member, layout) for member in members):
        return []
    return [member for member in members if _starts_implicitly(member, layout)]


def _start_events(scope: Tag | None, events: list[Tag]) -> list[Tag]:
    plain = [event for event in events if not triggers_of(event)]
    conditional = [event for event in events if "conditional" in triggers_of(event)]
    chosen = (plain if scope else plain[:1]) or conditional
    unused = conditional + ([] if scope else plain[1:]) if plain else []
    for event in unused:
        event.warn(f"a plain start always begins at {chosen[0].label}, and never here. Remove one of the two.")
    return chosen


def _starts_implicitly(tag: Tag, layout: Layout) -> bool:
    return not (
        layout.incoming[tag.id]
        or tag.kind in ("startEvent", "boundaryEvent")
        or is_event_sub_process(tag)
        or layout.is_for_compensation(tag)
        or (tag.kind == "intermediateCatchEvent" and "link" in triggers_of(tag))
    )


def _entries_at(node: Node, nodes: Mapping[str, Node], layout: Layout) -> Iterator[Node]:
    is_triggered = any(isinstance(event, Message | Signal | Timer) for event in events_of(node))
    if (isinstance(node, StartEvent) and is_triggered) or (isinstance(node, ReceiveTask) and node.instantiates):
        yield node
    elif isinstance(node, EventGateway) and node.instantiates:
        for arm in (nodes[flow.target_id] for flow in node.outgoing):
            if any(isinstance(event, Condition) for event in events_of(arm)):
                layout.nodes[arm.id].error("a condition cannot start an instance. Use a message, signal or timer.")
            yield arm


def _try_without_variables(tag: Tag, event: Message | Signal | Timer) -> None:
    what, formula = (f"its {event.kind}", event.expression) if isinstance(event, Timer) else ("its name", event.name)
    if formula is NULL or formula.literal is not None:
        return
    remedy = "It starts instances, so there are no variables yet. Write the value out."
    if formula.names:
        tag.error(f"{what} depends on the variable {quoted(min(formula.names))}. {remedy}")
        return
    try:
        value = formula.evaluate({}, Environment(TRIAL_TIME, TRIAL_ZONE, tag.source.limits))
    except ExpressionError as error:
        tag.error(f"{what} cannot be computed: {error}")
        return
    if isinstance(event, Timer) and isinstance(value, str):
        try_schedule(tag, event.kind, value)
    elif isinstance(value, str) and value:
        tag.bounded(what, value)
    elif not isinstance(event, Timer) or value is None or isinstance(value, int | Decimal | list | dict):
        tag.error(f"{what}, {quoted(formula.text)}, gives no usable value. Write the value out.")
