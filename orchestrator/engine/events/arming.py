"""Opening the waiters of a catching element: in a flow, behind a gateway, on a boundary or as a start event."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from orchestrator.bpmn.definitions import (
    Activity,
    BoundaryEvent,
    CatchEvent,
    Condition,
    EventSubProcess,
    Message,
    Node,
    ReceiveTask,
    Signal,
    StartEvent,
    Timer,
    events_of,
)
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Verb
from orchestrator.engine.events import subscriptions, timers
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.entities import Fault, Kind, Role, Track, Waiter
from orchestrator.engine.state.frames import condition_key, iterations_around


def _signal(run: Run, track: Track, element_id: str, signal: Signal) -> Waiter:
    waiter = waiters.new(run, track, Kind.SIGNAL, element_id)
    waiter.name = evaluation.text(run, track, signal.name)
    return waiter


def _condition(run: Run, track: Track, element_id: str, condition: Condition) -> Waiter:
    waiter = waiters.new(run, track, Kind.CONDITION, element_id)
    waiter.name, waiter.key = element_id, condition_key(iterations_around(run, track))
    return waiter


# Errors, escalations, cancellation and compensation have no waiter: whoever throws them looks for the catch.
WAITERS: dict[type, Callable[[Run, Track, str, Any], Waiter]] = {
    Message: subscriptions.subscription,
    Timer: timers.arm,
    Signal: _signal,
    Condition: _condition,
}


def arm(
    run: Run, track: Track, nodes: Sequence[Node], skip_event: int | None = None, then: Verb | None = None
) -> list[Waiter]:
    """Open the waiters of these elements on a track: all of them or, on a fault, none. `then` is its next phase."""
    if track.state.catch.partly_armed:
        track.state.catch.partly_armed = False
        waiters.close_all(run, track, track.element_id, only=lambda each: run.node(track, each.element_id) in nodes)
    opened: list[Waiter] = []
    for node in nodes:
        for index, event in enumerate(events_of(node)):
            if type(event) not in WAITERS or index == skip_event:
                continue
            try:
                opened.append(open_one(run, track, node, index))
            except Fault as fault:
                _roll_back(run, track, opened, fault, by=node.id)
                raise Fault(fault.code, str(fault), node.id) from None
    if then:
        run.then(then, track)
    conditions = [waiter for waiter in opened if waiter.kind is Kind.CONDITION]
    # A boundary condition is tested before its activity begins, which might otherwise be over by then.
    first = [waiter for waiter in conditions if isinstance(run.node(track, waiter.element_id), BoundaryEvent)]
    for waiter in reversed(first):
        run.then(Verb.TEST, track, waiter.id)
    for waiter in conditions:
        if waiter not in first:
            run.queue(Verb.TEST, track, waiter.id)
    return opened


def open_one(run: Run, track: Track, node: Node, index: int) -> Waiter:
    """For one of an element's events. The caller has a condition tested."""
    event = events_of(node)[index]
    with as_arm(run, track, node):
        waiter = WAITERS[type(event)](run, track, node.id, event)
    if not isinstance(node, BoundaryEvent | StartEvent) or node.interrupting:
        timers.fire_if_cycle_is_over(run, waiter)
    waiter.event = index
    waiters.add(run, track, waiter)
    return waiter


def _roll_back(run: Run, track: Track, opened: list[Waiter], fault: Fault, by: str) -> None:
    """Close what a failed arming has opened.

    If two subscriptions were ambiguous, the first stays open until the retry. That of an event sub-process is closed
    too, because its scope has not begun.
    """
    for waiter in opened:
        is_first = isinstance(fault, subscriptions.Ambiguity) and fault.rival is waiter
        if is_first and not isinstance(run.node(track, waiter.element_id), StartEvent):
            track.state.catch.partly_armed = True
        else:
            waiters.close(run, track, waiter, by)


@contextmanager
def as_arm(run: Run, track: Track, node: Node) -> Iterator[None]:
    """The arms of a gateway share its track, so an arm's input mappings apply only while its waiter is made."""
    local = track.local
    if node.inputs and node.id != track.element_id and isinstance(node, CatchEvent | ReceiveTask):
        track.local = evaluation.inputs(run, track, node.inputs)
    try:
        yield
    finally:
        track.local = local


def boundary_events(run: Run, track: Track) -> list[Node]:
    """The boundary events of the track's activity. Those of a loop guard the whole loop, not each iteration."""
    if track.role is not Role.FLOW and track.role is not Role.UNDO:
        return []
    node = run.node(track)
    return [run.node(track, each) for each in node.boundary_ids] if isinstance(node, Activity) else []


def event_sub_process_starts(run: Run, track: Track) -> list[Node]:
    contents = None if track.role is Role.BOUNDARY_PATH or track.state.scope.interrupted else run.contents(track)
    handlers = [run.node(track, each) for each in contents.event_sub_process_ids] if contents else []
    return [
        run.node(track, start_id)
        for handler in handlers
        if isinstance(handler, EventSubProcess)
        for start_id in handler.contents.start_ids
    ]
