"""What an element can do differently from a plain task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from orchestrator.bpmn.definitions import Activity, Flow, Node
from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow import flows, joins
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Track


def complete(run: Run, track: Track, node: Node) -> None:
    run.then(Verb.COMPLETE, track)


def _joins_by_quantity(run: Run, track: Track, node: Node, flow_id: str) -> bool:
    if isinstance(node, Activity) and node.start_quantity > 1:
        joins.arrive_at_activity(run, track, node, flow_id)
        return True
    return False


def _never(run: Run, track: Track, node: Node) -> bool:
    return False


@dataclass(frozen=True, slots=True)
class Behaviour:
    """Each function gets the run, the track and the element's own definition."""

    begin: Callable[[Run, Track, Any], None] = complete
    drained: Callable[[Run, Track, Any], None] = complete  # The last track inside has ended.
    joins: Callable[[Run, Track, Any, str], bool] = _joins_by_quantity  # True if the arriving track is kept waiting.
    flows: Callable[[Run, Track, Any], list[Flow]] = flows.uncontrolled
    stops: Callable[[Run, Track, Any], bool] = _never  # True if a track inside must end instead of moving on.
    names_its_result: bool = False  # The result is written as a mapping's target is.
