"""The Celery tasks. Each only hands its arguments to a transaction."""

import logging
from collections.abc import Callable
from typing import Any

from celery import Celery, Task

from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models.wakeups import RunJob, Wakeup
from orchestrator.publishing import TASK_NAMES, job_type_of
from orchestrator.routes import ENGINE_QUEUE, Placement
from orchestrator.service.run_job import run_job
from orchestrator.tasks import public
from orchestrator.tasks.runtime import runtime_of

log = logging.getLogger("orchestrator")

# These tasks are the same whatever the user's app sets for its own. None would mean the app's default.
_EVERY_TASK: dict[str, Any] = {
    "base": Task,
    "bind": True,
    "shared": False,
    "typing": False,
    "queue": ENGINE_QUEUE,
    "rate_limit": 0,
    "ignore_result": True,
    "store_errors_even_if_ignored": False,
    "retry_on_worker_lost": False,
}
# Until a request is stored only the broker has it, so nothing but the task's end acknowledges it.
_PUBLIC_TASK: dict[str, Any] = {
    "acks_late": True,
    "acks_on_timeout": False,
    "reject_on_worker_lost": True,
    "Strategy": "orchestrator.tasks.sealing:strategy",
}


def register(app: Celery) -> None:
    for name, each in public.PUBLIC_TASKS.items():
        app.task(name=name, **_PUBLIC_TASK, **_EVERY_TASK)(public.doorway(each))
    for kind, name in TASK_NAMES.items():
        # The sweep brings these back, and counts the attempts, which the broker would not.
        app.task(name=name, acks_late=False, **_EVERY_TASK)(_engine_task(kind))


def _engine_task(kind: type[Wakeup]) -> Callable[..., None]:
    def perform(task: "Task[Any, Any]", forwarded: bool = False, **arguments: Any) -> None:
        runtime, wakeup = runtime_of(task.app), kind(**arguments)
        job_type = job_type_of(wakeup)
        # A sweep follows its jobs, so that it still arrives behind them.
        if job_type is not None and not forwarded and not _is_in_place(task, runtime.routes.placement(job_type)):
            runtime.publisher([wakeup], forwarded=True)
            return
        try:
            with runtime.dispatcher() as dispatcher:
                if isinstance(wakeup, RunJob):
                    run_job(dispatcher, wakeup, runtime.handler(wakeup.type))
                else:
                    dispatcher.perform(wakeup)
        except Unavailable as error:
            log.warning("%s The work is stored, and will be done when it is back.", error)
        except Exception as error:  # Celery would log its text, which may quote a payload.
            log.error("%s crashed, and the sweep will bring it back. %s", wakeup, described(error))

    return perform


def _is_in_place(task: "Task[Any, Any]", placement: Placement) -> bool:
    """Whoever published a job may not have known its task's queue and time limits."""
    limits = [placement.time_limit, placement.soft_time_limit]
    sent_with = list(task.request.timelimit or (None, None))
    on_queue = (task.request.delivery_info or {}).get("routing_key") == placement.routing_key
    return on_queue and (sent_with == limits or not any(limits))
