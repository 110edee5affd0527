"""The phases that a track goes through at every element. What differs between elements is in `elements`.

    ENTER → PREPARE (inputs) → OPEN (start payload) → ARM (boundary events, event sub-processes) → BEGIN
          → a wait, or the tracks inside until DRAINED → COMPLETE (outputs) → LEAVE

Each phase evaluates before it changes anything, so `retry` runs exactly the phase that failed. A phase with nothing to
do is skipped. At a loop, the track goes ENTER → ARM → LOOP, and each iteration goes through all phases up to COMPLETE.
An element's listeners run before ARM, COMPLETE and LEAVE, and a flow's before ENTER.
"""

from orchestrator.bpmn.definitions import (
    Activity,
    BoundaryEvent,
    Node,
    Phase,
    ReceiveTask,
    StartEvent,
    SubProcess,
    phase_of_flow,
)
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Lane, Verb
from orchestrator.engine.elements import behaviour_of
from orchestrator.engine.elements.scopes import begin_scope
from orchestrator.engine.events import arming
from orchestrator.engine.flow import compensation, detaching, listeners, results, unwinding
from orchestrator.engine.flow.loops import index_of
from orchestrator.engine.run import Run
from orchestrator.engine.state import frames, instances, waiters
from orchestrator.engine.state.entities import Code, Fault, InstanceState, Role, Track


def enter(run: Run, track: Track, flow_id: str | None = None) -> None:
    """`flow_id` is the flow that the track comes by, unless it has already been through the element's join."""
    if track.role is Role.PROCESS:
        run.started(track)
        run.then(Verb.PREPARE, track)
        return
    node = run.node(track)
    run.steps += 1
    if run.steps > run.limits.max_steps:
        raise _runaway(run, "the track has taken more steps without a wait")
    if flow_id and node.listeners and listeners.begin(run, track, phase_of_flow(flow_id)):
        return
    if flow_id and behaviour_of(node).joins(run, track, node, flow_id):
        return
    run.started(track, f"iteration {index_of(track) + 1}" if track.role is Role.ITERATION else None)
    if node.inputs and not run.is_loop(track):
        run.then(Verb.PREPARE, track)
    else:
        run.then(after_inputs(track) if _may_arm(track, node) else Verb.BEGIN, track)


def _may_arm(track: Track, node: Node) -> bool:
    """Whether the element can have a payload to bind, a boundary event, an event sub-process, a loop or a listener."""
    if node.listeners:
        return True
    if track.state.scope.trigger or (isinstance(node, SubProcess) and node.contents.event_sub_process_ids):
        return True
    return isinstance(node, Activity) and track.role is not Role.ITERATION and bool(node.boundary_ids or node.loop)


def prepare(run: Run, track: Track, caught: bool = False) -> None:
    """`caught` means that the element follows an event-based gateway, and has already caught its event."""
    if track.role is Role.PROCESS:
        track.local = evaluation.inputs(run, track, run.deployed(track).process.defaults) | track.local
    else:
        track.local = evaluation.inputs(run, track, run.node(track).inputs)
    run.then(Verb.COMPLETE if caught else after_inputs(track), track)
    if track.role is Role.PROCESS and run.deployed(track).process.data_keys:
        run.then(Verb.LEARN, track)


def after_inputs(track: Track) -> Verb:
    return Verb.OPEN if track.state.scope.trigger else Verb.ARM


def open_scope(run: Run, track: Track) -> None:
    """Bind the payload that started a process or event sub-process, before the keys inside it are evaluated."""
    trigger = track.state.scope.trigger
    assert trigger is not None
    start = run.node(track, trigger.element_id)
    try:
        unnamed, named = evaluation.outputs(run, track, start)
    except Fault as fault:
        raise Fault(fault.code, str(fault), start.id) from None
    run.then(Verb.ARM, track)
    track.result = {}
    writer = track if track.role is Role.PROCESS else run.parent(track)
    frames.write(run, writer, unnamed, named=False)
    frames.write(run, writer, named, named=True)
    if track.role is not Role.PROCESS and isinstance(start, StartEvent) and not start.interrupting:
        track.local |= unnamed | named


def arm(run: Run, track: Track, only: str | None = None) -> None:
    if only:
        arming.arm(run, track, [run.node(track, only)])
        return
    if listeners.begin(run, track, Phase.START):
        return
    guards = arming.boundary_events(run, track) + arming.event_sub_process_starts(run, track)
    arming.arm(run, track, guards, then=Verb.LOOP if run.is_loop(track) else Verb.BEGIN)


def begin(run: Run, track: Track) -> None:
    if track.role is Role.PROCESS:
        begin_scope(run, track)
    else:
        node = run.node(track)
        behaviour_of(node).begin(run, track, node)


