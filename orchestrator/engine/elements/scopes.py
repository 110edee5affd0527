"""Processes and sub-processes: where the tracks inside them begin."""

from orchestrator.bpmn.definitions import (
    Activity,
    AdHocSubProcess,
    Event,
    EventGateway,
    Node,
    ParallelGateway,
    SubProcess,
    scopes_around,
)
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow import branches, compensation
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Track


def begin_sub_process(run: Run, track: Track, node: SubProcess) -> None:
    begin_scope(run, track)


def begin_scope(run: Run, scope: Track) -> None:
    contents = run.contents(scope)
    assert contents is not None
    if trigger := scope.state.scope.trigger:
        scope.state.scope.trigger = None
        _begin_at_trigger(run, scope, run.node(scope, trigger.element_id), trigger.event)
    elif target := scope.state.scope.target:
        scope.state.scope.target = None
        _begin_towards(run, scope, run.node(scope, target))
    else:
        _begin_at(run, scope, list(contents.start_ids))


def _begin_towards(run: Run, scope: Track, target: Node) -> None:
    """An operator has moved a track to an element of this scope, or of one inside it."""
    deployed = run.deployed(scope)
    path = [*scopes_around(deployed.process, target), target.id]
    track = run.spawn(scope, path[path.index(scope.element_id) + 1])
    track.state.scope.target = None if track.element_id == target.id else target.id
    run.queue(Verb.ENTER, track)
    for join in branches.joins_in(run, scope, (ParallelGateway,)):
        if flows := branches.of_element(deployed, track.element_id, join):
            branches.fill(run, scope, join, branches.others(join, flows))


def _begin_at(run: Run, scope: Track, element_ids: list[str]) -> None:
    for element_id in element_ids:
        run.queue(Verb.ENTER, run.spawn(scope, element_id))
    if not scope.children:
        run.then(Verb.COMPLETE if scope.id != scope.instance else Verb.DRAINED, scope)


def _begin_at_trigger(run: Run, scope: Track, node: Node, event: int | None) -> None:
    """The element has already caught its event, and its payload is bound."""
    track = run.spawn(scope, node.id)
    run.started(track)
    if event is not None and isinstance(node, Event) and node.needs_all:
        track.state.catch.caught_event = event
        run.queue(Verb.BEGIN, track)
    elif node.listeners and not (isinstance(node, Activity) or node.outputs):
        run.queue(Verb.COMPLETE, track)
    else:
        run.finished(track)
        run.queue(Verb.LEAVE, track)
        if isinstance(node, Activity):
            compensation.remember(run, track, node)
    for gateway in (run.node(scope, flow.source_id) for flow in node.incoming):
        if isinstance(gateway, EventGateway) and gateway.instantiates and gateway.needs_all:
            _begin_at(run, scope, [flow.target_id for flow in gateway.outgoing if flow.target_id != node.id])


def begin_ad_hoc(run: Run, track: Track, node: AdHocSubProcess) -> None:
    if track.state.scope.interrupted:  # An event sub-process did so while an incident stopped this track.
        return
    chosen = list(node.contents.start_ids)
    if node.active_elements:
        listed = evaluation.compute(run, track, node.active_elements).get()
        if not isinstance(listed, list) or not all(each in chosen for each in listed):
            raise evaluation.failure(node.active_elements, f"must be a list of ids out of {', '.join(chosen)}.")
        chosen = list(listed)
    at_once = 1 if node.sequential else len(chosen)
    track.state.ad_hoc.remaining = chosen[at_once:]
    _begin_at(run, track, chosen[:at_once])


def next_ad_hoc(run: Run, track: Track, node: AdHocSubProcess) -> None:
    remaining = [] if track.state.ad_hoc.done or track.state.scope.interrupted else track.state.ad_hoc.remaining
    if remaining is None:  # Only an event sub-process has run: an incident keeps the scope from beginning.
        return
    track.state.ad_hoc.remaining = remaining[1:]
    _begin_at(run, track, remaining[:1])


def ad_hoc_is_done(run: Run, track: Track, node: AdHocSubProcess) -> bool:
    """Asked each time a track inside leaves an element. The condition is looked at when an activity has completed."""
    scope = run.scope(track)
    if scope.state.ad_hoc.done or not node.completion_condition or not isinstance(run.node(track), Activity):
        return scope.state.ad_hoc.done
    if not evaluation.holds(run, track, node.completion_condition):
        return False
    scope.state.ad_hoc.done = True
    if node.cancels_remaining:
        run.then(Verb.DRAINED, scope)
        run.then(Verb.CLEAR, scope, node.id)
    return True
