"""Compensation throws that would undo less than the model suggests."""

from collections.abc import Iterator

from orchestrator.bpmn.checking.graph import Finding, Graph, has_event, postorder
from orchestrator.bpmn.definitions import (
    Activity,
    Cancel,
    Compensation,
    Error,
    Escalation,
    EventSubProcess,
    Node,
    StartEvent,
    ThrowEvent,
)


def incomplete_compensation(graph: Graph) -> Iterator[Finding]:
    throws = [
        (node, event)
        for node in graph.nodes.values()
        if isinstance(node, ThrowEvent)
        for event in node.events
        if isinstance(event, Compensation)
    ]
    if not throws:
        return
    undoable = [node for node in graph.nodes.values() if _has_handler(graph, node)]
    holding = graph.scopes_holding(undoable)
    interrupted = _interrupted_before(graph, holding, graph.scopes_holding(node for node, _ in throws))

    for node, event in throws:
        scope = graph.scope(node.scope_id)
        reach = {node.scope_id, scope.scope_id} if isinstance(scope, EventSubProcess) else {node.scope_id}
        target = graph.nodes[event.activity_id] if event.activity_id else None
        skipped = interrupted.get(node.id)
        if target and target.scope_id not in reach:
            yield Finding(node, f"it undoes nothing, as {target.label} lies in another scope. Throw it in that scope.")
        elif target and target.id not in holding and not _has_handler(graph, target):
            yield Finding(node, f"it undoes nothing, as {target.label} has no compensation handler. Give it one.")
        elif reach.isdisjoint(holding):
            yield Finding(node, "it undoes nothing, as no activity in its scope has a compensation handler. Add one.")
        elif skipped and not event.include_interrupted and target in (None, skipped):
            yield Finding(
                node,
                f"it skips the completed steps of {skipped.label} when that has been interrupted. To undo them too, "
                'set orch:includeInterrupted="true" on its compensateEventDefinition.',
            )


def _has_handler(graph: Graph, node: Node) -> bool:
    if not isinstance(node, Activity):
        return False
    scope = graph.scope(node.id)
    inner = scope.contents.event_sub_process_ids if scope else ()
    starts = (graph.nodes[start_id] for each in inner for start_id in graph.contents(each).start_ids)
    return node.compensation_id is not None or any(has_event(start, Compensation) for start in starts)


def _interrupted_before(graph: Graph, holding: set[str | None], throwing: set[str | None]) -> dict[str, Node]:
    """For each node on the path of an interruption, the interrupted activity that has steps to undo."""

    def has_steps(node: Node) -> bool:
        is_repeated = isinstance(node, Activity) and node.loop is not None and _has_handler(graph, node)
        return not isinstance(node, EventSubProcess) and (node.id in holding or is_repeated)

    causes: list[tuple[Node, Node]] = []
    first_in_scope: dict[str | None, Node] = {}
    for node in filter(has_steps, graph.order):
        first_in_scope.setdefault(node.scope_id, node)
        for event in graph.boundaries(node):
            # A cancelled transaction has undone itself, and so may a scope that compensates before it throws.
            is_tidy = has_event(event, Cancel) or (has_event(event, Error, Escalation) and node.id in throwing)
            if event.interrupting and not is_tidy:
                causes.append((event, node))
    for start in graph.order:
        handler = graph.scope(start.scope_id)
        is_trigger = isinstance(start, StartEvent) and start.interrupting and isinstance(handler, EventSubProcess)
        if is_trigger and handler and handler.scope_id in first_in_scope:
            causes.append((start, first_in_scope[handler.scope_id]))

    seen: set[str] = set()
    return {node.id: activity for event, activity in causes for node in postorder([event], graph.successors, seen)}
