"""Deploying, starting and sending, and reporting on jobs and user tasks."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Response

from orchestrator import records
from orchestrator.service import checking
from orchestrator.web.api import bodies
from orchestrator.web.api.arguments import Duration, IdempotencyKey, JsonBody, RawBody, Segment, named, one_id, span
from orchestrator.web.backend import TheClient
from orchestrator.web.documents import Json

router = APIRouter(tags=["Requests"])

_PAYLOAD = bodies.described("The payload.")
_ENVELOPES = bodies.described(
    "The envelopes.", {"type": "array", "items": bodies.object_of(bodies.ENVELOPE, "name")}, required=True
)


@dataclass(frozen=True, slots=True)
class Accepted:
    """The request is stored, and workers do the rest."""

    id: str


@dataclass(frozen=True, slots=True)
class AllAccepted:
    """The messages are stored. Their ids are in the order of the envelopes."""

    ids: list[str]


@router.post("/deployments", response_model=records.Deployment, openapi_extra=bodies.MODEL)
def deploy(client: TheClient, model: RawBody, rollback: bool = False) -> Response:
    """Deploy a file. Content that was deployed before makes no new version, except as a `rollback`."""
    return Json(client.deploy(model, rollback=rollback))


@router.post("/checks", response_model=records.Report, openapi_extra=bodies.MODEL)
def check(model: RawBody) -> Response:
    """Report every problem of a file, without deploying it."""
    return Json(checking.check(model))


@router.post(
    "/processes/{process_id}/instances",
    status_code=202,
    response_model=Accepted,
    openapi_extra=bodies.described("The variables."),
)
def start(
    client: TheClient,
    process_id: Segment,
    variables: JsonBody,
    business_key: str | None = None,
    instance_id: str | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Start the latest version of a process."""
    instance_id = one_id(instance_id, idempotency_key, "instance_id")
    return Json(Accepted(client.start(process_id, variables, business_key=business_key, instance_id=instance_id)), 202)


@router.post("/messages", status_code=202, response_model=AllAccepted, openapi_extra=_ENVELOPES)
def send_many(client: TheClient, envelopes: JsonBody) -> Response:
    """Send messages in order: all or none."""
    return Json(AllAccepted(client.send_many(envelopes)), 202)


@router.post("/messages/{name:path}", status_code=202, response_model=Accepted, openapi_extra=_PAYLOAD)
def send(
    client: TheClient,
    name: Segment,
    payload: JsonBody,
    key: str | None = None,
    business_key: str | None = None,
    instance_id: str | None = None,
    message_id: str | None = None,
    ttl: Duration = None,
    on_many: Literal["refuse", "oldest", "each"] = "refuse",
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Send a message to the one subscription that accepts it."""
    sent = client.send(
        name,
        payload,
        key=key,
        business_key=business_key,
        instance_id=instance_id,
        message_id=one_id(message_id, idempotency_key, "message_id"),
        ttl=span(ttl),
        on_many=on_many,
    )
    return Json(Accepted(sent), 202)


@router.post("/signals/{name:path}", status_code=202, response_model=Accepted, openapi_extra=_PAYLOAD)
def signal(
    client: TheClient,
    name: Segment,
    payload: JsonBody,
    signal_id: str | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Wake every waiter and start event of that name."""
    return Json(Accepted(client.signal(name, payload, signal_id=one_id(signal_id, idempotency_key, "signal_id"))), 202)


@router.post("/waiters/{waiter_id}/complete", status_code=204, openapi_extra=bodies.described("The result."))
def complete(client: TheClient, waiter_id: Segment, variables: JsonBody) -> None:
    """Complete a job or user task."""
    client.complete(waiter_id, variables)


@router.post(
    "/waiters/{waiter_id}/fail", status_code=204, openapi_extra=bodies.arguments({"message": bodies.TEXT}, "message")
)
def fail(client: TheClient, waiter_id: Segment, body: JsonBody) -> None:
    """Use up one attempt of a job."""
    client.fail(waiter_id, **named(body, "message"))


@router.post(
    "/waiters/{waiter_id}/throw",
    status_code=204,
    openapi_extra=bodies.arguments({"code": bodies.TEXT, "message": bodies.TEXT, "variables": bodies.OBJECT}, "code"),
)
def throw(client: TheClient, waiter_id: Segment, body: JsonBody) -> None:
    """End a job or user task with a BPMN error."""
    client.throw(waiter_id, **named(body, "code", optional=("message", "variables")))
