"""What joins the nodes of a process: sequence flows, attachments, compensation associations and links."""

from collections import defaultdict

from orchestrator.bpmn.definitions import Flow
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import formal
from orchestrator.bpmn.reading.layout import (
    ACTIVITIES,
    Layout,
    definitions_in,
    is_event_sub_process,
    trigger_of,
    triggers_of,
)
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.expressions import Expression

_TAKE_EVERY_FLOW = frozenset({"parallelGateway", "eventBasedGateway"})


def connect(layout: Layout, associations: dict[str, list[str]]) -> None:
    for tag in layout.flow_tags:
        if flow := _flow(tag, layout):
            layout.outgoing[flow.source_id].append(flow)
            layout.incoming[flow.target_id].append(flow)
    for tag in layout.nodes.values():
        _order_outgoing(tag, layout)
        if tag.kind == "boundaryEvent":
            _attach(tag, layout, associations)
    for members in layout.members.values():
        _link(members, layout)


def associations_in(root: Tag) -> dict[str, list[str]]:
    """For each id, the ids associated with it in either direction. Tools also put these in the collaboration."""
    associated = defaultdict(list)
    for association in root.descendants("association"):
        ends = association.get("sourceRef"), association.get("targetRef")
        for one, other in (ends, ends[::-1]):
            for identifier in {one, one.partition(":")[2]} - {""}:
                associated[identifier].append(other)
    return associated


def _flow(tag: Tag, layout: Layout) -> Flow | None:
    source, target = _end(tag, "source", layout), _end(tag, "target", layout)
    if not (source and target):
        formal(tag.child("conditionExpression"), "its condition")
        return None
    is_default = bool(tag.id) and source.get("default") == tag.id and source.kind not in _TAKE_EVERY_FLOW
    condition = _condition(tag, source, is_default)
    if not layout.are_siblings(source, target):
        tag.error("it crosses the border of a sub-process. Lead it to or from the sub-process itself.")
    elif source.kind == "endEvent" or is_event_sub_process(source):
        tag.error(f"no flow can leave {source.label}. Remove the flow.")
    elif target.kind in ("startEvent", "boundaryEvent") or is_event_sub_process(target):
        tag.error(f"no flow can enter {target.label}, which only its event starts. Remove the flow.")
    elif source.kind == "intermediateThrowEvent" and "link" in triggers_of(source):
        tag.warn(f"it is never taken, because {source.label} jumps to its link. Remove the flow.")
    elif target.kind == "intermediateCatchEvent" and "link" in triggers_of(target):
        tag.error(f"no flow can enter {target.label}, which only its link leads to. Lead the flow to the next node.")
    else:
        return Flow(
            id=tag.id or f"{source.id}-{target.id}-{len(layout.outgoing[source.id])}",
            source_id=source.id,
            target_id=target.id,
            line=tag.line,
            condition=condition,
            is_default=is_default,
        )
    return None


def _end(flow: Tag, end: str, layout: Layout) -> Tag | None:
    reference = flow.get(f"{end}Ref")
    node = layout.node(reference)
    if not reference:
        flow.error(f"it has no {end}. Connect it, or remove it.")
    elif not node:
        flow.error(f"its {end} {quoted(reference)} is not a flow node of this process. Connect it, or remove it.")
    return node


def _condition(flow: Tag, source: Tag, is_default: bool) -> Expression | None:
    written = flow.child("conditionExpression")
    if written and written.classic("resource"):
        flow.error("its condition is a script in another file, which is not executed. Write it in FEEL.")
    if not (written and written.text):
        return None
    if source.kind in _TAKE_EVERY_FLOW:
        flow.warn(
            f"its condition is ignored, because it leaves {source.label}. Remove it, or use an inclusive gateway."
        )
    elif is_default:
        flow.warn("its condition is ignored, because it is the default flow. Remove the condition.")
    else:
        return formal(written, "its condition")
    return None


