"""Cancelling an instance with compensation.

Everything that runs in it is cancelled first, and each scope hands its undo records to the process. One track of the
role CANCELLATION is left. A called instance that was still running becomes a child of that track, and is cancelled in
the same way. When those have ended, the track throws compensation, and the instance is cancelled when that is done.
"""

from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow import compensation
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.entities import OPERATOR, Role, Track


def has_begun(process: Track) -> bool:
    return process.state.cancellation.track is not None


def begin(run: Run, process: Track) -> None:
    run.log(process, "compensating")
    waiters.settle(run, process, by=OPERATOR)
    process.state.scope.interrupted, process.state.deferred.operations = True, ()
    thrower = run.spawn(process, process.element_id, Role.CANCELLATION)
    process.state.cancellation.track, process.state.cancellation.clearing = thrower.id, True
    run.then(Verb.UNWIND, thrower)
    run.then(Verb.CLEAR, process, OPERATOR, thrower.id)


def adopts(run: Run, process: Track) -> bool:
    """A process is about to be cancelled. True if it is a called one that has to be compensated first."""
    process.state.cancellation.clearing = False
    if process.parent is None:
        return False
    caller = run.parent(process)
    state = run.track(caller.instance).state.cancellation
    if not state.clearing or caller.role is Role.CANCELLATION:
        return False
    thrower = run.track(state.track)
    run.tree.remove_track(process)
    caller.children, thrower.children, process.parent = caller.children - 1, thrower.children + 1, thrower.id
    run.tree.add_track(process)
    begin(run, process)
    return True


def cleared(run: Run, thrower: Track) -> None:
    run.parent(thrower).state.cancellation.clearing = False
    run.then(Verb.DRAINED, thrower)


def drained(run: Run, thrower: Track) -> None:
    """The last called instance, or a handler, has ended."""
    if run.parent(thrower).state.cancellation.clearing:
        return
    if thrower.state.compensation.request:
        run.then(Verb.COMPENSATE, thrower)
    else:
        compensation.begin(run, thrower, None, include_interrupted=True)


def finish(run: Run, process: Track) -> None:
    if process.parent is not None:
        run.then(Verb.DRAINED, run.parent(process))
    run.then(Verb.TERMINATE, process, OPERATOR)
