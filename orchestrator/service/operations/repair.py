"""Operators' changes to a running instance. Each has taken effect when it returns."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from orchestrator.engine.operations import corrections, repairs
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import ROOT, Code, Fault, InstanceState, Kind, Role, Waiter, frame_of
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import addresses
from orchestrator.models.store import Store
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher, Halted
from orchestrator.service.runtime.outcomes import Again, Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document


def no_instance(instance_id: str) -> str:
    return f'There is no instance "{instance_id}".'


def place_of(identifier: object, what: str) -> tuple[tuple[int, int], str]:
    """The tree and number in the id of a waiter, track or incident, and what to say if it is gone."""
    missing = f"There is no open {what} {str(identifier)[:60]!r}."
    if (place := addresses.parse_public_id(identifier)) is None:
        raise NotFound(missing)
    return place, missing


def locate(store: Store, instance_id: str) -> tuple[int, int]:
    if (place := store.peek(lambda tx: trees.locate(tx, instance_id))) is None:
        raise NotFound(no_instance(instance_id))
    return place


def cancel(dispatcher: Dispatcher, instance_id: str, compensate: bool, connection: object = None) -> None:
    """Cancelling an instance that has ended changes nothing."""
    dispatcher = dispatcher.inside(connection)
    tree_id, number = locate(dispatcher.store, instance_id)

    unfinished = False

    def begin(work: UnitOfWork) -> Outcome:
        nonlocal unfinished
        tree, unfinished = work.lock(tree_id), False
        if tree is None or tree.instance(number).state is not InstanceState.ACTIVE:
            work.changed([])
            return None
        if number != ROOT:
            raise InvalidInput(
                f'Instance "{instance_id}" was called by another, which would wait for it for ever. '
                f'Cancel the outermost caller, "{tree.root.id}".'
            )
        if compensate and tree.halted:
            raise Halted(
                f'Instance "{instance_id}" is halted, so no handler can run. '
                "Retry its step_crashed incident, or cancel it without compensation."
            )
        if compensate and tree.step:  # It may be about to complete an activity that then has to be undone.
            if waiting := ordering.before_start(work, tree):
                return waiting
            work.step(tree)
            return Again()
        if waiting := ordering.before_cancel(work, tree):
            return waiting
        work.step(tree, repairs.cancel_with_compensation if compensate else repairs.cancel)
        unfinished = tree.step is not None
        return None

    dispatcher.in_turn(begin, overtaking=True)
    if unfinished:
        dispatcher.finish_step(tree_id, no_instance(instance_id))


def set_variables(dispatcher: Dispatcher, instance_id: str, variables: Document, track_id: object) -> None:
    tree_id, number = locate(dispatcher.store, instance_id)
    place, missing = ((tree_id, number), "") if track_id is None else place_of(track_id, "track")

    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        if (state := tree.instance(number).state) is not InstanceState.ACTIVE:
            raise InvalidInput(f'Instance "{instance_id}" is {state}, so its variables cannot change.')
        track = tree.track(place[1]) if place[0] == tree_id else None
        if track is None or track.role is Role.ENDED or number not in (ROOT, track.instance):
            raise NotFound(f'{missing.removesuffix(".")} in instance "{instance_id}".')
        if variables:
            work.step(tree, lambda run: corrections.set_variables(run, track, frame_of(variables)))
        else:
            work.changed([])

    dispatcher.on_tree(tree_id, apply, no_instance(instance_id))


def retry(dispatcher: Dispatcher, incident_id: object) -> None:
    (tree_id, number), missing = place_of(incident_id, "incident")

    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        if (incident := tree.incident(number)) is None:
            raise NotFound(missing)
        work.step(tree, lambda run: repairs.retry(run, incident))

    def resume(halted: Halted, work: UnitOfWork) -> None:
        tree = work.lock(tree_id)
        if not (tree and (incident := tree.incident(number))):
            raise NotFound(missing)
        if not (tree.halted and incident.code is Code.STEP_CRASHED):
            raise halted
        work.budget = 0  # What has crashed workers is left to a worker.
        apply(work, tree)

    try:
        dispatcher.on_tree(tree_id, apply, missing)
    except Halted as halted:
        dispatcher.in_turn(partial(resume, halted))


def reschedule(dispatcher: Dispatcher, waiter_id: object, due_at: datetime) -> None:
    _on_waiter(dispatcher, waiter_id, Kind.TIMER, partial(repairs.reschedule, due_at=due_at))


def rekey(dispatcher: Dispatcher, waiter_id: object) -> None:
    _on_waiter(dispatcher, waiter_id, Kind.MESSAGE, repairs.rekey)


def cancel_iteration(dispatcher: Dispatcher, track_id: object) -> None:
    (tree_id, number), missing = place_of(track_id, "track")

    def apply(work: UnitOfWork, tree: StoredTree) -> bool:
        track = tree.track(number)
        if track is None or track.role is Role.ENDED:
            raise NotFound(missing)

        def trigger(run: Run) -> None:
            if not repairs.cancel_iteration(run, track):
                raise InvalidInput(f"Track {track_id} is not in an iteration of a multi-instance activity.")

        work.step(tree, trigger)
        return tree.step is not None

    if dispatcher.on_tree(tree_id, apply, missing):
        dispatcher.finish_step(tree_id, missing)


def _on_waiter(dispatcher: Dispatcher, waiter_id: object, kind: Kind, repair: Callable[[Run, Waiter], None]) -> None:
    (tree_id, number), missing = place_of(waiter_id, "waiter")

    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        if (waiter := tree.waiter(number)) is None:
            raise NotFound(missing)
        if waiter.kind is not kind:
            raise InvalidInput(f"Waiter {waiter_id} waits for a {waiter.kind.replace('_', ' ')}, not for a {kind}.")
        try:
            work.step(tree, lambda run: repair(run, waiter))
        except Fault as fault:
            raise InvalidInput(f"Waiter {waiter_id} stays as it is: {fault}") from None

    dispatcher.on_tree(tree_id, apply, missing)
