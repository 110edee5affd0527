"""Cancelling tracks, innermost first, a page at a time."""

from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow import compensation, listeners, loops, unwinding
from orchestrator.engine.flow.joins import forget
from orchestrator.engine.run import Run
from orchestrator.engine.state import instances, waiters
from orchestrator.engine.state.entities import InstanceState, Role, Track
from orchestrator.engine.state.tree import PAGE


def clear(run: Run, track: Track, by: str, keep: int | None = None) -> None:
    """Cancel everything inside a track, except the track `keep` and those around that."""
    spared = {each.id for each in run.lineage(run.track(keep))} if keep and run.tree.track(keep) else set()
    children = run.tree.children(track, PAGE)
    if len(children) == PAGE:
        run.then(Verb.CLEAR, track, by, keep)
    for child in reversed(children):
        if child.id not in spared:
            run.then(Verb.TERMINATE, child, by)
        elif child.id != keep:
            run.then(Verb.CLEAR, child, by, keep)


def terminate(run: Run, track: Track, by: str) -> None:
    """Cancel a track with everything inside it. Its parent is not told: the caller decides what happens next."""
    if track.role is Role.PROCESS and unwinding.adopts(run, track):
        return
    if track.children:
        run.then(Verb.TERMINATE, track, by)
        clear(run, track, by)
        return
    if loops.discard_page(run, track):
        run.then(Verb.TERMINATE, track, by)
        return
    compensation.put_back(run, track, by)
    compensation.abandon(run, track)
    if compensation.has_records(track):
        run.then(Verb.TERMINATE, track, by)
        compensation.pass_on(run, track, interrupted=True)
        return
    compensation.remember_begun_job(run, track)
    forget(run, track)
    listeners.forget(run, track)
    waiters.settle(run, track, by)
    run.finished(track, "cancelled", by)
    if track.role is Role.PROCESS:
        instances.close(run, track, InstanceState.CANCELLED)
    else:
        run.remove(track)
