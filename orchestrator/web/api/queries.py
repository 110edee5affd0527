"""Reading: instances, waiters, messages, incidents, batches, processes and explanations."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from time import monotonic
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.concurrency import run_in_threadpool

from orchestrator import diagrams, records
from orchestrator.errors import StillActive, TaskFailed
from orchestrator.identity import Role
from orchestrator.queries import Page, result_as_json
from orchestrator.web.access.roles import needs
from orchestrator.web.api.parameters import Cursor, Duration, Limit, Paging, Segment, span
from orchestrator.web.backend import ClientDep
from orchestrator.web.serialization import JsonResponse, as_bytes

router = APIRouter(tags=["Queries"])

LONGEST_WAIT = 60

Version = Annotated[int | None, Query(ge=1, lt=2**31, description="By default the latest.")]
Word = Annotated[Any, Query(json_schema_extra={"type": "string"})]  # A state, kind or code, which the client checks.
Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for it to end.")]


@dataclass(frozen=True, slots=True)
class _WaiterFilter:
    instance_id: str | None = None
    process_id: str | None = None
    element_id: str | None = None
    name: str | None = None
    key: str | None = None
    older_than: Duration = None
    business_key: str | None = None

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"older_than": span(self.older_than)}


WaiterFilter = Annotated[_WaiterFilter, Depends()]


@dataclass(frozen=True, slots=True)
class _InstanceFilter:
    process_id: str | None = None
    state: str | None = None
    business_key: str | None = None
    version: int | None = None
    suspended: bool | None = None
    outcome: str | None = None
    key: Annotated[str | None, Query(description="A value of any conversation key or searchable variable.")] = None
    where: Annotated[str | None, Query(description="Such values by name: `name=value`, or a JSON object.")] = None


InstanceFilter = Annotated[_InstanceFilter, Depends()]


@router.get("/instances", response_model=Page[records.Instance])
@needs(Role.VIEWER)
def instances(client: ClientDep, paging: Paging, only: InstanceFilter) -> Response:
    """The instances that match every filter given."""
    return JsonResponse(paging.of(client.instances(**asdict(only))))


# Not /instances/counts, which may be an instance.
@router.get("/instance-counts", response_model=Page[records.InstanceCount])
@needs(Role.VIEWER)
def count_instances(client: ClientDep, only: InstanceFilter, by: str | None = None) -> Response:
    """The same instances, counted by process, state and outcome, and `by` a conversation key or searchable variable."""
    return JsonResponse(Page(client.count_instances(**asdict(only), by=by), None))


@router.get("/instances/{instance_id}", response_model=records.Instance)
@needs(Role.VIEWER)
async def instance(client: ClientDep, instance_id: Segment, wait: Wait = 0) -> Response:
    """One instance. With `wait`, the answer comes once it has ended or the time is up: see its `state`."""
    return await _once_ended(partial(client.wait, instance_id, 0), partial(client.instance, instance_id), wait)


async def _once_ended(if_ended: Callable[[], object], anyway: Callable[[], object], wait: float) -> Response:
    began = monotonic()
    while (waited := monotonic() - began) < wait:  # Between polls it holds neither a thread nor a connection.
        try:
            return JsonResponse(await run_in_threadpool(if_ended))
        except StillActive:
            await asyncio.sleep(min(0.01 + waited / 10, 0.5, wait - waited))
    return JsonResponse(await run_in_threadpool(anyway))


@dataclass(frozen=True, slots=True)
class Result:
    """A `failed` one has its `error`, and its `incident` unless the instance was cancelled."""

    state: Literal["pending", "succeeded", "failed"]
    result: Any = None
    error: str | None = None
    incident: records.Incident | None = None


@router.get("/instances/{instance_id}/result", response_model=Result)
@needs(Role.VIEWER)
async def result(client: ClientDep, instance_id: Segment, wait: Wait = 0) -> Response:
    """What a canvas gives. With `wait`, the answer comes once it is no longer `pending`, or the time is up."""
    began = monotonic()
    while True:
        try:
            return JsonResponse(Result("succeeded", await run_in_threadpool(result_as_json, client, instance_id, 0)))
        except TaskFailed as failure:
            return JsonResponse(Result("failed", error=str(failure), incident=failure.incident))
        except StillActive:
            if (waited := monotonic() - began) >= wait:
                return JsonResponse(Result("pending"))
            await asyncio.sleep(min(0.01 + waited / 10, 0.5, wait - waited))


@router.get("/instances/{instance_id}/history", response_model=Page[records.HistoryEntry])
@needs(Role.VIEWER)
def history(client: ClientDep, instance_id: Segment, paging: Paging) -> Response:
    """What has happened in an instance. A page holds the entries of `limit` transactions."""
    return JsonResponse(paging.of(client.history(instance_id)))


@router.get("/instances/{instance_id}/explanation", response_model=records.InstanceExplanation)
@needs(Role.VIEWER)
def explain_instance(
    client: ClientDep,
    instance_id: Segment,
    cursor: Cursor = None,
    limit: Limit = 100,
    item: str | None = None,
    key: str | None = None,
    element_id: str | None = None,
    with_incident: bool = False,
    track_id: str | None = None,
) -> Response:
    """What each track of an instance waits for, and what looks wrong about it."""
    return JsonResponse(
        client.explain_instance(
            instance_id,
            cursor,
            limit,
            item=item,
            key=key,
            element_id=element_id,
            with_incident=with_incident,
            track_id=track_id,
        )
    )


@router.get("/waiters", response_model=Page[records.Waiter])
@needs(Role.VIEWER)
def waiters(client: ClientDep, only: WaiterFilter, paging: Paging, kind: Word = None) -> Response:
    """The open waiters that match every filter given."""
    return JsonResponse(paging.of(client.waiters(kind=kind, **only.arguments())))


@router.get("/waiters/counts", response_model=Page[records.WaiterCount])
@needs(Role.VIEWER)
def count_waiters(client: ClientDep, only: WaiterFilter, kind: Word = None) -> Response:
    """The same waiters, counted by process, element and kind."""
    return JsonResponse(Page(client.count_waiters(kind=kind, **only.arguments()), None))


@router.get("/user-tasks", response_model=Page[records.Waiter])
@needs(Role.VIEWER, Role.WORKER)
def user_tasks(client: ClientDep, only: WaiterFilter, paging: Paging) -> Response:
    """The open user tasks, with their assignees, forms and variables. A worker gets their own and their groups'."""
    return JsonResponse(paging.of(client.waiters(kind="user_task", **only.arguments())))