def _order_outgoing(node: Tag, layout: Layout) -> None:
    flows = layout.outgoing[node.id]
    default = node.get("default")
    if default and node.kind not in _TAKE_EVERY_FLOW and not any(flow.is_default for flow in flows):
        node.error(f"its default flow {quoted(default)} does not leave it. Choose one of its outgoing flows.")
    # The standard tries conditions in the order of the `outgoing` list; the classic engines in that of the file.
    if len(flows) > 1 and not node.source.is_classic:
        listed = {child.text.rpartition(":")[2]: place for place, child in enumerate(node.children("outgoing"))}
        flows.sort(key=lambda flow: listed.get(flow.id.rpartition(":")[2], len(listed)))


def _attach(event: Tag, layout: Layout, associations: dict[str, list[str]]) -> None:
    host = layout.node(event.get("attachedToRef"))
    if not host or host.kind not in ACTIVITIES or is_event_sub_process(host) or not layout.are_siblings(event, host):
        event.error(
            f"attachedToRef is {quoted(event.get('attachedToRef'))}, which is no activity beside it. "
            "Attach it to a task, call activity or sub-process."
        )
        return
    layout.host_of[event.id] = host.id
    layout.boundaries[host.id].append(event.id)
    if "compensate" in triggers_of(event):
        associated = filter(None, map(layout.node, associations.get(event.id, ())))
        handlers = {node.id: node for node in associated if node.kind in ACTIVITIES and node != host}
        _assign_handler(event, host, list(handlers.values()), layout)


def _assign_handler(event: Tag, host: Tag, handlers: list[Tag], layout: Layout) -> None:
    if layout.outgoing[event.id]:
        event.warn("its outgoing flow is never taken. Join it to its compensation handler with an association.")
    if not handlers:
        event.warn("it has no handler, so it undoes nothing. Join it to an activity with an association.")
    elif len(handlers) > 1 or host.id in layout.handler_of:
        event.error(f"{host.label} has several compensation handlers. Put them in one sub-process.")
    elif not layout.are_siblings(host, handlers[0]) or is_event_sub_process(handlers[0]):
        event.error(f"its handler, {handlers[0].label}, is not an activity beside {host.label}. Move it there.")
    else:
        layout.handler_of[host.id] = handlers[0].id
        layout.handlers.add(handlers[0].id)


def _link(members: list[Tag], layout: Layout) -> None:
    """Pair the link events of one scope: by explicit reference where there is one, and else by name."""
    by_reference: dict[str, list[str]] = defaultdict(list)
    by_source: dict[str, list[str]] = defaultdict(list)
    by_name: dict[str, list[str]] = defaultdict(list)
    for catch, link in _links(members, "intermediateCatchEvent"):
        for identifier in {link.id, catch.id} - {""}:
            by_reference[identifier].append(catch.id)
        for source in link.children("source"):
            by_source[source.text.rpartition(":")[2] or link.id].append(catch.id)
        by_name[_link_name(catch, link)].append(catch.id)
    for throw, link in _links(members, "intermediateThrowEvent"):
        name = _link_name(throw, link)
        targets = (
            by_reference.get(link.child_text("target").rpartition(":")[2])
            or (link.id and by_source.get(link.id))
            or by_name.get(name, [])
        )
        if len(targets) == 1:
            layout.link_targets[throw.id] = targets[0]
        elif targets:
            throw.error(f"several events in its scope catch the link {quoted(name)}. Give each link its own name.")
        else:
            throw.error(f"no event in its scope catches the link {quoted(name)}. Add one, or correct the name.")


def _link_name(event: Tag, link: Tag) -> str:
    # Where a link goes by its label, the two ends may be wrapped differently.
    return " ".join((link.get("name") or event.get("name")).split())


def _links(members: list[Tag], kind: str) -> list[tuple[Tag, Tag]]:
    events = (member for member in members if member.kind == kind)
    return [(event, link) for event in events for link in definitions_in(event) if trigger_of(link) == "link"]
