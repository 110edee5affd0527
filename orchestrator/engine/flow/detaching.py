"""Paths that outlive their sub-process: those of boundary events with `orch:outlivesScope`.

A sub-process completes when only such paths are left in it. Its track then stays behind as their scope, with its
variables, while a new track goes on. That detached track does not hold up the sub-process around it either. Only the
instance waits for it.

`OutlivingState` marks each track that its parent need not wait for, and counts them on the parent.
"""

from orchestrator.bpmn.definitions import SubProcess, Transaction
from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow import compensation
from orchestrator.engine.run import Run
from orchestrator.engine.state import frames
from orchestrator.engine.state.entities import Role, Track


def let_outlive(run: Run, track: Track) -> None:
    track.state.outliving.outlives_parent = True
    outliving = run.parent(track).state.outliving
    outliving.children = (outliving.children or 0) + 1


def may_complete(run: Run, scope: Track) -> bool:
    """Whether a scope that still has tracks inside can go on without them."""
    if scope.children != scope.state.outliving.children or scope.role not in (Role.FLOW, Role.ITERATION):
        return False
    in_compensation = scope.role is Role.ITERATION and run.parent(scope).role is Role.UNDO
    is_being_undone = bool(scope.state.compensation.throws)
    return type(run.node(scope)) in (SubProcess, Transaction) and not in_compensation and not is_being_undone


def is_needed(track: Track) -> bool:
    """Whether a track that has completed its element must stay, as the scope of paths that outlive it."""
    return track.state.outliving.children is not None and (track.children > 0 or compensation.has_records(track))


def detach(run: Run, track: Track) -> None:
    """Take a completed track out of its flow or loop. The caller continues that flow or loop."""
    parent = run.parent(track)
    if track.role is Role.ITERATION:
        track.state.variables.private = tuple(sorted(frames.private_names(run, track)))
        parent = run.parent(parent)
    run.remove(track)
    track.role, track.parent = Role.DETACHED, parent.id
    parent.children += 1
    run.tree.add_track(track)
    let_outlive(run, track)
    if not track.children:
        run.then(Verb.DRAINED, track)


def drained(run: Run, track: Track) -> None:
    """The last path inside a detached track has ended."""
    if compensation.has_records(track):
        run.then(Verb.DRAINED, track)
        compensation.pass_on(run, track, interrupted=False)
    else:
        run.end(track)
