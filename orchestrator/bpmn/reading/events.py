"""Start, intermediate, boundary and end events, and which definitions each of them may hold."""

from orchestrator.bpmn.definitions import (
    BoundaryEvent,
    Cancel,
    CatchEvent,
    Compensation,
    EndEvent,
    Error,
    EventDefinition,
    StartEvent,
    ThrowEvent,
)
from orchestrator.bpmn.reading.fields import NodeFields, node_fields
from orchestrator.bpmn.reading.forms import FormFields, form_fields
from orchestrator.bpmn.reading.jobs import job_of, names_worker
from orchestrator.bpmn.reading.layout import Layout, definitions_in, is_event_sub_process, trigger_of, triggers_of
from orchestrator.bpmn.reading.mappings import Mappings, injected_fields, passed_variables
from orchestrator.bpmn.reading.messages import names_message
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, ORCH, Tag
from orchestrator.bpmn.reading.triggers import caught, thrown

_WAITS = ("message", "signal", "timer", "conditional")
_THROWS = ("message", "signal", "escalation", "compensate")
_ALLOWED = {
    "the start of a process": _WAITS,
    "the start of a sub-process": ("conditional",),
    "the start of an event sub-process": (*_WAITS, "error", "escalation", "compensate"),
    "an intermediate catch event": (*_WAITS, "link"),
    "a boundary event": (*_WAITS, "error", "escalation", "compensate", "cancel"),
    "an intermediate throw event": (*_THROWS, "link"),
    "an end event": (*_THROWS, "error", "cancel", "terminate"),
}


def start_event(tag: Tag, layout: Layout) -> StartEvent:
    parent = layout.parent(tag)
    if is_event_sub_process(parent):
        events = _required_catches(tag, "the start of an event sub-process", layout)
        interrupting = _interrupts(tag, "isInterrupting", events)
    else:
        events = _catches(tag, "the start of a sub-process" if parent else "the start of a process", layout)
        interrupting = True
    fields = _triggered_fields(tag, layout) if events else node_fields(tag, layout)
    form = FormFields() if events or parent else form_fields(tag)
    return StartEvent(**fields, **form, events=events, needs_all=_needs_all(tag, events), interrupting=interrupting)


def catch_event(tag: Tag, layout: Layout) -> CatchEvent:
    events = _required_catches(tag, "an intermediate catch event", layout)
    return CatchEvent(**node_fields(tag, layout), events=events, needs_all=_needs_all(tag, events))


def boundary_event(tag: Tag, layout: Layout) -> BoundaryEvent:
    events = _required_catches(tag, "a boundary event", layout)
    host = layout.nodes.get(layout.host_of.get(tag.id, ""))
    if host and host.kind != "transaction" and any(isinstance(event, Cancel) for event in events):
        tag.error(f"only a transaction can be cancelled, and {host.label} is none. Make it one, or catch an error.")
    interrupting = _interrupts(tag, "cancelActivity", events)
    return BoundaryEvent(
        **_triggered_fields(tag, layout),
        events=events,
        needs_all=_needs_all(tag, events),
        attached_to=host.id if host else "",
        interrupting=interrupting,
        outlives_scope=not interrupting and tag.flag(f"{{{ORCH}}}outlivesScope"),
        fails_activity=interrupting
        and bool(host and host.kind == "receiveTask")
        and tag.flag(f"{{{ORCH}}}failsActivity"),
    )


def throw_event(tag: Tag, layout: Layout) -> ThrowEvent:
    """An intermediate throw event or an end event."""
    is_end = tag.kind == "endEvent"
    definitions = _allowed(tag, "an end event" if is_end else "an intermediate throw event")
    message = next((definition for definition in definitions if trigger_of(definition) == "message"), None)
    job = job_of(tag, message) if names_worker(tag, *filter(None, [message])) else None
    if message and not job and not names_message(message):
        if message.child_text("operationRef"):
            job = job_of(tag, message)
        else:
            tag.warn("it sends nothing, because it has neither a message nor a task definition. Give it one.")

    inputs = injected_fields(message) if job and message else ()
    events = []
    for definition in definitions:
        if trigger_of(definition) == "signal":
            inputs += passed_variables(definition.extensions(CLASSIC_PREFIXES, "in"))
        if trigger_of(definition) != "message" or (not job and names_message(definition)):
            events.append(thrown(definition, layout))
    parent = layout.parent(tag)
    if any(isinstance(event, Cancel) for event in events):
        if not (parent and parent.kind == "transaction"):
            tag.error("it cancels a transaction, but does not lie directly in one. Move it there, or throw an error.")
        elif not _is_cancel_caught(parent, layout):
            tag.warn(f"once undone, {parent.label} goes on as if it had succeeded. Give it a cancel boundary event.")
    node = EndEvent if is_end else ThrowEvent
    return node(**node_fields(tag, layout, Mappings(inputs)), events=tuple(events), job=job)


def _triggered_fields(tag: Tag, layout: Layout) -> NodeFields:
    fields = node_fields(tag, layout)
    if fields["inputs"]:
        tag.warn("its input mappings are ignored, because no track enters it. Put them on the activity or scope.")
        fields["inputs"] = ()
    return fields


def _is_cancel_caught(transaction: Tag, layout: Layout) -> bool:
    return any("cancel" in triggers_of(layout.nodes[each]) for each in layout.boundaries[transaction.id])


def _allowed(tag: Tag, place: str) -> list[Tag]:
    definitions = []
    for definition in definitions_in(tag):
        if trigger_of(definition) in _ALLOWED[place]:
            definitions.append(definition)
        else:
            allowed = ", ".join(_ALLOWED[place])
            tag.error(
                f"{place} cannot have the trigger {trigger_of(definition)}. Remove it, or use one of these: {allowed}."
            )
    return definitions


def _catches(tag: Tag, place: str, layout: Layout) -> tuple[EventDefinition, ...]:
    return tuple(caught(definition, layout) for definition in _allowed(tag, place))


def _required_catches(tag: Tag, place: str, layout: Layout) -> tuple[EventDefinition, ...]:
    if not definitions_in(tag) and not tag.child_text("eventDefinitionRef"):
        tag.error("it has no trigger, so it would wait for ever. Give it one, such as a message or a timer.")
    return _catches(tag, place, layout)


def _needs_all(tag: Tag, events: tuple[EventDefinition, ...]) -> bool:
    return tag.flag("parallelMultiple") and len(events) > 1


def _interrupts(tag: Tag, attribute: str, events: tuple[EventDefinition, ...]) -> bool:
    if events and all(isinstance(event, Compensation) for event in events):
        return False  # What it belongs to has completed by then.
    interrupting = tag.flag(attribute, default=True)
    if not interrupting and any(isinstance(event, Error | Cancel) for event in events):
        tag.warn(f"it interrupts although {attribute} is false, as errors always do. Use an escalation to carry on.")
        return True
    return interrupting
