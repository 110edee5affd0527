"""What happens when an event is caught, in a flow, on a boundary or in an event sub-process.

The payload goes to the `result` of the one track that will carry on, and from there through its frames.
"""

from itertools import takewhile

from orchestrator.bpmn.definitions import JOB_FAILED, BoundaryEvent, Escalation, Event, Node, StartEvent, events_of
from orchestrator.engine.agenda import Operation, Verb
from orchestrator.engine.events import arming, subscriptions, timers
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.flow import detaching
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.element_state import StartTrigger
from orchestrator.engine.state.entities import Code, Fault, Frame, Kind, Role, Track, Waiter, frame_of
from orchestrator.values import Document


def deliver(run: Run, subscription: Waiter, envelope: Envelope) -> None:
    process = run.track(subscription.instance)
    run.log(run.track(subscription.track), "received", envelope.id, subscription.element_id)
    subscriptions.learn_from_envelope(run, process, envelope)
    trigger(run, subscription, frame_of(envelope.payload))


def trigger(run: Run, waiter: Waiter, payload: Frame) -> None:
    """A waiter's message, signal, timer or condition has occurred."""
    track = run.track(waiter.track)
    node = run.node(track, waiter.element_id)
    guards = run.is_guard(waiter)
    repeats = guards and isinstance(node, BoundaryEvent | StartEvent) and not node.interrupting

    if isinstance(node, Event) and node.needs_all:
        payload = waiter.frame | payload
        waiters.close(run, track, waiter, by=node.id)
        if rest := [other for other in run.tree.waiters_of(track) if other.element_id == node.id]:
            rest[0].frame = rest[0].frame | payload
            return
        if repeats:
            _arm_again(run, track, node)
    elif repeats and waiter.kind is Kind.TIMER:
        waiters.close(run, track, waiter, by=node.id)
        if successor := timers.successor(run, track, waiter):
            waiters.add(run, track, successor)

    if guards:
        handle(run, track, node, payload)
    else:
        resume(run, track, node, payload)


def handle(run: Run, guarded: Track, node: Node, payload: Frame) -> None:
    """Start the path of a boundary event, or the event sub-process of a start event."""
    if isinstance(node, BoundaryEvent) and node.fails_activity:
        _fail_activity(run, guarded, node)
    elif isinstance(node, BoundaryEvent):
        _take_boundary(run, guarded, node, payload)
    elif isinstance(node, StartEvent):
        _start_event_sub_process(run, guarded, node, payload)


def _fail_activity(run: Run, track: Track, event: BoundaryEvent) -> None:
    waiters.settle(run, track, by=event.id)
    message = "its message did not come before the timeout. Retry to wait again."
    run.stop(track, Code.JOB_FAILED, message, Operation(Verb.ARM, track.id))
    announce_failure(
        run, track, {"job": track.element_id, "message": f"{run.label(track)} timed out", "timed_out": True}
    )


def announce_failure(run: Run, track: Track, failure: Document) -> None:
    """A track has stopped with `job_failed`. Start each boundary path around it that listens for that escalation.

    It goes no further out than the boundary path that the track is on, so a failing errback starts no other.
    """
    for guarded in takewhile(lambda each: each.role is not Role.BOUNDARY_PATH, run.lineage(track)):
        for node in arming.boundary_events(run, guarded):
            codes = (each.code.literal for each in events_of(node) if isinstance(each, Escalation) and each.code)
            if isinstance(node, BoundaryEvent) and not node.interrupting and JOB_FAILED in codes:
                _take_boundary(run, guarded, node, frame_of(failure) if node.into or node.outputs else {})


def resume(run: Run, track: Track, node: Node, payload: Frame) -> None:
    """The track has caught the event that it stands at, or one behind the gateway that it stands at."""
    waiters.settle(run, track, by=node.id)
    track.result = track.result | payload
    if node.id == track.element_id:
        run.queue(Verb.COMPLETE, track)
    else:  # An arm of the event-based gateway that the track stands at.
        run.finished(track)
        run.move(track, node.id)
        run.started(track)
        run.queue(Verb.PREPARE, track, True)


def _take_boundary(run: Run, guarded: Track, node: BoundaryEvent, payload: Frame) -> None:
    parent = run.parent(guarded)
    if node.interrupting:
        run.then(Verb.TERMINATE, guarded, node.id)
        waiters.close_all(run, guarded, node.id, only=lambda waiter: waiter.kind is not Kind.JOB)
    elif payload or node.outputs or node.into or node.outlives_scope:
        # The new track is a child of the scope, so a path that loops back to its activity does not nest ever deeper.
        inherited = parent.own if parent.role is Role.BOUNDARY_PATH else {}
        parent = run.spawn(run.scope(guarded), node.id, Role.BOUNDARY_PATH)
        parent.own = dict(inherited)
        if node.outlives_scope:
            detaching.let_outlive(run, parent)
    track = run.spawn(parent, node.id)
    track.result = payload
    run.started(track)
    run.queue(Verb.COMPLETE, track)


def _start_event_sub_process(run: Run, scope: Track, start: StartEvent, payload: Frame) -> None:
    assert start.scope_id is not None
    track = run.spawn(scope, start.scope_id)
    track.result = payload
    track.state.scope.trigger = StartTrigger(start.id)
    if start.interrupting:
        interrupt_scope(run, track, by=start.id)
    run.queue(Verb.ENTER, track)


def interrupt_scope(run: Run, survivor: Track, by: str) -> None:
    """Cancel the other tracks of a track's scope, and let no event sub-process start there any more."""
    scope = run.scope(survivor)
    scope.state.scope.interrupted = True
    waiters.close_all(run, scope, by, only=lambda waiter: isinstance(run.node(scope, waiter.element_id), StartEvent))
    run.then(Verb.CLEAR, scope, by, survivor.id)


def _arm_again(run: Run, track: Track, node: Node) -> None:
    try:
        for waiter in arming.arm(run, track, [node]):
            if waiter.kind is Kind.CONDITION:
                waiter.state.condition.holds = True  # It must become false before it fires again.
    except Fault as fault:
        run.stop(track, fault.code, str(fault), Operation(Verb.ARM, track.id, (node.id,)), node.id)