def drained(run: Run, track: Track) -> None:
    """The last track inside this one has ended."""
    if track.children and not detaching.may_complete(run, track):
        return
    if track.state.listeners.running:
        listeners.go_on(run, track)
    elif track.role is Role.BOUNDARY_PATH:
        run.end(track)
    elif track.role is Role.DETACHED:
        detaching.drained(run, track)
    elif track.role is Role.CANCELLATION:
        unwinding.drained(run, track)
    elif track.role is Role.PROCESS and unwinding.has_begun(track):
        unwinding.finish(run, track)
    elif track.role is Role.PROCESS:
        _complete_process(run, track)
    elif track.active:
        node = run.node(track)
        behaviour_of(node).drained(run, track, node)


def _complete_process(run: Run, process: Track) -> None:
    if listeners.are_due(run, process, Phase.END):
        waiters.settle(run, process, by=process.element_id)
        listeners.begin(run, process, Phase.END)
        return
    if compensation.has_records(process):
        run.then(Verb.DRAINED, process)
        compensation.pass_on(run, process, interrupted=False)
        return
    waiters.settle(run, process, by=process.element_id)
    run.finished(process)
    if process.parent is not None:
        results.hand_back(run, process)
        run.then(Verb.DRAINED, run.parent(process))
        run.agenda.move_to_front(Verb.RELAY, Lane.SPAWNS)  # Its signals must reach the call's still open guards.
    instances.close(run, process, InstanceState.COMPLETED)


def complete(run: Run, track: Track, mapped: bool = True) -> None:
    """Unless it is `mapped`, the result is written as it is, because an operator has skipped the output mappings."""
    node = run.node(track)
    waiters.settle(run, track, by=node.id)
    if node.listeners and mapped and _waits_for_listeners(run, track, node):
        return
    unnamed, named = evaluation.outputs(run, track, node, outside=True) if mapped else (track.result, {})
    if node.local_result:
        run.parent(track).local |= unnamed
        unnamed = {}
    run.then(Verb.ITERATED if track.role is Role.ITERATION else Verb.LEAVE, track)

    writer = track
    if isinstance(node, BoundaryEvent) and not node.interrupting and (unnamed or named):
        run.parent(track).own |= unnamed | named
        writer = run.scope(track)
    frames.write(run, writer, unnamed, named=behaviour_of(node).names_its_result)
    frames.write(run, writer, named, named=True, outside=writer is track)
    # An output element and a compensation handler read what the mappings wrote, not a local of the same name.
    track.local = {name: value for name, value in track.local.items() if name not in named}
    track.result = {}
    track.state.work.attempted = False
    run.finished(track)
    if isinstance(node, Activity):
        compensation.remember(run, track, node)
    else:
        compensation.pass_on(run, track, interrupted=False)


def _waits_for_listeners(run: Run, track: Track, node: Node) -> bool:
    """An event that was triggered has not been through ARM, so its start listeners run now."""
    catches = isinstance(node, ReceiveTask) or not isinstance(node, Activity)
    if track.state.listeners.assignments or (catches and listeners.begin(run, track, Phase.START)):
        track.state.listeners.has_caught = True
        return True
    if not listeners.are_due(run, track, Phase.RESULT):
        return False
    result, track.result = track.result, {}
    if node.into or node.discards_result or (node.outputs and not node.keeps_result):
        track.result, track.local = result, track.local | result  # So that they see it.
    else:
        frames.write(run, track, result, named=behaviour_of(node).names_its_result)
    return listeners.begin(run, track, Phase.RESULT)


def leave(run: Run, track: Track) -> None:
    node = run.node(track)
    if node.listeners and listeners.begin(run, track, Phase.END):
        return
    if detaching.is_needed(track):
        run.then(Verb.LEAVE, run.spawn(run.parent(track), node.id))
        detaching.detach(run, track)
        return
    track.local = {}
    taken = [] if track.role is Role.UNDO or _scope_stops(run, track) else behaviour_of(node).flows(run, track, node)
    if isinstance(node, Activity):
        taken *= min(node.completion_quantity, run.limits.max_steps + 1)
    if len(taken) > 1 and len(taken) + len(run.agenda.lanes[Lane.READY]) > run.limits.max_steps:
        raise _runaway(run, "the tracks that multiply here without a wait are more")
    run.finished(track)
    if not taken:
        run.end(track)
        return
    parent = run.parent(track)
    run.move(track, taken[0].target_id)
    run.queue(Verb.ENTER, track, taken[0].id)
    for flow in taken[1:]:
        run.queue(Verb.ENTER, run.spawn(parent, flow.target_id), flow.id)


def _scope_stops(run: Run, track: Track) -> bool:
    scope_id = None if track.role is Role.LISTENER else run.node(track).scope_id
    scope_node: Node | None = run.node(track, scope_id) if scope_id else None
    return scope_node is not None and behaviour_of(scope_node).stops(run, track, scope_node)


def _runaway(run: Run, cause: str) -> Fault:
    return Fault(Code.RUNAWAY_LOOP, f"{cause} than {run.limits.describe('max_steps')}. Check the loop's exit.")
