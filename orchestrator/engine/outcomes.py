"""Which end events say how an instance has ended. Its outcome is the last of those that it has reached.

They are the end events of the process itself and of an event sub-process that interrupts it, and any that ends the
instance from further in. Those of a side path, such as a reminder's, may be reached after the main path's, and so do
not count. An error end event counts only if its error leaves the instance; see `events/raising.py`.
"""

from collections.abc import Iterable

from orchestrator.bpmn.definitions import (
    Activity,
    BoundaryEvent,
    EndEvent,
    Error,
    Link,
    Node,
    Process,
    StartEvent,
    Terminate,
    events_of,
)


def outcomes_of(process: Process) -> frozenset[str]:
    nodes = process.nodes
    handlers = process.contents.event_sub_process_ids
    starts = [each for each in nodes.values() if isinstance(each, StartEvent) and each.scope_id in handlers]
    interrupting = (each.id for each in starts if each.interrupting)
    main = _main_paths(process, [*process.contents.start_ids, *process.entry_ids, *interrupting])
    ends = (each for each in nodes.values() if isinstance(each, EndEvent) and not is_error_end(each))
    return frozenset(each.id for each in ends if each.id in main or _ends_instance(each))


def is_error_end(node: Node | None) -> bool:
    return isinstance(node, EndEvent) and any(isinstance(event, Error) for event in node.events)


def _ends_instance(end: EndEvent) -> bool:
    return any(isinstance(event, Terminate) and (event.ends_instance or not end.scope_id) for event in end.events)


def _main_paths(process: Process, starts: Iterable[str]) -> set[str]:
    """What can be reached without passing a boundary event that does not interrupt."""
    reached, frontier = set(), list(starts)
    while frontier:
        node = process.nodes[frontier.pop()]
        if node.id in reached or (isinstance(node, BoundaryEvent) and not node.interrupting):
            continue
        reached.add(node.id)
        frontier += [flow.target_id for flow in node.outgoing]
        frontier += node.boundary_ids if isinstance(node, Activity) else ()
        frontier += [event.target_id for event in events_of(node) if isinstance(event, Link) and event.target_id]
    return reached
