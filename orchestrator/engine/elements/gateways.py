"""Gateways."""

from orchestrator.bpmn.definitions import ComplexGateway, EventGateway, Node
from orchestrator.engine.agenda import Verb
from orchestrator.engine.events import arming
from orchestrator.engine.flow import joins
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Track


def split(run: Run, track: Track, node: Node) -> None:
    run.then(Verb.LEAVE, track)


def join_parallel(run: Run, track: Track, node: Node, flow_id: str) -> bool:
    if joining := len(node.incoming) > 1:
        joins.arrive_at_parallel(run, track, node, flow_id)
    return joining


def join_inclusive(run: Run, track: Track, node: Node, flow_id: str) -> bool:
    if joining := len(node.incoming) > 1:
        joins.arrive_at_inclusive(run, track, node, flow_id)
    return joining


def join_complex(run: Run, track: Track, node: ComplexGateway, flow_id: str) -> bool:
    if joining := len(node.incoming) > 1:
        joins.arrive_at_complex(run, track, node, flow_id)
    return joining


def await_arms(run: Run, track: Track, node: EventGateway) -> None:
    """The track waits at the gateway for all arms at once, and moves to the one that is triggered."""
    arming.arm(run, track, [run.node(track, flow.target_id) for flow in node.outgoing])
