"""The Celery tasks. Each only hands its arguments to a transaction."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from time import monotonic, sleep
from typing import Any

from celery import Celery, Task
from celery.exceptions import Reject

from orchestrator import values
from orchestrator.errors import InvalidInput, NotFound, Unavailable
from orchestrator.models.wakeups import Advance, Deliver, RunJob, Wakeup
from orchestrator.publishing import ENGINE_QUEUE, TASK_NAMES, Placement
from orchestrator.service import accept, envelopes
from orchestrator.service.errand import Errand
from orchestrator.service.run_job import run_job
from orchestrator.service.work import Work
from orchestrator.settings import Limits
from orchestrator.tasks.runtime import runtime_of

log = logging.getLogger("orchestrator")

OUTAGE_PATIENCE = 5.0  # Seconds before a request that the database cannot take goes back to the broker.

# These tasks are the same whatever the user's app sets for its own.
_OPTIONS: dict[str, Any] = {"bind": True, "shared": False, "ignore_result": True, "typing": False, "rate_limit": None}
_OPTIONS |= {"queue": ENGINE_QUEUE, "serializer": "json", "store_errors_even_if_ignored": False, "base": Task}


@dataclass(frozen=True, slots=True)
class _Request:
    """One of the public tasks."""

    kind: str
    positional: tuple[str, str]
    id_argument: str
    prepare: Callable[[Mapping[str, object], Limits], Callable[[Work], None]]


PUBLIC_TASKS = {
    "orchestrator.deliver_message": _Request(
        "message",
        ("name", "payload"),
        "message_id",
        lambda given, limits: partial(accept.send, requests=[envelopes.request_of(given, limits)]),
    ),
    "orchestrator.broadcast_signal": _Request(
        "signal",
        ("name", "payload"),
        "signal_id",
        lambda given, limits: partial(accept.signal, request=accept.signal_request(given, limits)),
    ),
    "orchestrator.start_process": _Request(
        "start",
        ("process_id", "variables"),
        "instance_id",
        lambda given, limits: partial(accept.start, request=accept.start_request(given, limits)),
    ),
}


def register(app: Celery) -> None:
    for name, request in PUBLIC_TASKS.items():
        # Until it is stored only the broker has it, so it is acknowledged late.
        app.task(name=name, acks_late=True, reject_on_worker_lost=True, **_OPTIONS)(_public_task(request))
    for kind, name in TASK_NAMES.items():
        # The sweep brings these back, and counts the attempts, which the broker would not.
        app.task(name=name, acks_late=False, **_OPTIONS)(_engine_task(kind))


def _engine_task(kind: type[Wakeup]) -> Callable[..., None]:
    def perform(task: "Task[Any, Any]", forwarded: bool = False, **arguments: Any) -> None:
        runtime, wakeup = runtime_of(task.app), kind(**arguments)
        try:
            with runtime.errand() as errand:
                if not isinstance(wakeup, RunJob):
                    errand.perform(wakeup)
                elif forwarded or _is_in_place(task, runtime.placement(wakeup.type)):
                    run_job(errand, wakeup, runtime.handler(wakeup.type))
                else:
                    runtime.publisher([wakeup], forwarded=True)
        except Unavailable as error:
            log.warning("%s The work is stored, and will be done when it is back.", error)

    return perform


def _is_in_place(task: "Task[Any, Any]", placement: Placement) -> bool:
    """Whoever published a job may not have known its task's queue and time limits."""
    limits = [placement.time_limit, placement.soft_time_limit]
    sent_with = list(task.request.timelimit or (None, None))
    on_queue = (task.request.delivery_info or {}).get("routing_key") == placement.queue
    return on_queue and (sent_with == limits or not any(limits))


def _public_task(request: _Request) -> Callable[..., None]:
    def take(task: "Task[Any, Any]", /, *positional: Any, **given: Any) -> None:
        runtime = runtime_of(task.app)
        given = dict(zip((*request.positional, "a third positional argument"), positional, strict=False)) | given
        with runtime.errand() as errand:
            _outlast_outage(partial(_accept, errand, request, given, str(task.request.id)))
            # Going straight on saves a trip through the queue. A redelivered task accepts nothing new and stops here.
            try:
                for wakeup in [each for each in errand.wakeups if isinstance(each, Deliver | Advance)]:
                    errand.wakeups.remove(wakeup)
                    errand.perform(wakeup)
            except Unavailable as error:
                log.warning("%s The request is stored, and will be served when it is back.", error)

    return take


def _accept(errand: Errand, request: _Request, given: dict[str, Any], task_id: str) -> None:
    limits, body = errand.store.settings.limits, request.positional[1]
    try:
        if isinstance(given.get(body), str):
            given[body] = values.parse(given[body], f"The {body} text", limits)
        identity = {request.id_argument: task_id} if given.get(request.id_argument) is None else {}
        errand.transact(request.prepare(given | identity, limits))
    except (InvalidInput, NotFound) as error:
        log.warning("Task %s is rejected: %s", task_id, error)
        errand.transact(partial(accept.reject, kind=request.kind, given=given, task_id=task_id, reason=str(error)))


def _outlast_outage(attempt: Callable[[], None]) -> None:
    deadline = monotonic() + OUTAGE_PATIENCE
    while True:
        try:
            return attempt()
        except Unavailable as error:
            if monotonic() > deadline:
                log.warning("%s The request goes back to the broker.", error)
                raise Reject(str(error), requeue=True) from None
            sleep(0.5)
