"""Suspending a tree, and deferring what would take its tracks further.

A suspended tree gets no message, signal or timer, but it does get results and repairs. Their steps go as far as ending
a wait and writing its result. Any other operation stays on its track, and a record on the shelf DEFERRED says so.
When the tree is resumed, those operations run first, each step's at the moment of that step.
"""

from datetime import datetime

from orchestrator.engine.agenda import Agenda, Lane, Operation, Verb
from orchestrator.engine.events.renewal import renew_messages
from orchestrator.engine.moments import Moment
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import ROOT, Entry, Record, Shelf, Track, document_of, frame_of
from orchestrator.engine.state.tree import PAGE, Tree

_NEVER_DEFERRED = {
    Verb.COMPLETE,
    Verb.CLEAR,
    Verb.TERMINATE,
    Verb.HAND_OVER,
    Verb.LEARN,
    Verb.REPIN,
    Verb.RETEST,
    Verb.RESUME,
    Verb.SET_ASIDE,
    Verb.TAKE_UP,
}
_FIRST_POSITION = 2**60  # Positions count down, because a shelf is read from its highest.


def suspend(tree: Tree, now: datetime) -> Operation:
    """Returns the operation that sets its waiters aside."""
    tree.log(ROOT, Entry(ROOT, _process_id(tree), "suspended"))
    tree.suspended_at = now
    return Operation(Verb.SET_ASIDE, ROOT, (0, now.isoformat()))


def resume(tree: Tree, now: datetime) -> Operation:
    tree.log(ROOT, Entry(ROOT, _process_id(tree), "resumed"))
    return lift(tree, now)


def lift(tree: Tree, now: datetime) -> Operation:
    """Returns the operation that brings back its waiters, messages and signals."""
    since, tree.suspended_at, tree.resumed_at = tree.suspended_at, None, now
    assert since is not None
    return Operation(Verb.SET_ASIDE, ROOT, (0, since.isoformat()))


def _process_id(tree: Tree) -> str:
    return tree.instance(ROOT).deployed.process.id


def set_aside(run: Run, root: Track, after: int, since: str) -> None:
    if not after and run.tree.suspended_at is None:
        renew_messages(run, root, datetime.fromisoformat(since))
    if (following := run.tree.apply_suspension(after, datetime.fromisoformat(since))) is not None:
        run.then(Verb.SET_ASIDE, root, following, since)
        run.budget = 0


def defers(run: Run, track: Track, operation: Operation) -> bool:
    """True if the operation has been kept for when the tree is resumed."""
    tree = run.tree
    if tree.suspended_at is None or operation.verb in _NEVER_DEFERRED:
        return False
    deferred, operation = track.state.deferred, operation._replace(steps=0)
    if not deferred.operations:
        facts = {"track": track.id, "at": run.began.at.isoformat(), "tick": run.began.tick}
        frame = frame_of(facts | {"since": tree.suspended_at.isoformat()})
        tree.add_record(Record(ROOT, Shelf.DEFERRED, _FIRST_POSITION - tree.next_id(), frame))
        tree.has_deferred = True
    if operation not in deferred.operations:
        deferred.operations += (operation,)
    return True


def deferred_step(tree: Tree) -> Agenda | None:
    """The next step that a resumed tree has to finish."""
    for record in tree.newest_records(ROOT, Shelf.DEFERRED, 1):
        step = Agenda(began=_moment_of(record), suspended_at=datetime.fromisoformat(record.frame["since"].get()))
        step.add(Lane.NOW, Operation(Verb.TAKE_UP, ROOT))
        return step
    tree.has_deferred = False
    return None


def take_up(run: Run, root: Track) -> None:
    """Put a page of the operations that this step has deferred back on its agenda."""
    page = [] if run.tree.suspended_at else run.tree.newest_records(ROOT, Shelf.DEFERRED, PAGE)
    ours = [each for each in page if _moment_of(each) == run.began]
    run.tree.has_deferred = bool(run.tree.suspended_at) or len(page) == PAGE or ours != page
    if len(ours) == PAGE:
        run.queue(Verb.TAKE_UP, root, lane=Lane.SPAWNS)
    for record in ours:
        run.tree.remove_record(record)
        if track := run.tree.track(record.frame["track"].get()):
            operations, track.state.deferred.operations = track.state.deferred.operations, ()
            for operation in operations:
                run.agenda.add(Lane.JOINS if operation.verb is Verb.REJOIN else Lane.READY, operation)


def drop_deferred(tree: Tree) -> None:
    """For a tree whose tracks have all ended, or are about to be cancelled."""
    if tree.has_deferred and (root := tree.track(ROOT)):
        tree.has_deferred, root.state.deferred.operations = False, ()
        for _ in tree.take_records(ROOT, Shelf.DEFERRED):
            pass


def _moment_of(record: Record) -> Moment:
    facts = document_of(record.frame)
    return Moment(datetime.fromisoformat(facts["at"]), facts["tick"])
