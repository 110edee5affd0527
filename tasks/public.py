"""The three tasks that any Celery producer can enqueue. Each ends with its request stored: accepted, or rejected."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import sleep
from typing import Any

from celery import Celery, Task
from celery.exceptions import Reject, SoftTimeLimitExceeded
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from orchestrator import values
from orchestrator.commands.declaration import Operation, operation_of
from orchestrator.commands.operations import Operations
from orchestrator.errors import InvalidInput, NotFound, Unavailable
from orchestrator.logs import described
from orchestrator.models.scheduling.wakeups import Advance, Deliver
from orchestrator.service.messages import accept
from orchestrator.service.operations import execution
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.tasks.options import TASK_OPTIONS
from orchestrator.tasks.redaction import EncodedBody
from orchestrator.tasks.runtime import runtime_of

log = logging.getLogger("orchestrator")

OUTAGE_TIMEOUT = 3.0  # Seconds before a request that the database cannot take goes back to the broker.

# Until a request is stored, the broker has the only copy. So it is acknowledged only when the task has ended.
_OPTIONS: dict[str, Any] = {
    "acks_late": True,
    "acks_on_timeout": False,
    "reject_on_worker_lost": True,
    "Strategy": "orchestrator.tasks.redaction:strategy",
}

Arguments = tuple[list[Any], dict[str, Any]]


@dataclass(frozen=True, slots=True)
class PublicTask:
    kind: str
    positional: tuple[str, str]  # The two arguments that may be positional: a name, and a JSON object.
    id_argument: str
    operation: Operation


PUBLIC_TASKS = {
    "orchestrator.deliver_message": PublicTask(
        "message", ("name", "payload"), "message_id", operation_of(Operations.send)
    ),
    "orchestrator.broadcast_signal": PublicTask(
        "signal", ("name", "payload"), "signal_id", operation_of(Operations.signal)
    ),
    "orchestrator.start_process": PublicTask(
        "start", ("process_id", "variables"), "instance_id", operation_of(Operations.start)
    ),
}


def register(app: Celery) -> None:
    for name, each in PUBLIC_TASKS.items():
        app.task(name=name, **_OPTIONS, **TASK_OPTIONS)(_task_for(each))


def _task_for(public: PublicTask) -> Callable[..., None]:
    def run(task: "Task[Any, Any]", /, *positional: Any, **named: Any) -> None:
        # A worker passes the encoded body. An eager or direct call passes the arguments themselves.
        encoded = positional[0] if positional and isinstance(positional[0], EncodedBody) else None
        arguments = encoded.arguments if encoded else lambda: (list(positional), named)
        with runtime_of(task.app).dispatcher() as dispatcher:
            _store_or_requeue(partial(_store, dispatcher, public, arguments, task.request.id))
            # Serving it here saves a trip through the queue. A redelivered request is a duplicate, and has no wakeups.
            try:
                for wakeup in [each for each in dispatcher.wakeups if isinstance(each, Deliver | Advance)]:
                    dispatcher.wakeups.remove(wakeup)
                    dispatcher.perform(wakeup)
            except Unavailable as error:
                log.warning("%s The request is stored, and will be served when it is back.", error)
            except Exception as error:  # Celery would log its text, which may quote the payload.
                log.error("Serving a stored request crashed, and the sweep will bring it back. %s", described(error))

    return run


def _store(dispatcher: Dispatcher, public: PublicTask, arguments: Callable[[], Arguments], task_id: str | None) -> None:
    limits, body = dispatcher.store.settings.limits, public.positional[1]
    given: dict[str, Any] = {}
    try:
        positional, named = arguments()
        given = dict(zip(public.positional, positional, strict=False)) | named
        if len(given) != len(positional) + len(named):
            raise InvalidInput(f"Only {' and '.join(public.positional)} can be positional, and none can come twice.")
        if isinstance(given.get(body), str):
            given[body] = values.parse(given[body], f"The {body} text", limits)
        identity = {public.id_argument: task_id} if given.get(public.id_argument) is None else {}
        execution.execute(dispatcher, public.operation.command(given | identity, dispatcher.store.settings))
        return
    except (Unavailable, SoftTimeLimitExceeded):
        raise
    except (InvalidInput, NotFound) as error:
        reason = str(error)
    except Exception as error:  # The broker has the only copy, so even a fault of ours must leave a record.
        log.error("Accepting task %s crashed. %s", task_id, described(error))
        reason = f"Accepting it raised {type(error).__name__}; see the worker's log."
    if task_id is None:  # A direct call, so its caller gets the error.
        raise InvalidInput(reason)
    record_id = str(task_id)[: limits.max_name_length]
    dispatcher.transact(partial(accept.reject, kind=public.kind, given=given, task_id=record_id, reason=reason))
    # The reason may quote a part of the payload, so it is only stored.
    log.warning("Task %s is rejected. `orchestrator messages --state rejected` has the reason.", record_id)


def _store_or_requeue(attempt: Callable[[], None]) -> None:
    """Retry during a short database outage. After that, return the request to the broker."""
    retrying = Retrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_fixed(0.5),
        stop=stop_after_delay(OUTAGE_TIMEOUT),
        reraise=True,
    )
    try:
        retrying(attempt)
    except (Unavailable, SoftTimeLimitExceeded) as error:
        raise Reject(f"{error} The request goes back to the broker.", requeue=True) from None
    except InvalidInput:
        raise
    except Exception as error:  # Not even its rejection could be stored, so the broker must keep it.
        log.error("Storing a request crashed. %s", described(error))
        sleep(OUTAGE_TIMEOUT)
        raise Reject("The request goes back to the broker.", requeue=True) from None
