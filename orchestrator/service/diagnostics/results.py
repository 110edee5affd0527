"""What has come of an instance so far."""

from typing import Any, NamedTuple

from orchestrator.bpmn.definitions import CANVAS_RESULT, is_canvas
from orchestrator.engine.state.entities import InstanceState, document_of
from orchestrator.errors import NotFound, TaskFailed
from orchestrator.models.instances import trees
from orchestrator.models.queries import listings
from orchestrator.models.transaction import Transaction
from orchestrator.service.operations import repair


class Result(NamedTuple):
    value: Any  # As it is stored.
    of_canvas: bool


def result_of(tx: Transaction, instance_id: str) -> Result | None:
    """None while it is on its way. A canvas has its result before its callbacks have ended, and whatever they do."""
    if (place := trees.locate(tx, instance_id)) is None:
        raise NotFound(repair.no_instance(instance_id))
    tree = trees.view(tx, place[:1])[place[0]]
    instance = tree.instance(place[1])
    of_canvas, completed = is_canvas(instance.deployed.process), instance.state is InstanceState.COMPLETED
    variables = process.local if (process := tree.track(instance.number)) else {}
    if of_canvas and CANVAS_RESULT in variables:
        return Result(variables[CANVAS_RESULT].get(), of_canvas)
    if completed:
        return Result(None if of_canvas else document_of(variables), of_canvas)
    if instance.state is InstanceState.CANCELLED:
        raise TaskFailed(f'Instance "{instance_id}" was cancelled.')
    if incident := listings.first_main_incident(tx, tree.id):
        raise TaskFailed(
            f'Instance "{instance_id}" has stopped with incident {incident.id}: {incident.message}', incident
        )
    return None
