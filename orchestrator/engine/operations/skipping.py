"""Ending a wait, or the phase that an incident has stopped, as if it had completed."""

from collections.abc import Callable

from orchestrator.bpmn.definitions import (
    ComplexGateway,
    DecisionTask,
    EventGateway,
    ExclusiveGateway,
    InclusiveGateway,
    ParallelGateway,
    StandardLoop,
)
from orchestrator.engine.agenda import Lane, Verb
from orchestrator.engine.elements import behaviour_of
from orchestrator.engine.events import arming, catching
from orchestrator.engine.flow import compensation, joins, lifecycle, loops
from orchestrator.engine.operations import jobs
from orchestrator.engine.operations.repairs import Refusal
from orchestrator.engine.run import Run
from orchestrator.engine.state import frames, waiters
from orchestrator.engine.state.entities import (
    OPERATOR,
    Entry,
    Fault,
    Frame,
    Incident,
    Kind,
    Role,
    Track,
    Waiter,
    document_of,
)

_GATEWAYS = (ExclusiveGateway, ParallelGateway, InclusiveGateway, ComplexGateway, EventGateway)


def skip_wait(run: Run, waiter: Waiter, values: Frame) -> None:
    """`values` stand for the result or payload."""
    run.tree.log(waiter.instance, Entry(waiter.track, waiter.element_id, "skipped", waiter.kind.value))
    if waiter.kind in (Kind.JOB, Kind.USER_TASK, Kind.CANCELLED_JOB):
        jobs.complete(run, waiter, document_of(values))
    elif waiter.kind is Kind.JOIN:
        _skip_join(run, run.track(waiter.track), values)
    else:
        if waiter.kind is Kind.TIMER:  # A cycle counts this occurrence as used.
            waiter.state.timer.planned = waiter.state.timer.planned or waiter.due_at
        catching.trigger(run, waiter, values)


def _skip_join(run: Run, track: Track, values: Frame) -> None:
    _write(run, track, values)
    joins.force(run, track)


def skip_incident(run: Run, incident: Incident, values: Frame) -> None:
    track = run.track(incident.operation.track)
    track.incidents.remove(incident.id)
    run.tree.remove_incident(incident.id)
    run.log(track, "skipped", incident.code.value, incident.element_id)
    _BY_PHASE.get(incident.operation.verb, _element)(run, track, incident, values)


def _write(run: Run, track: Track, values: Frame) -> None:
    frames.write(run, track, values, named=False, outside=track.role is not Role.PROCESS)


def _element(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    """The element has not done its work. It completes, with `values` as its result."""
    if track.role is Role.PROCESS:
        _write(run, track, values)
        return
    node = run.node(track)
    if isinstance(node, EventGateway) and incident.element_id != node.id:
        catching.resume(run, track, run.node(track, incident.element_id), values)
        return
    if isinstance(node, _GATEWAYS):
        raise Refusal(f"{node.label} has yet to choose its flows. Retry the incident, or move it.")
    if not track.active:
        run.started(track)
    if jobs.job_at(node) and not (run.is_loop(track) or isinstance(node, DecisionTask)):
        jobs.report_without_job(run, track, lambda run, job: jobs.complete(run, job, document_of(values)))
        return
    waiters.settle(run, track, by=OPERATOR)
    if run.is_loop(track):
        run.finished(track)
        run.queue(Verb.LEAVE, track)
        _write(run, track, values)
        return
    track.result = values
    compensation.handler_finished(track)
    run.then(Verb.COMPLETE, track)
    run.then(Verb.CLEAR, track, OPERATOR)  # An event sub-process may have begun in it.


def _inputs(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    if track.role is Role.PROCESS:
        run.queue(lifecycle.after_inputs(track), track)
        _write(run, track, values)
    else:
        has_caught = any(incident.operation.arguments)
        _element(run, track, incident, track.result | values if has_caught else values)


def _start_payload(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    track.result = {}
    run.queue(Verb.ARM, track)
    _write(run, track, values)


def _guard(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    """The activity or scope goes on without the event that could not be armed."""
    if incident.element_id == track.element_id:  # The activity itself has timed out, and a retry would arm it again.
        _element(run, track, incident, values)
        return
    if not incident.operation.arguments:
        track.state.catch.partly_armed = False
        waiters.close_all(run, track, OPERATOR)
        for guard in arming.boundary_events(run, track) + arming.event_sub_process_starts(run, track):
            if guard.id != incident.element_id:
                run.queue(Verb.ARM, track, guard.id)
        run.queue(Verb.LOOP if run.is_loop(track) else Verb.BEGIN, track)
    _write(run, track, values)


def _condition(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    waiter = run.tree.waiter(incident.operation.arguments[0])
    if waiter and not run.is_guard(waiter):
        catching.trigger(run, waiter, values)
        return
    if waiter:
        waiters.close(run, track, waiter, OPERATOR)
    _write(run, track, values)


def _outputs(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    """`values` are written in place of what the mappings would have made."""
    track.result = values
    run.queue(Verb.COMPLETE, track, False)


def _flows(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    node = run.node(track)
    _write(run, track, values)
    try:
        behaviour_of(node).flows(run, track, node)
    except Fault:
        targets = ", ".join(f'"{flow.target_id}"' for flow in node.outgoing)
        raise Refusal(
            f"{node.label} still cannot choose a flow. Pass variables that decide it, or move it to one of {targets}."
        ) from None
    run.queue(Verb.LEAVE, track)


def _iteration(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    """The iteration counts as finished, without an output. A standard loop ends."""
    is_standard = isinstance(loops.loop_of(run, track), StandardLoop)
    _write(run, track, values)
    if not is_standard:
        loops.count_finished(run, track)
    run.queue(Verb.NEXT, track, is_standard)


def _iteration_event(run: Run, track: Track, incident: Incident, values: Frame) -> None:
    events, decided = incident.operation.arguments
    _write(run, track, values)
    loops.after_events(run, track, events[1:], decided, Lane.READY)


_BY_PHASE: dict[Verb, Callable[[Run, Track, Incident, Frame], None]] = {
    Verb.PREPARE: _inputs,
    Verb.OPEN: _start_payload,
    Verb.ARM: _guard,
    Verb.TEST: _condition,
    Verb.COMPLETE: _outputs,
    Verb.LEAVE: _flows,
    Verb.ITERATED: _iteration,
    Verb.ANNOUNCE: _iteration_event,
    Verb.ACTIVATE: lambda run, track, incident, values: _skip_join(run, track, values),
}
