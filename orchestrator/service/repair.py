"""Operators' changes to a running instance. Each has taken effect when it returns."""

from datetime import datetime

from orchestrator.engine import repairs
from orchestrator.engine.state import ROOT, InstanceState, Kind, frame_of
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models import addresses, trees
from orchestrator.models.tree import StoredTree
from orchestrator.service.errand import Errand
from orchestrator.service.work import Work
from orchestrator.values import Document


def no_instance(instance_id: str) -> str:
    return f'There is no instance "{instance_id}".'


def place_of(identifier: object, what: str) -> tuple[tuple[int, int], str]:
    """The tree and number in the id of a waiter, track or incident, and what to say if it is gone."""
    missing = f"There is no open {what} {str(identifier)[:60]!r}."
    if (place := addresses.parse_public_id(identifier)) is None:
        raise NotFound(missing)
    return place, missing


def locate(errand: Errand, instance_id: str) -> tuple[int, int]:
    if (place := errand.store.read(lambda tx: trees.locate(tx, instance_id))) is None:
        raise NotFound(no_instance(instance_id))
    return place


def cancel(errand: Errand, instance_id: str) -> None:
    """Cancelling an instance that has ended changes nothing."""
    tree_id, number = locate(errand, instance_id)

    def begin(work: Work) -> bool:
        tree = work.lock(tree_id)
        if tree is None or tree.instance(number).state is not InstanceState.ACTIVE:
            return False
        if number != ROOT:
            raise InvalidInput(
                f'Instance "{instance_id}" was called by another, which would wait for it for ever. '
                f'Cancel the outermost caller, "{tree.root.id}".'
            )
        work.step(tree, repairs.cancel)
        return tree.step is not None

    if errand.transact(begin):
        errand.on_tree(tree_id, lambda work, tree: None, no_instance(instance_id))


def set_variables(errand: Errand, instance_id: str, variables: Document) -> None:
    tree_id, number = locate(errand, instance_id)

    def apply(work: Work, tree: StoredTree) -> None:
        if (state := tree.instance(number).state) is not InstanceState.ACTIVE:
            raise InvalidInput(f'Instance "{instance_id}" is {state}, so its variables cannot change.')
        work.step(tree, lambda run: repairs.set_variables(run, run.track(number), frame_of(variables)))

    errand.on_tree(tree_id, apply, no_instance(instance_id))


def retry(errand: Errand, incident_id: object) -> None:
    (tree_id, number), missing = place_of(incident_id, "incident")

    def apply(work: Work, tree: StoredTree) -> None:
        if (incident := tree.incident(number)) is None:
            raise NotFound(missing)
        work.step(tree, lambda run: repairs.retry(run, incident))

    errand.on_tree(tree_id, apply, missing)


def reschedule(errand: Errand, waiter_id: object, due_at: datetime) -> None:
    (tree_id, number), missing = place_of(waiter_id, "waiter")

    def apply(work: Work, tree: StoredTree) -> None:
        if (timer := tree.waiter(number)) is None:
            raise NotFound(missing)
        if timer.kind is not Kind.TIMER:
            raise InvalidInput(f"Waiter {waiter_id} is a {timer.kind.replace('_', ' ')}, not a timer.")
        work.step(tree, lambda run: repairs.reschedule(run, timer, due_at))

    errand.on_tree(tree_id, apply, missing)
