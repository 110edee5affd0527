"""The engine's internal Celery tasks, one for each kind of wakeup. Each only passes its wakeup to the service."""

import logging
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from celery import Celery, Task

from orchestrator.compat.celery_requests import UntracedTask
from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models.scheduling.wakeups import Advance, RunBatch, RunHook, RunJob, Wakeup
from orchestrator.models.schema import ReleaseTooOld
from orchestrator.publishing import TASK_NAMES, job_type_of
from orchestrator.routes import options_in, task_of
from orchestrator.service.batches.running import run_batch
from orchestrator.service.hooks import run_hook
from orchestrator.service.jobs import interruptions, routing
from orchestrator.service.jobs.attempts import AttemptId
from orchestrator.service.jobs.run_job import run_job
from orchestrator.service.jobs.starts import advance_and_run
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.tasks.options import TASK_OPTIONS, EngineTask
from orchestrator.tasks.runtime import Runtime, runtime_of
from orchestrator.tasks.worker_jobs import WorkerJobs
from orchestrator.values import exported

log = logging.getLogger("orchestrator")


Lost = tuple[int, float | None]  # An attempt whose process was killed, and the time limit if that was the cause.

_OPTIONS: dict[str, Any] = {
    # If a worker dies, the sweep enqueues the task again. Unlike the broker, it counts the attempts.
    "acks_late": False,
    "Strategy": "orchestrator.tasks.receiving:strategy",
    "Request": "orchestrator.tasks.receiving:Request",
}


class _JobTask(UntracedTask, EngineTask):
    pass


# Monitors see the user's task in its place, and nothing if the message leads to no attempt.
_JOB_OPTIONS: dict[str, Any] = {"base": _JobTask, "send_events": False}


def register(app: Celery) -> None:
    for kind, name in TASK_NAMES.items():
        app.task(name=name, **TASK_OPTIONS | _OPTIONS | (_JOB_OPTIONS if kind is RunJob else {}))(_task_for(kind))


def _task_for(kind: type[Wakeup]) -> Callable[..., None]:
    known = {field.name for field in fields(kind)}

    def perform(task: "Task[Any, Any]", /, forwarded: bool = False, lost: Lost | None = None, **arguments: Any) -> None:
        unknown = {name: arguments.pop(name) for name in arguments.keys() - known}  # From a later release.
        runtime, wakeup = runtime_of(task.app), kind(**arguments)
        placement = None if forwarded or lost or job_type_of(wakeup) is None else runtime.publisher.placement(wakeup)
        to_route = placement and placement.needs_arguments and isinstance(wakeup, RunJob)
        # A client without the app does not know a job's queue. A sweep follows its jobs, to still arrive after them.
        if placement and not to_route and placement.routing_key != _routing_key_of(task):
            runtime.publisher([wakeup], forwarded=True, **unknown)
            return
        jobs = WorkerJobs(runtime, task.request)
        try:
            with runtime.dispatcher() as dispatcher:
                if isinstance(wakeup, Advance):
                    advance_and_run(dispatcher, wakeup, jobs.at_once)
                elif isinstance(wakeup, RunBatch):
                    run_batch(dispatcher, wakeup)
                elif isinstance(wakeup, RunHook):
                    run_hook(dispatcher, wakeup, task_of(task.app, wakeup.task))
                elif not isinstance(wakeup, RunJob):
                    dispatcher.perform(wakeup, may_linger=True)
                elif to_route:
                    _route(runtime, dispatcher, wakeup)
                else:
                    _serve(jobs, dispatcher, wakeup, lost)
        except ReleaseTooOld:  # The worker is about to stop; see `presence`.
            runtime.publisher([wakeup], forwarded=forwarded, lost=lost, **unknown)
        except Unavailable as error:
            log.warning("%s The work is stored, and will be done when it is back.", error)
        except Exception as error:  # Celery would log its text, which may quote a payload.
            log.error("%s crashed, and the sweep will bring it back. %s", wakeup, described(error))
        jobs.end()

    return perform


def _routing_key_of(task: "Task[Any, Any]") -> object:
    return (task.request.delivery_info or {}).get("routing_key")


def _route(runtime: Runtime, dispatcher: Dispatcher, job: RunJob) -> None:
    handler = runtime.handler(job.type)  # Without the task, the router gets every variable.

    def route_for(inputs: routing.Inputs) -> str:
        unconverted = exported(inputs, decimals=False) if isinstance(inputs, dict) and not handler else {}
        args, kwargs = handler.arguments(inputs) if handler else ((), unconverted)
        return runtime.routes.placement_for(job.type, args, kwargs, options_in(job.route)).as_route(job.route)

    routing.route_by_arguments(dispatcher, job, handler.wanted if handler else None, route_for)


def _serve(jobs: WorkerJobs, dispatcher: Dispatcher, job: RunJob, lost: Lost | None) -> None:
    handler = jobs.handler(job)
    if lost:
        if handler:
            report = partial(handler.lose, time_limit=lost[1])
            interruptions.end_lost(dispatcher, AttemptId(job.tree, job.waiter, lost[0]), handler.wanted, report)
    elif jobs.receipt.put_off:
        if not routing.put_off(dispatcher, job, jobs.receipt.put_off):
            run_job(dispatcher, job, None)  # Its lease may have run out, and noticing that needs no turn.
    else:
        run_job(dispatcher, job, handler, jobs.at_once)
