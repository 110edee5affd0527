"""Waking signal waiters, a page at a time."""

from orchestrator.engine.agenda import Lane, Verb
from orchestrator.engine.events import catching
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import ROOT, Kind, Track, Waiter, frame_of
from orchestrator.engine.state.tree import PAGE
from orchestrator.values import Document


def receive(run: Run, signal: int, payload: Document) -> None:
    """An accepted signal reaches this tree."""
    run.then(Verb.RECEIVE, run.track(ROOT), signal, payload, 0, run.tree.next_id())


def wake_tree(run: Run, root: Track, signal: int, payload: Document, after: int, before: int) -> None:
    page = run.tree.awaiting_signal(signal, after=after, limit=PAGE)
    if len(page) == PAGE and page[-1].id < before:
        run.queue(Verb.RECEIVE, root, signal, payload, page[-1].id, before, lane=Lane.SPAWNS)
    for waiter in _wake(run, page, payload, before):
        run.tree.note_signalled(signal, waiter)


def throw(run: Run, track: Track, name: str, payload: Document) -> None:
    """The thrower's own instance gets the signal in this step, and everyone else after the commit.

    Boundary events and event sub-processes around the calls that led here also get it in this step. If the thrower's
    instance ends, they are closed before the commit.
    """
    callers = [each for each in run.lineage(track) if each.instance != track.instance]
    around = [waiter for each in reversed(callers) for waiter in run.tree.waiters_of(each)]
    guards = [each for each in around if each.kind is Kind.SIGNAL and each.name == name]
    run.tree.send_signal(name, payload, track.instance, guards)
    run.then(Verb.WAKE, run.track(track.instance), name, payload, 0, run.tree.next_id(), [each.id for each in guards])


def wake_instance(
    run: Run, process: Track, name: str, payload: Document, after: int, before: int, guards: list[int]
) -> None:
    page = run.tree.waiters_named(Kind.SIGNAL, name, process.instance, key=None, after=after, limit=PAGE)
    if len(page) == PAGE and page[-1].id < before:
        run.queue(Verb.WAKE, process, name, payload, page[-1].id, before, guards, lane=Lane.SPAWNS)
    elif guards:  # A guard may interrupt the tracks that are woken here, so those move first.
        run.queue(Verb.RELAY, run.track(ROOT), guards, payload, before, lane=Lane.SPAWNS)
    _wake(run, page, payload, before)


def wake_callers(run: Run, root: Track, guards: list[int], payload: Document, before: int) -> None:
    _wake(run, list(filter(None, map(run.tree.waiter, guards))), payload, before)


def _wake(run: Run, page: list[Waiter], payload: Document, before: int) -> list[Waiter]:
    """Wake those that were open when the signal came. Returns the ones that stay open."""
    values = frame_of(payload)  # Values never change, so the tracks can share them, and they are stored once.
    woken = [waiter for waiter in page if waiter.id < before]
    for waiter in woken:
        if run.tree.waiter(waiter.id):
            catching.trigger(run, waiter, dict(values))
    return [waiter for waiter in woken if run.tree.waiter(waiter.id)]
