"""Which branches of a join a track is on, for repairs that take a track off its sequence flows.

A branch is named by the incoming flow at which it ends. A track is on the branches whose flows it can reach. One that
can reach all of a join's flows is before the fork, and so on none.
"""

from collections.abc import Iterator
from functools import lru_cache

from orchestrator.bpmn.definitions import Node
from orchestrator.engine.agenda import Verb
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Role, Track


def joins_in(run: Run, scope: Track, kinds: tuple[type[Node], ...]) -> list[Node]:
    contents = run.contents(scope)
    nodes = (run.node(scope, each) for each in (contents.node_ids if contents else ()))
    return [each for each in nodes if isinstance(each, kinds) and len(each.incoming) > 1]


@lru_cache(maxsize=10_000)
def reached(deployed: DeployedProcess, element_id: str, join_id: str) -> frozenset[str]:
    """The join's incoming flows that a track at this element can come by."""
    incoming = deployed.process.nodes[join_id].incoming
    return frozenset(flow.id for flow in incoming if element_id in deployed.leading_to(flow.source_id, join_id))


def arrived_by(track: Track) -> str | None:
    """The flow by which a track has come to a join. In a suspended tree it may have yet to be parked there."""
    entering = (each for each in track.state.deferred.operations if each.verb is Verb.ENTER and each.arguments)
    return track.state.arrival.flow_id or next((each.arguments[0] for each in entering), None)


def of_track(run: Run, track: Track, join: Node) -> frozenset[str]:
    if track.element_id == join.id:
        return frozenset(filter(None, [arrived_by(track)]))
    return of_element(run.deployed(track), track.element_id, join)


def of_element(deployed: DeployedProcess, element_id: str, join: Node) -> frozenset[str]:
    flows = reached(deployed, element_id, join.id)
    return flows if len(flows) < len(join.incoming) else frozenset()


def _tracks_in(run: Run, scope: Track) -> Iterator[Track]:
    """Those that follow the scope's own sequence flows."""
    for child in run.tree.children(scope, scope.children):
        if child.role is Role.BOUNDARY_PATH:
            yield from _tracks_in(run, child)
        elif child.role is Role.FLOW:
            yield child


def occupied(run: Run, scope: Track, join: Node) -> Iterator[tuple[Track, frozenset[str]]]:
    """The tracks on a join's branches, each with its flows, but for those that a skipped join absorbs first."""
    state = scope.state.joins
    absorbing = [(run.node(scope, each), frozenset(flows)) for each, flows in state.late.items()]
    for each, used in state.resetting.items():
        absorbing.append((run.node(scope, each), others(run.node(scope, each), frozenset(used))))
    deployed = run.deployed(scope)
    absorbing = [(each, flows) for each, flows in absorbing if each is join or of_element(deployed, each.id, join)]
    for track in _tracks_in(run, scope):
        is_late = any(flows & of_track(run, track, skipped) for skipped, flows in absorbing)
        if not is_late and (flows := of_track(run, track, join)):
            yield track, flows


def fill(run: Run, parent: Track, join: Node, flows: frozenset[str]) -> None:
    """Give a join a token on each of these flows, in place of branches that will not run."""
    for flow in join.incoming:
        if flow.id in flows:
            run.queue(Verb.ENTER, run.spawn(parent, join.id), flow.id)


def others(join: Node, flows: frozenset[str]) -> frozenset[str]:
    return frozenset(flow.id for flow in join.incoming) - flows
