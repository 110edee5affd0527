"""The loop that works through a step's operations until the step is finished or the chunk is full."""

from collections.abc import Callable, Iterator

from orchestrator.engine.agenda import Operation, Verb
from orchestrator.engine.elements import events
from orchestrator.engine.events import conditions, held, signals, subscriptions
from orchestrator.engine.flow import compensation, joins, lifecycle, loops, termination, unwinding
from orchestrator.engine.operations import suspension
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Fault, Role

OPERATIONS: dict[Verb, Callable[..., None]] = {
    Verb.ENTER: lifecycle.enter,
    Verb.PREPARE: lifecycle.prepare,
    Verb.OPEN: lifecycle.open_scope,
    Verb.ARM: lifecycle.arm,
    Verb.BEGIN: lifecycle.begin,
    Verb.DRAINED: lifecycle.drained,
    Verb.COMPLETE: lifecycle.complete,
    Verb.LEAVE: lifecycle.leave,
    Verb.THROW: events.throw_next,
    Verb.SIGNAL: events.throw_signal,
    Verb.WAKE: signals.wake_instance,
    Verb.RELAY: signals.wake_callers,
    Verb.RECEIVE: signals.wake_tree,
    Verb.CLEAR: termination.clear,
    Verb.TERMINATE: termination.terminate,
    Verb.LOOP: loops.begin,
    Verb.SPAWN: loops.spawn,
    Verb.ITERATED: loops.iterated,
    Verb.ANNOUNCE: loops.announce,
    Verb.NEXT: loops.advance,
    Verb.GATHER: loops.gather,
    Verb.ACTIVATE: joins.activate,
    Verb.REJOIN: joins.rejoin,
    Verb.COMPENSATE: compensation.proceed,
    Verb.HAND_OVER: compensation.hand_over,
    Verb.LEARN: subscriptions.learn_from_data,
    Verb.REPIN: subscriptions.repin,
    Verb.TEST: conditions.test,
    Verb.RETEST: conditions.retest,
    Verb.RESUME: lambda run, track: None,  # It only keeps the step open, for a worker to take up.
    Verb.SET_ASIDE: suspension.set_aside,
    Verb.TAKE_UP: suspension.take_up,
    Verb.UNWIND: unwinding.cleared,
}


def advance(run: Run, has_time: Callable[[], bool]) -> None:
    """Run one chunk. The step stays on the tree if it is halted, or if the budget or the time runs out."""
    agenda = run.agenda
    offers: Iterator[bool] | None = None
    # A full chunk may take as much again to finish a page of iterations. Half-run ones would be stored twice.
    overrun = run.budget
    while not agenda.halted and (run.budget > 0 or (run.budget > -overrun and agenda.is_inside_a_page)):
        if operation := agenda.take():
            run.budget -= 1
            _perform(run, operation)
            if not has_time():
                run.budget = overrun = 0
        elif agenda.offering or agenda.unoffered:
            offers = offers or held.offer(run)
            if not next(offers, False):
                offers = None
        else:
            break
    if agenda.finished:
        run.tree.step = None


def _perform(run: Run, operation: Operation) -> None:
    track = run.tree.track(operation.track)
    if track is None or track.role is Role.ENDED:  # Cancelled since the operation was listed.
        return
    if suspension.defers(run, track, operation):
        return
    run.steps = operation.steps
    try:
        OPERATIONS[operation.verb](run, track, *operation.arguments)
    except Fault as fault:
        run.stop(track, fault.code, str(fault), operation, fault.element_id)
