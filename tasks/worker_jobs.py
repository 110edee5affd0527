"""Jobs in a worker's pool: what surrounds an attempt there, so that monitors see it as the user's own task."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from celery.exceptions import TimeLimitExceeded, WorkerLostError

from orchestrator.compat.celery_tracing import HIDDEN_ARGS, HIDDEN_KWARGS, HIDDEN_RESULT
from orchestrator.engine.operations import jobs
from orchestrator.job_tasks import Ending, TaskHandler
from orchestrator.logs import traceback_of
from orchestrator.models.scheduling.wakeups import RunJob
from orchestrator.routes import time_limits_of
from orchestrator.service.jobs.attempts import Attempt
from orchestrator.service.jobs.current import Job
from orchestrator.service.jobs.handlers import Handler
from orchestrator.service.jobs.reports import Report
from orchestrator.settings import Limits
from orchestrator.tasks.running_attempts import RunningAttempt, RunningAttempts
from orchestrator.tasks.runtime import Runtime

HEADER = "orchestrator"
CANCELLATION_INTERVAL = 0.25  # Seconds for which `Job.cancelled` repeats its answer without asking the database.


@dataclass(frozen=True, slots=True, kw_only=True)
class Receipt:
    """What a worker's main process adds to a message that it has received."""

    number: int
    running: RunningAttempts
    at_once: frozenset[str]  # The job types that may run inside this task, without a message of their own.
    put_off: float  # The seconds until the rate limit admits the message's job, if that is long.
    event_clock: int | None  # None if the worker sends no task events.


class WorkerJobs:
    """The jobs that run inside one of the engine's tasks, whose request this is."""

    def __init__(self, runtime: Runtime, request: Any) -> None:
        self.runtime, self.request = runtime, request
        self.receipt: Receipt = request.get(HEADER)
        self.has_run = False

    def handler(self, job: RunJob) -> "WorkerHandler | None":
        """For the job that the task's message names."""
        handler = self.runtime.handler(job.type)
        return WorkerHandler(self, handler, self.request.delivery_info, job.route) if handler else None

    def at_once(self, job_type: str) -> Handler | None:
        """A handler, if a job of this type may run here without a message. It calls no task or router."""
        if job_type not in self.receipt.at_once or self.receipt.running.is_stopping():
            return None
        handler, place = self.runtime.handler(job_type), self.runtime.routes.fixed(job_type)
        if handler is None or place is None:
            return None
        delivery = {"exchange": "", "routing_key": place.routing_key, "priority": place.priority, "redelivered": False}
        return WorkerHandler(self, handler, delivery, None)

    def end(self) -> None:
        """The task has come to its end. If it is killed instead, its attempt stays for the main process to find."""
        if self.has_run:
            self.receipt.running.remove(self.receipt.number)


class WorkerHandler(Handler):
    def __init__(self, within: WorkerJobs, handler: TaskHandler, delivery: dict[str, Any], route: str | None) -> None:
        self._jobs, self._receipt, self._handler, self._route = within, within.receipt, handler, route
        self.wanted = handler.wanted
        limits = time_limits_of(handler.task, route)
        self._request = {"hostname": within.request.hostname, "delivery_info": delivery, "timelimit": limits}

    def run(self, attempt: Attempt, limits: Limits) -> Report:
        job, running, self._jobs.has_run = attempt.job, self._receipt.running, True
        running.put(self._receipt.number, RunningAttempt(attempt.id, job.type, job.idempotency_key, self._route))
        if running.is_stopping():
            return jobs.release
        shown = {"name": job.type, "args": HIDDEN_ARGS, "kwargs": HIDDEN_KWARGS, "retries": job.attempt - 1}
        self._event("received", job, **shown, root_id=job.idempotency_key, parent_id=None, eta=None, expires=None)
        self._event("started", job)
        began = monotonic()
        attempt = replace(attempt, job=replace(job, _is_cancelled=_throttled(job._is_cancelled)))
        return self._announced(self._handler.trace(attempt, limits, self._request), job, monotonic() - began)

    def lose(self, attempt: Attempt, time_limit: float | None) -> Report:
        error = (
            TimeLimitExceeded(time_limit) if time_limit else WorkerLostError("The process that ran the task has died.")
        )
        return self._announced(self._handler.lose(attempt, error, self._request), attempt.job, 0)

    def _announced(self, ending: Ending, job: Job, runtime: float) -> Report:
        if ending.error is None:
            self._event(ending.event, job, result=HIDDEN_RESULT, runtime=runtime)
        elif ending.event == "rejected":
            self._event(ending.event, job, requeue=True)
        else:
            exception = f"{type(ending.error).__name__}(...)"
            self._event(ending.event, job, exception=exception, traceback=traceback_of(ending.error))
        return ending.report

    def _event(self, what: str, job: Job, **fields: Any) -> None:
        task, clock = self._handler.task, self._receipt.event_clock
        if clock is not None and task.send_events:
            task.app.clock.adjust(clock)  # A pool process has a copy of the clock, which stands still.
            self._jobs.runtime.send_event(
                self._jobs.request.hostname, f"task-{what}", {"uuid": job.idempotency_key, **fields}
            )


def _throttled(is_cancelled: Callable[[], bool]) -> Callable[[], bool]:
    answer, expires = False, 0.0

    def ask() -> bool:
        nonlocal answer, expires
        if not answer and monotonic() >= expires:
            answer, expires = is_cancelled(), monotonic() + CANCELLATION_INTERVAL
        return answer

    return ask