@router.get("/tasks", response_model=Page[records.Waiter])
@needs(Role.VIEWER, Role.WORKER)
def tasks(
    client: ClientDep,
    paging: Paging,
    assignee: str | None = None,
    candidate_user: str | None = None,
    candidate_group: str | None = None,
    process_id: str | None = None,
    overdue: bool | None = None,
    business_key: str | None = None,
) -> Response:
    """The open user tasks by due date, then by priority. A worker gets their own and their groups'."""
    return JsonResponse(
        paging.of(
            client.tasks(assignee, candidate_user, candidate_group, process_id, overdue, business_key=business_key)
        )
    )


@router.get("/messages", response_model=Page[records.Message])
@needs(Role.VIEWER)
def messages(
    client: ClientDep,
    paging: Paging,
    name: str | None = None,
    state: Word = None,
    key: str | None = None,
    business_key: str | None = None,
    instance_id: str | None = None,
) -> Response:
    """The messages that match every filter given."""
    return JsonResponse(
        paging.of(client.messages(name, state, key=key, business_key=business_key, instance_id=instance_id))
    )


@router.get("/messages/{message_id}", response_model=records.Message)
@needs(Role.VIEWER)
def message(client: ClientDep, message_id: Segment) -> Response:
    """One message, with its fate."""
    return JsonResponse(client.message(message_id))


@router.get("/messages/{message_id}/explanation", response_model=records.Explanation)
@needs(Role.VIEWER)
def explain(client: ClientDep, message_id: Segment) -> Response:
    """Why a message met its fate, who nearly got it, and how to repair it."""
    return JsonResponse(client.explain(message_id))


