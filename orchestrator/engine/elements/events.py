"""Start, catch, throw and end events."""

from orchestrator.bpmn.definitions import (
    Cancel,
    Compensation,
    Condition,
    Error,
    Link,
    Node,
    Signal,
    StartEvent,
    Terminate,
    ThrowEvent,
    events_of,
)
from orchestrator.engine.agenda import Lane, Verb
from orchestrator.engine.events import arming, catching, throwing
from orchestrator.engine.flow import compensation
from orchestrator.engine.operations import jobs
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Role, Track


def begin_start(run: Run, track: Track, node: StartEvent) -> None:
    """A start event waits if it has a condition, or needs all its events and has caught only one."""
    if track.state.catch.caught_event is not None or any(isinstance(event, Condition) for event in node.events):
        begin_catch(run, track, node)
    else:
        run.then(Verb.COMPLETE, track)


def begin_catch(run: Run, track: Track, node: Node) -> None:
    if not arming.arm(run, track, [node], skip_event=track.state.catch.caught_event):
        run.then(Verb.COMPLETE, track)  # A link's catch event, or an event without a trigger.


def begin_throw(run: Run, track: Track, node: ThrowEvent) -> None:
    track.state.throw.thrown = 0
    run.then(Verb.THROW, track)


def handler_ended(run: Run, track: Track, node: ThrowEvent) -> None:
    run.then(Verb.COMPENSATE, track)


def throw_next(run: Run, track: Track) -> None:
    """Throw the event's definitions one after another; those that end the track come last."""
    node = run.node(track)
    assert isinstance(node, ThrowEvent)
    events = sorted(node.events, key=lambda each: isinstance(each, Error | Cancel | Terminate | Link))
    if track.state.throw.thrown == len(events):
        _finish(run, track, node)
        return

    event = events[track.state.throw.thrown]
    if isinstance(event, Signal):
        run.queue(Verb.SIGNAL, track, node.events.index(event), lane=Lane.SIGNALS)
    elif isinstance(event, Compensation):
        compensation.begin(run, track, event.activity_id, event.include_interrupted)
    elif isinstance(event, Cancel):
        track.state.throw.cancelling = True
        compensation.begin(run, track, None, include_interrupted=False)
        catching.interrupt_scope(run, track, by=node.id)
    elif isinstance(event, Terminate) and event.ends_instance:
        process = run.track(track.instance)
        run.finished(track)
        run.then(Verb.DRAINED, process)
        run.then(Verb.CLEAR, process, node.id)
    elif isinstance(event, Terminate):
        run.then(Verb.THROW, track)
        catching.interrupt_scope(run, track, by=node.id)
    elif isinstance(event, Link):
        assert event.target_id is not None
        run.finished(track)
        run.move(track, event.target_id)
        run.queue(Verb.ENTER, track)
        return
    else:
        throwing.emit(run, track, event)
        if isinstance(event, Error):
            run.finished(track)  # The catch is about to cancel the track with its scope.
        else:
            run.queue(Verb.THROW, track)
    track.state.throw.thrown += 1


def throw_signal(run: Run, track: Track, index: int) -> None:
    throwing.emit(run, track, events_of(run.node(track))[index])
    # Further pages of waiters go ahead of this operation, so every woken track moves before the thrower does.
    run.queue(Verb.THROW, track, lane=Lane.SPAWNS)


def _finish(run: Run, track: Track, node: ThrowEvent) -> None:
    if track.state.throw.cancelling:
        transaction = run.scope(track)
        transaction = run.parent(transaction) if transaction.role is Role.ITERATION else transaction
        for boundary in arming.boundary_events(run, transaction):
            if any(isinstance(event, Cancel) for event in events_of(boundary)):
                run.finished(track)
                catching.handle(run, transaction, boundary, {})
                return
    if node.job:
        jobs.open_job(run, track, node.job)
    else:
        run.then(Verb.COMPLETE, track)
