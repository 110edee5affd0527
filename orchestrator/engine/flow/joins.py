"""Tracks that wait for each other. Tokens count per incoming flow.

The scope's `JoinsState` lists them. Each also has a waiter, so that queries show it.
"""

from collections.abc import Iterable

from orchestrator.bpmn.definitions import Activity, ComplexGateway, Node, ParallelGateway
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow import branches
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.entities import Kind, Track, Value


def waiting(scope: Track, element_id: str) -> dict[str, list[int]]:
    return scope.state.joins.waiting.get(element_id, {})


def _park(run: Run, track: Track, flow_id: str) -> Track:
    scope = run.scope(track)
    scope.state.joins.waiting.setdefault(track.element_id, {}).setdefault(flow_id, []).append(track.id)
    track.state.arrival.flow_id = flow_id
    waiter = waiters.new(run, track, Kind.JOIN)
    waiter.name = flow_id
    waiters.add(run, track, waiter)
    return scope


def forget(run: Run, track: Track) -> None:
    """The track no longer waits at a join, if it did."""
    if (flow_id := track.state.arrival.flow_id) is None:
        return
    track.state.arrival.flow_id = None
    scope = run.scope(track)
    flows = waiting(scope, track.element_id)
    flows[flow_id].remove(track.id)
    if not flows[flow_id]:
        del flows[flow_id]
    if not flows:
        del scope.state.joins.waiting[track.element_id]


def _consume(run: Run, track_ids: Iterable[int]) -> list[Track]:
    tracks = [run.track(each) for each in sorted(track_ids)]
    for track in tracks:
        forget(run, track)
        waiters.settle(run, track, by=track.element_id)
    return tracks


def _merge(run: Run, scope: Track, track_ids: Iterable[int]) -> None:
    """The oldest track goes on. If the tracks have different parents, a new track in the scope goes on instead."""
    tracks = _consume(run, track_ids)
    shared = len({track.parent for track in tracks}) == 1
    survivor = tracks[0] if shared else run.spawn(scope, tracks[0].element_id)
    run.then(Verb.ENTER, survivor)
    for track in tracks:
        if track is not survivor:
            run.end(track)


def _firsts(flows: dict[str, list[int]]) -> list[int]:
    return [tracks[0] for tracks in flows.values()]


def arrive_at_parallel(run: Run, track: Track, node: Node, flow_id: str) -> None:
    late = run.scope(track).state.joins.late
    if flow_id in late.get(node.id, ()):
        late[node.id].remove(flow_id)
        if not late[node.id]:
            del late[node.id]
        run.end(track)
        return
    scope = _park(run, track, flow_id)
    if len(flows := waiting(scope, node.id)) == len(node.incoming):
        _merge(run, scope, _firsts(flows))


def force(run: Run, track: Track) -> None:
    """Let a parked track's join go on with the tokens that it has. It absorbs those that are still on their way."""
    node, scope = run.node(track), run.scope(track)
    flows, state = waiting(scope, node.id), scope.state.joins
    tokens = [track.id if track.id in tracks else tracks[0] for tracks in flows.values()]
    if isinstance(node, Activity):
        tokens = [each for tracks in flows.values() for each in tracks]
    elif isinstance(node, ParallelGateway):
        coming = {flow for _, ahead in branches.occupied(run, scope, node) for flow in ahead}
        if missing := sorted(coming - set(flows)):
            state.late.setdefault(node.id, []).extend(missing)
    else:
        state.resetting.setdefault(node.id, list(flows))
    _merge(run, scope, tokens)


def arrive_at_activity(run: Run, track: Track, node: Activity, flow_id: str) -> None:
    """An activity with a start quantity takes that many tokens, from any flows."""
    scope = _park(run, track, flow_id)
    if len(tracks := [each for ids in waiting(scope, node.id).values() for each in ids]) >= node.start_quantity:
        _merge(run, scope, tracks)


def arrive_at_inclusive(run: Run, track: Track, node: Node, flow_id: str) -> None:
    run.rejoin_later(_park(run, track, flow_id))


def arrive_at_complex(run: Run, track: Track, node: ComplexGateway, flow_id: str) -> None:
    arrive_at_inclusive(run, track, node, flow_id)
    if node.activation_condition:
        run.then(Verb.ACTIVATE, track)


def activate(run: Run, track: Track) -> None:
    """A complex gateway fires as soon as its condition holds, then absorbs the tokens that were still on their way."""
    node, scope = run.node(track), run.scope(track)
    assert isinstance(node, ComplexGateway)
    assert node.activation_condition is not None
    flows = waiting(scope, node.id)
    if track.state.arrival.flow_id is None or node.id in scope.state.joins.resetting:
        return
    count = Value(sum(map(len, flows.values())))
    if evaluation.holds(run, track, node.activation_condition, {"activationCount": count}):
        scope.state.joins.resetting[node.id] = list(flows)
        _merge(run, scope, _firsts(flows))


def rejoin(run: Run, scope: Track) -> None:
    """Look at the scope's inclusive and complex joins again, now that a track has moved or ended."""
    scope.state.joins.check_queued = False
    resetting = scope.state.joins.resetting
    for element_id, upstream in run.deployed(scope).upstream.items():
        node, flows = run.node(scope, element_id), waiting(scope, element_id)
        if element_id in resetting:
            if not _expects_more(scope, upstream, {*flows, *resetting[element_id]}):
                _reset(run, scope, element_id, resetting.pop(element_id))
                break
        elif flows and not _has_condition(node) and not _expects_more(scope, upstream, set(flows)):
            _merge(run, scope, _firsts(flows))
            break
    else:
        return
    run.rejoin_later(scope)  # One join at a time, since the track that it sets free may be heading for the next.


def _has_condition(node: Node) -> bool:
    return isinstance(node, ComplexGateway) and node.activation_condition is not None


def _reset(run: Run, scope: Track, element_id: str, used: list[str]) -> None:
    late = [tracks[0] for flow_id, tracks in waiting(scope, element_id).items() if flow_id not in used]
    for track in _consume(run, late):
        run.end(track)
    for track_id in _firsts(waiting(scope, element_id))[:1]:
        run.then(Verb.ACTIVATE, run.track(track_id))


def _expects_more(scope: Track, upstream: dict[str, frozenset[str]], filled: set[str]) -> bool:
    """BPMN's rule: some track can still reach an empty incoming flow, and cannot reach one that has a token."""
    for position in scope.state.joins.positions:
        reachable = {flow_id for flow_id, sources in upstream.items() if position in sources}
        if reachable and reachable.isdisjoint(filled):
            return True
    return False
