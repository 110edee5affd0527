"""What an operator can do to a tree. Each repair leaves a line in the history."""

from datetime import datetime

from orchestrator.bpmn.definitions import Activity, Message, MultiInstance, events_of
from orchestrator.engine.agenda import Lane, Operation, Verb
from orchestrator.engine.events import subscriptions
from orchestrator.engine.flow import unwinding
from orchestrator.engine.operations import corrections, suspension
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.entities import OPERATOR, ROOT, Code, Fault, Incident, Role, Track, Waiter


class Refusal(Exception):
    """A repair cannot be done. The tree may be half changed, and must not be stored."""


def cancel(run: Run) -> None:
    """Cancel the whole tree. An unfinished step is dropped, except for what it has to finish moving."""
    agenda = run.agenda
    kept = [each for each in agenda.lanes[Lane.NOW] if each.verb in (Verb.HAND_OVER, Verb.SET_ASIDE)]
    if run.tree.suspended_at:
        kept.append(suspension.lift(run.tree, run.now))
    suspension.drop_deferred(run.tree)
    for operations in agenda.lanes.values():
        operations.clear()
    agenda.unoffered, agenda.offering, agenda.halted = [], None, False
    root = run.track(ROOT)
    root.active = True  # Even if no worker has started it yet, its history must show the cancellation.
    run.then(Verb.TERMINATE, root, OPERATOR)
    agenda.lanes[Lane.NOW].extendleft(reversed(kept))


def cancel_with_compensation(run: Run) -> None:
    """For a tree that has no step. A suspended one is resumed, so that its handlers can run."""
    if not unwinding.has_begun(root := run.track(ROOT)):
        suspension.drop_deferred(run.tree)
        unwinding.begin(run, root)
    if run.tree.suspended_at:
        run.agenda.add(Lane.NOW, suspension.resume(run.tree, run.now))


def iteration_around(run: Run, track: Track) -> Track | None:
    """The innermost multi-instance iteration around a track, which may lie in a caller."""
    for iteration in run.lineage(track):
        node = run.node(iteration) if iteration.role is Role.ITERATION else None
        if isinstance(node, Activity) and isinstance(node.loop, MultiInstance):
            return iteration
    return None


def cancel_iteration(run: Run, track: Track) -> bool:
    """False if the track is in no multi-instance iteration."""
    if (iteration := iteration_around(run, track)) is None:
        return False
    # A stand-in that has no results counts as finished in its place.
    run.then(Verb.NEXT, run.spawn(run.parent(iteration), iteration.element_id, Role.ITERATION), False)
    run.then(Verb.TERMINATE, iteration, OPERATOR)
    return True


def rekey(run: Run, old: Waiter) -> None:
    track = run.track(old.track)
    message = events_of(run.node(track, old.element_id))[old.event]
    assert isinstance(message, Message)
    waiters.close(run, track, old, by=OPERATOR)
    new = subscriptions.subscription(run, track, old.element_id, message)
    new.event, new.frame = old.event, old.frame
    waiters.add(run, track, new)
    run.log(track, "rekeyed", new.key, old.element_id)


def halt(run: Run, reason: str) -> None:
    """Stop the whole tree where it is, until `retry` or `cancel`."""
    run.agenda.halted = True
    run.stop(run.track(ROOT), Code.STEP_CRASHED, reason, Operation(Verb.RESUME, ROOT))


def retry(run: Run, incident: Incident) -> None:
    run.agenda.halted = False
    track = run.track(incident.operation.track)
    track.incidents.remove(incident.id)
    run.tree.remove_incident(incident.id)
    run.log(track, "retried", incident.code.value, incident.element_id)
    try:
        corrections.map_inputs_again(run, track, incident.operation)
    except Fault as fault:
        run.stop(track, fault.code, str(fault), incident.operation)
    else:
        run.agenda.add(Lane.READY, incident.operation)


def reschedule(run: Run, timer: Waiter, due_at: datetime) -> None:
    state = timer.state.timer
    if state.cycle:
        state.planned = state.planned or timer.due_at
    timer.due_at = max(due_at, run.now)  # Never in the past, where it would overtake earlier triggers.
    state.if_offered = None
    run.log(run.track(timer.track), "rescheduled", due_at.isoformat(), timer.element_id)
