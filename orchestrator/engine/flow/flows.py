"""Which sequence flows a track takes out of an element."""

from orchestrator.bpmn.definitions import Flow, Node
from orchestrator.engine import evaluation
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Code, Fault, Track


def _passes(run: Run, track: Track, flow: Flow) -> bool:
    return not flow.is_default and (flow.condition is None or evaluation.holds(run, track, flow.condition))


def _or_default(node: Node, taken: list[Flow]) -> list[Flow]:
    taken = taken or [flow for flow in node.outgoing if flow.is_default]
    if node.outgoing and not taken:
        raise Fault(Code.NO_FLOW_TAKEN, "no outgoing flow's condition holds. Correct the data, or add a default flow.")
    return taken


def every(run: Run, track: Track, node: Node) -> list[Flow]:
    return list(node.outgoing)


def first_that_holds(run: Run, track: Track, node: Node) -> list[Flow]:
    found = next((flow for flow in node.outgoing if _passes(run, track, flow)), None)
    return _or_default(node, [found] if found else [])


def all_that_hold(run: Run, track: Track, node: Node) -> list[Flow]:
    return _or_default(node, [flow for flow in node.outgoing if _passes(run, track, flow)])


def uncontrolled(run: Run, track: Track, node: Node) -> list[Flow]:
    """Out of activities and events: plain flows always, and the default unless a conditional flow is taken."""
    taken = [flow for flow in node.outgoing if _passes(run, track, flow)]
    if not any(flow.condition for flow in taken):
        taken = [flow for flow in node.outgoing if flow.is_default or flow in taken]
    return _or_default(node, taken)
