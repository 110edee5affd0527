"""The engine's internal Celery tasks, one for each kind of wakeup. Each only passes its wakeup to the service."""

import logging
from collections.abc import Callable
from typing import Any

from celery import Celery, Task

from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models.scheduling.wakeups import RunJob, Wakeup
from orchestrator.publishing import TASK_NAMES, job_type_of
from orchestrator.routes import Placement
from orchestrator.service.jobs.run_job import run_job
from orchestrator.tasks.options import TASK_OPTIONS
from orchestrator.tasks.runtime import runtime_of

log = logging.getLogger("orchestrator")


def register(app: Celery) -> None:
    for kind, name in TASK_NAMES.items():
        # If a worker dies, the sweep enqueues the task again. Unlike the broker, it counts the attempts.
        app.task(name=name, acks_late=False, **TASK_OPTIONS)(_task_for(kind))


def _task_for(kind: type[Wakeup]) -> Callable[..., None]:
    def perform(task: "Task[Any, Any]", forwarded: bool = False, **arguments: Any) -> None:
        runtime, wakeup = runtime_of(task.app), kind(**arguments)
        job_type = job_type_of(wakeup)
        # A sweep is forwarded to the same queue as its jobs, so that it still arrives after them.
        if job_type is not None and not (forwarded or _was_sent_as(task, runtime.routes.placement(job_type))):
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


def _was_sent_as(task: "Task[Any, Any]", placement: Placement) -> bool:
    """A client without the app publishes a job without knowing its task's queue and time limits."""
    limits = [placement.time_limit, placement.soft_time_limit]
    sent_with = list(task.request.timelimit or (None, None))
    on_queue = (task.request.delivery_info or {}).get("routing_key") == placement.routing_key
    return on_queue and (sent_with == limits or not any(limits))
