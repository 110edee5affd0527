"""Loops that a track cannot leave."""

from collections.abc import Iterator

from orchestrator.bpmn.checking.graph import Finding, Graph, cycles, has_event
from orchestrator.bpmn.definitions import (
    AdHocSubProcess,
    Cancel,
    Error,
    EventSubProcess,
    ExclusiveGateway,
    InclusiveGateway,
    Link,
    Node,
    ParallelGateway,
    ScriptTask,
    SendTask,
    StartEvent,
    Task,
    Terminate,
    ThrowEvent,
)


def endless_loops(graph: Graph) -> Iterator[Finding]:
    def at_once(node: Node) -> list[Node]:
        return _always_next(graph, node) if _never_waits(node) else []

    reported: set[str] = set()
    for loop in cycles(graph.order, at_once):
        reported.update(node.id for node in loop)
        yield Finding(
            _first(graph, loop),
            "it begins a loop that never waits and is never left, which ends in the incident runaway_loop. "
            "Give the flow that leads back a condition.",
        )

    interruptible = _interruptible_scopes(graph)
    for loop in cycles(graph.order, graph.successors):
        members = {node.id for node in loop}
        is_closed = all(following.id in members for node in loop for following in graph.successors(node))
        if is_closed and members.isdisjoint(reported) and loop[0].scope_id not in interruptible:
            yield Finding(
                _first(graph, loop),
                "it begins a loop without an exit, so the instance runs until it is cancelled. Add a flow out of it.",
            )


def _first(graph: Graph, loop: list[Node]) -> Node:
    return min(loop, key=lambda node: graph.position[node.id])


def _never_waits(node: Node) -> bool:
    if isinstance(node, ParallelGateway):
        return len(node.incoming) < 2
    if isinstance(node, ThrowEvent):
        return node.job is None
    return isinstance(node, Task | ScriptTask | SendTask | ExclusiveGateway | InclusiveGateway) or has_event(node, Link)


def _always_next(graph: Graph, node: Node) -> list[Node]:
    if len(node.outgoing) < 2:
        return graph.onward(node)
    tried = [flow for flow in node.outgoing if not flow.is_default]
    taken = tried[:1] if isinstance(node, ExclusiveGateway) else tried
    return [graph.nodes[flow.target_id] for flow in taken if flow.condition is None]


def _interruptible_scopes(graph: Graph) -> set[str | None]:
    """The scopes that something other than their last track's end can finish."""
    found: set[str | None] = set()
    for node in graph.nodes.values():
        scope = graph.scope(node.scope_id)
        if isinstance(node, ThrowEvent) and has_event(node, Terminate, Error, Cancel):
            found.add(node.scope_id)
        elif isinstance(node, StartEvent) and node.interrupting and isinstance(scope, EventSubProcess):
            found.add(scope.scope_id)
    for node in graph.nodes.values():  # A scope comes before those inside it.
        is_conditional = isinstance(node, AdHocSubProcess) and node.completion_condition is not None
        if is_conditional or node.scope_id in found or any(event.interrupting for event in graph.boundaries(node)):
            found.add(node.id)
    return found
