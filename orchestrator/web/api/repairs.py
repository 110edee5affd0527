"""Operators' changes."""

from fastapi import APIRouter, Response

from orchestrator import records
from orchestrator.errors import InvalidInput
from orchestrator.web.api import bodies
from orchestrator.web.api.arguments import JsonBody, Segment, named
from orchestrator.web.api.requests import Accepted
from orchestrator.web.backend import TheClient
from orchestrator.web.documents import Json

router = APIRouter(tags=["Repairs"])


# Not under /messages/, where whatever is posted is the name of a message to send.
@router.post(
    "/replays/{message_id:path}",
    status_code=202,
    response_model=Accepted,
    openapi_extra=bodies.described("What to change in the copy.", bodies.object_of(bodies.ENVELOPE)),
)
def replay(client: TheClient, message_id: Segment, body: JsonBody) -> Response:
    """Send a copy of a message that was not delivered."""
    return Json(Accepted(client.replay(message_id, **named(body, optional=tuple(bodies.ENVELOPE)))), 202)


@router.post("/instances/{instance_id}/cancel", status_code=204)
def cancel(client: TheClient, instance_id: Segment) -> None:
    """Cancel an instance, with every process that it has called."""
    client.cancel(instance_id)


@router.patch(
    "/instances/{instance_id}/variables",
    status_code=204,
    openapi_extra=bodies.described("The variables to set. Others stay as they are.", required=True),
)
def set_variables(client: TheClient, instance_id: Segment, variables: JsonBody, track_id: str | None = None) -> None:
    """Set variables of an instance, or with `track_id` write them as that track would write a payload."""
    client.set_variables(instance_id, variables, track_id=track_id)


@router.post("/tracks/{track_id}/cancel-iteration", status_code=204)
def cancel_iteration(client: TheClient, track_id: Segment) -> None:
    """Cancel the multi-instance iteration that a track is in."""
    client.cancel_iteration(track_id)


@router.post("/incidents/{incident_id}/retry", status_code=204)
def retry(client: TheClient, incident_id: Segment) -> None:
    """Resume the track that an incident has stopped."""
    client.retry(incident_id)


@router.post(
    "/waiters/{waiter_id}/reschedule",
    status_code=204,
    openapi_extra=bodies.arguments({"due_at": {"type": "string", "format": "date-time"}}, "due_at"),
)
def reschedule(client: TheClient, waiter_id: Segment, body: JsonBody) -> None:
    """Move one timer. A time in the past fires it at once."""
    client.reschedule(waiter_id, **named(body, "due_at"))


@router.post("/waiters/{waiter_id}/rekey", status_code=204)
def rekey(client: TheClient, waiter_id: Segment) -> None:
    """Evaluate a subscription's key again, over the variables as they are now."""
    client.rekey(waiter_id)


@router.post(
    "/prune",
    response_model=records.Pruned,
    openapi_extra=bodies.arguments({"older_than": bodies.DURATION, "dry_run": {"type": "boolean"}}, "older_than"),
)
def prune(client: TheClient, body: JsonBody) -> Response:
    """Delete the trees that ended longer ago than this, and the messages and signals that are done with."""
    given = named(body, "older_than", optional=("dry_run",))
    if not isinstance(given.get("dry_run", False), bool):
        raise InvalidInput("dry_run must be true or false.")
    return Json(client.prune(**given))
