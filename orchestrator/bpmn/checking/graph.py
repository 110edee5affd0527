"""A process as a directed graph, and the walks that the checks share. None of them recurses."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from orchestrator.bpmn.definitions import (
    Activity,
    BoundaryEvent,
    Compensation,
    Contents,
    EventDefinition,
    EventGateway,
    Link,
    Node,
    Process,
    ReceiveTask,
    StartEvent,
    SubProcess,
    events_of,
)

Successors = Callable[[Node], Iterable[Node]]


@dataclass(frozen=True, slots=True)
class Finding:
    node: Node
    message: str


class Graph:
    """A track moves along flows, from an activity to its boundary events, and across links. It stays in its scope."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.nodes = {node.id: node for node in process.nodes.values() if not node.is_listener}
        self._successors = {node.id: [*self.onward(node), *self.boundaries(node)] for node in self.nodes.values()}
        # Every node that some start leads to, each after its predecessors, except where a loop leads back.
        self.order = postorder(filter(self.is_start, self.nodes.values()), self.successors)[::-1]
        self.position = {node.id: position for position, node in enumerate(self.order)}

    def successors(self, node: Node) -> list[Node]:
        return self._successors[node.id]

    def onward(self, node: Node) -> list[Node]:
        """Where a track can go when the node has completed."""
        links = [event.target_id for event in events_of(node) if isinstance(event, Link) and event.target_id]
        flows = [] if has_event(node, Compensation) and isinstance(node, BoundaryEvent) else node.outgoing
        return [self.nodes[target_id] for target_id in links or [flow.target_id for flow in flows]]

    def boundaries(self, node: Node) -> list[BoundaryEvent]:
        """The boundary events that can be triggered while the node runs."""
        attached = (self.nodes[each] for each in node.boundary_ids) if isinstance(node, Activity) else ()
        return [event for event in attached if isinstance(event, BoundaryEvent) and not has_event(event, Compensation)]

    def leads_back(self, source: Node, target: Node) -> bool:
        return self.position[target.id] <= self.position[source.id]

    def contents(self, scope_id: str | None) -> Contents:
        scope = self.scope(scope_id)
        return scope.contents if scope else self.process.contents

    def scope(self, scope_id: str | None) -> SubProcess | None:
        scope = self.nodes[scope_id] if scope_id else None
        return scope if isinstance(scope, SubProcess) else None

    def is_start(self, node: Node) -> bool:
        return node.id in self._start_ids

    @cached_property
    def _start_ids(self) -> set[str]:
        starts = set(self.process.contents.start_ids)
        for node in self.nodes.values():
            if isinstance(node, SubProcess):
                starts.update(node.contents.start_ids)
            elif isinstance(node, StartEvent) or (isinstance(node, EventGateway | ReceiveTask) and node.instantiates):
                starts.add(node.id)
        return starts

    def scopes_holding(self, nodes: Iterable[Node]) -> set[str | None]:
        """The scopes, and None for the process, that hold any of the nodes at any depth."""
        found: set[str | None] = set()
        for node in nodes:
            scope_id = node.scope_id
            while scope_id not in found:
                found.add(scope_id)
                scope_id = self.nodes[scope_id].scope_id if scope_id else None
        return found


def has_event(node: Node, *kinds: type[EventDefinition]) -> bool:
    return any(isinstance(event, kinds) for event in events_of(node))


def postorder(roots: Iterable[Node], successors: Successors, seen: set[str] | None = None) -> list[Node]:
    """The nodes that a depth-first walk reaches, each after its successors. It skips, and adds to, `seen`."""
    seen = set() if seen is None else seen
    finished: list[Node] = []
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        node, remaining = stack[-1]
        following = next((each for each in remaining if each.id not in seen), None)
        if following:
            seen.add(following.id)
            stack.append((following, iter(successors(following))))
        else:
            stack.pop()
            finished += [node] if node else []
    return finished


def cycles(nodes: Iterable[Node], successors: Successors) -> Iterator[list[Node]]:
    """The strongly connected components that a track can go round, by Kosaraju's two walks."""
    order = postorder(nodes, successors)
    predecessors: dict[str, list[Node]] = {node.id: [] for node in order}
    for node in order:
        for successor in successors(node):
            predecessors[successor.id].append(node)
    seen: set[str] = set()
    for node in reversed(order):
        component = postorder([node], lambda each: predecessors[each.id], seen)
        if len(component) > 1 or (component and node in predecessors[node.id]):
            yield component[::-1]
