"""Nodes and flows that no track can ever get to."""

from collections.abc import Iterator

from orchestrator.bpmn.checking.graph import Finding, Graph, postorder
from orchestrator.bpmn.definitions import Activity, BoundaryEvent, EventSubProcess, ExclusiveGateway, Node


def unreachable_nodes(graph: Graph) -> Iterator[Finding]:
    """Only the first node of each unreachable stretch is named."""
    handlers = {node.compensation_id for node in graph.nodes.values() if isinstance(node, Activity)}

    def needs_a_flow(node: Node) -> bool:
        return not isinstance(node, BoundaryEvent | EventSubProcess) and node.id not in handlers

    explained = set(graph.position)
    candidates = [node for node in graph.nodes.values() if node.id not in explained and needs_a_flow(node)]
    for node in sorted(candidates, key=lambda node: bool(node.incoming)):
        if not postorder([node], graph.successors, explained):
            continue
        if isinstance(node, Activity) and node.for_compensation:
            yield Finding(node, "it never runs, as it is no activity's handler. Join a compensation event to it.")
        else:
            yield Finding(node, "it never runs, as no path from a start leads to it. Connect it, or remove it.")


def shadowed_flows(graph: Graph) -> Iterator[Finding]:
    for node in graph.nodes.values():
        if isinstance(node, ExclusiveGateway):
            tried = sorted(node.outgoing, key=lambda flow: flow.is_default)
            if always := next((flow for flow in tried[:-1] if flow.condition is None), None):
                yield Finding(
                    node,
                    f"its flow to {graph.nodes[always.target_id].label} has no condition, so the flows after it are "
                    "never taken. Give it a condition, or make it the default.",
                )
