"""Opening and closing waiters of any kind."""

from collections.abc import Callable

from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Kind, Track, Waiter


def new(run: Run, track: Track, kind: Kind, element_id: str | None = None) -> Waiter:
    """A waiter that is not open yet."""
    element_id = element_id or track.element_id
    return Waiter(run.tree.next_id(), track.instance, track.id, element_id, kind, run.began.at, run.began.tick)


def add(run: Run, track: Track, waiter: Waiter) -> None:
    track.waiters.append(waiter.id)
    run.tree.add_waiter(waiter)
    if waiter.kind is Kind.MESSAGE:
        waiter.state.subscription.suspended_at = run.agenda.suspended_at
        run.agenda.offer_later(waiter.id)


def close(run: Run, track: Track, waiter: Waiter, by: str) -> None:
    """`by` is the element that closed it, which a late message is told."""
    track.waiters.remove(waiter.id)
    run.tree.remove_waiter(waiter, by)


def close_all(run: Run, track: Track, by: str, only: Callable[[Waiter], bool] | None = None) -> None:
    for waiter in run.tree.waiters_of(track):
        if only is None or only(waiter):
            close(run, track, waiter, by)


def settle(run: Run, track: Track, by: str) -> None:
    """The track leaves its element: close its waiters and its incidents."""
    close_all(run, track, by)
    while track.incidents:
        run.tree.remove_incident(track.incidents.pop())
