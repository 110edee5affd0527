"""`skip` and `move`, which take the id of a waiter or of an incident."""

from collections.abc import Callable

from orchestrator.engine.operations import moving, skipping
from orchestrator.engine.operations.repairs import Refusal
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Incident, Kind, Waiter, frame_of
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models.instances.tree import StoredTree
from orchestrator.service.operations.repair import place_of
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document

Stop = Waiter | Incident


def skip(dispatcher: Dispatcher, waiter_id: object, variables: Document) -> None:
    def change(run: Run, stop: Stop) -> None:
        if isinstance(stop, Waiter):
            skipping.skip_wait(run, stop, frame_of(variables))
        else:
            skipping.skip_incident(run, stop, frame_of(variables))

    _on_stop(dispatcher, waiter_id, change, "skipped")


def move(dispatcher: Dispatcher, waiter_id: object, to: str, variables: Document) -> None:
    def change(run: Run, stop: Stop) -> None:
        if isinstance(stop, Waiter) and stop.kind is Kind.CANCELLED_JOB:
            raise Refusal("its job is cancelled already, and no track is left to move.")
        track = run.track(stop.track if isinstance(stop, Waiter) else stop.operation.track)
        moving.move(run, track, to, frame_of(variables))

    _on_stop(dispatcher, waiter_id, change, "moved")


def _on_stop(dispatcher: Dispatcher, stop_id: object, change: Callable[[Run, Stop], None], done: str) -> None:
    (tree_id, number), missing = place_of(stop_id, "waiter or incident")

    def apply(work: UnitOfWork, tree: StoredTree) -> bool:
        if (stop := tree.waiter(number) or tree.incident(number)) is None:
            raise NotFound(missing)
        try:
            work.step(tree, lambda run: change(run, stop))
        except Refusal as refusal:
            raise InvalidInput(f"{type(stop).__name__} {stop_id} cannot be {done}: {refusal}") from None
        return tree.step is not None

    if dispatcher.on_tree(tree_id, apply, missing):
        dispatcher.finish_step(tree_id, missing)
