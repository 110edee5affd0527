"""Where tracks can get to in a model, whatever its conditions say."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from orchestrator.bpmn.definitions import (
    Activity,
    BoundaryEvent,
    Flow,
    Link,
    Node,
    ParallelGateway,
    Process,
    SubProcess,
    events_of,
)


class Token(NamedTuple):
    element_id: str
    flow_id: str | None = None  # If it waits at a join: the flow that it came by.


def _jumps(node: Node) -> Iterator[str]:
    """Where a track can go from here without a flow."""
    yield from node.boundary_ids if isinstance(node, Activity) else ()
    yield from (each.target_id for each in events_of(node) if isinstance(each, Link) and each.target_id)


def is_parallel_join(node: Node) -> bool:
    return isinstance(node, ParallelGateway) and len(node.incoming) > 1


@lru_cache(maxsize=1000)
def stuck_joins(process: Process, tokens: frozenset[Token]) -> dict[str, Flow]:
    """The parallel joins that one scope's tokens can reach but never complete, each with a flow that stays empty."""
    filled = {each.flow_id for each in tokens if each.flow_id}
    frontier = [each.element_id for each in tokens]
    passed: set[str] = set()
    started = {each.element_id for each in tokens if not each.flow_id}
    while frontier:
        node = process.nodes[frontier.pop()]
        waits = is_parallel_join(node) and node.id not in started and not filled.issuperset(f.id for f in node.incoming)
        if node.id not in passed and not waits:
            passed.add(node.id)
            filled.update(each.id for each in node.outgoing)
            frontier += [*(each.target_id for each in node.outgoing), *_jumps(node)]
    joins = (each for each in process.nodes.values() if is_parallel_join(each) and each.id not in passed)
    return {
        join.id: next(each for each in join.incoming if each.id not in filled)
        for join in joins
        if any(each.id in filled for each in join.incoming)
    }


def leading_to(process: Process, flow: Flow) -> set[str]:
    """The elements from which a track can come by this flow, without first passing its target."""
    found, frontier = {flow.target_id}, [flow.source_id]
    while frontier:
        if (node := process.nodes[frontier.pop()]).id not in found:
            found.add(node.id)
            frontier += [each.source_id for each in node.incoming]
            frontier += [node.attached_to] if isinstance(node, BoundaryEvent) else []
    return found - {flow.target_id}


@lru_cache(maxsize=1000)
def main_path(process: Process, scope: SubProcess) -> Collection[str]:
    """The elements of a sub-process that its own track passes, as opposed to handlers that run beside that."""
    found: set[str] = set()
    frontier = list(scope.contents.start_ids)
    while frontier:
        node = process.nodes[frontier.pop()]
        if node.id not in found and not (isinstance(node, BoundaryEvent) and not node.interrupting):
            found.add(node.id)
            frontier += [*(each.target_id for each in node.outgoing), *_jumps(node)]
    return found