@router.get("/incidents", response_model=Page[records.Incident])
@needs(Role.VIEWER)
def incidents(
    client: ClientDep,
    paging: Paging,
    instance_id: str | None = None,
    code: Word = None,
    process_id: str | None = None,
    element_id: str | None = None,
    business_key: str | None = None,
) -> Response:
    """The open incidents that match every filter given."""
    return JsonResponse(
        paging.of(
            client.incidents(
                instance_id, code=code, process_id=process_id, element_id=element_id, business_key=business_key
            )
        )
    )


@router.get("/batches", response_model=Page[records.Batch])
@needs(Role.VIEWER)
def batches(client: ClientDep, paging: Paging, state: Word = None) -> Response:
    """The batches, or those in one state."""
    return JsonResponse(paging.of(client.batches(state)))


@router.get("/batches/{batch_id}", response_model=records.Batch)
@needs(Role.VIEWER)
async def batch(client: ClientDep, batch_id: Segment, wait: Wait = 0) -> Response:
    """One batch. With `wait`, the answer comes once it has ended or the time is up: see its `state`."""
    return await _once_ended(partial(client.wait_for_batch, batch_id, 0), partial(client.batch, batch_id), wait)


@router.get("/batches/{batch_id}/items", response_model=Page[records.BatchItem])
@needs(Role.VIEWER)
def batch_items(client: ClientDep, batch_id: Segment, paging: Paging, state: Word = None) -> Response:
    """A batch's items, or those in one state, each with the reason why it has failed."""
    return JsonResponse(paging.of(client.batch_items(batch_id, state)))


@router.get("/audit", response_model=Page[records.AuditEntry])
@needs(Role.VIEWER)
def audit(
    client: ClientDep,
    paging: Paging,
    instance_id: str | None = None,
    actor: str | None = None,
    action: str | None = None,
    target: str | None = None,
) -> Response:
    """Who has changed what: the entries that match every filter given."""
    return JsonResponse(paging.of(client.audit(instance_id, actor, action=action, target=target)))


@router.get("/hooks", response_model=Page[records.Hook])
@needs(Role.VIEWER)
def hooks(client: ClientDep) -> Response:
    """The hooks, each with the calls that are still owed to it."""
    return JsonResponse(Page(client.hooks(), None))


@router.get("/tokens", response_model=Page[records.Token])
@needs(Role.ADMIN)
def tokens(client: ClientDep, paging: Paging) -> Response:
    """The named tokens that are not revoked, without their secrets."""
    return JsonResponse(paging.of(client.tokens()))


@router.get("/processes", response_model=Page[records.Process])
@needs(Role.VIEWER)
def processes(client: ClientDep, paging: Paging) -> Response:
    """The latest version of each deployed process."""
    return JsonResponse(paging.of(client.processes()))


@router.get("/processes/{process_id}/durations", response_model=Page[records.ElementDuration])
@needs(Role.VIEWER)
def durations(
    client: ClientDep, process_id: Segment, version: int | None = None, newest: int | None = None
) -> Response:
    """How many seconds each element takes: over all the process's instances, or that many `newest`."""
    return JsonResponse(Page(client.durations(process_id, version=version, newest=newest), None))


@router.get("/processes/{process_id}/model", response_class=Response, responses={200: {"content": {"text/xml": {}}}})
@needs(Role.VIEWER)
def model(client: ClientDep, process_id: Segment, version: Version = None) -> Response:
    """The file that a process was deployed from."""
    # A browser would render any XHTML that the file holds as a page of this site.
    headers = {"Content-Type": "text/xml", "Content-Disposition": 'attachment; filename="model.bpmn"'}
    return Response(client.model(process_id, version), headers=headers)


@router.get(
    "/processes/{process_id}/diagram", response_class=Response, responses={200: {"content": {"image/svg+xml": {}}}}
)
@needs(Role.VIEWER)
def diagram(client: ClientDep, process_id: Segment, version: Version = None) -> Response:
    """A process as SVG."""
    picture = diagrams.draw(client.model(process_id, version), process_id=process_id)
    return Response(as_bytes(picture), media_type="image/svg+xml")
