"""A user's Celery task as the handler of a job: what its result, its exceptions and its retry options mean.

A number of attempts in the model always decides. Otherwise a task with retry options is retried only when it asks to
be, as in Celery, and a task without any has the engine's attempts. In a canvas, every task is retried only when it
asks to be, and `signature_jobs` has its arguments and reports.
"""

import inspect
import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from celery.exceptions import Ignore, Reject, Retry, TaskRevokedError, TimeLimitExceeded
from celery.utils.time import maybe_iso8601, maybe_make_aware
from pydantic import TypeAdapter

from orchestrator import signature_jobs, tracing
from orchestrator.compat import celery_tracing
from orchestrator.compat.celery_tracing import AskedRetry, Call, Tracer
from orchestrator.engine.operations import jobs
from orchestrator.errors import BpmnError, InvalidInput
from orchestrator.logs import traceback_of
from orchestrator.service.jobs import reports
from orchestrator.service.jobs.attempts import Attempt
from orchestrator.service.jobs.coroutines import awaited
from orchestrator.service.jobs.current import Job, running
from orchestrator.service.jobs.handlers import Handler, log_failure
from orchestrator.service.jobs.parameters import Arguments, Parameters, is_model, resolved
from orchestrator.service.jobs.reports import Report
from orchestrator.service.jobs.signatures import SignatureJob
from orchestrator.settings import Limits
from orchestrator.values import with_decimals

log = logging.getLogger("orchestrator")

REQUEUE_PAUSE = timedelta(seconds=1)  # So that a task which always rejects does not keep the database busy.


@dataclass(frozen=True, slots=True)
class Ending:
    """How an attempt has ended. `event` is Celery's word for it: succeeded, retried, failed or rejected."""

    report: Report
    event: str
    error: BaseException | None = None


class TaskHandler(Handler):
    """In the task, `self.request` describes the job's attempt. Only the database counts attempts, not Celery."""

    def __init__(self, task: Any, *, decimals: bool = False) -> None:
        self.task = task
        validates = celery_tracing.validates_models(task)
        self.parameters = Parameters(task.run, decimals=decimals, validates_models=validates)
        self.wanted, self.decimals = self.parameters.wanted, decimals
        self._has_retry_options = celery_tracing.has_retry_options(task)
        returns: Any = resolved(task.run, inspect.signature(task.run).return_annotation) if validates else None
        self._dumped_model = TypeAdapter(returns) if is_model(returns) else None
        self._tracer = Tracer(task, expected=BpmnError)

    def run(self, attempt: Attempt, limits: Limits) -> Report:
        return self.trace(attempt, limits, {}).report

    def trace(self, attempt: Attempt, limits: Limits, request: dict[str, Any]) -> Ending:
        """`request` has what the worker adds to `self.request`."""
        signature = attempt.signature
        if signature and (expiry := signature_jobs.expiry_report(attempt, signature, self.task.expires, limits)):
            return Ending(expiry, "failed", TaskRevokedError("expired"))
        call = self._call(attempt, request, self._has_retry_options or signature is not None)
        with running(attempt.job):
            try:
                arguments = self._exact_arguments(signature or attempt.variables)
            except Exception as error:
                self._tracer.fail(call, error, (), self.parameters.unconverted(attempt.variables))
            else:
                self._tracer.run(call, *arguments)
        return self._ending(attempt, call, limits)

    def lose(self, attempt: Attempt, error: Exception, request: dict[str, Any]) -> Ending:
        """The attempt's process was killed. The task had no say in that, so its retry options do not apply.

        In a canvas, a task that has met its time limit has failed, as in Celery.
        """
        signature = attempt.signature
        final = attempt.is_last or (signature is not None and isinstance(error, TimeLimitExceeded))
        call = self._call(attempt, request, has_retry_options=final)
        with running(attempt.job):
            self._tracer.fail(call, error, *self.arguments(signature or attempt.variables))
        log_failure(attempt.job, error)
        report: Report = partial(jobs.fail, message=reports.text_of(error), back_off=False)
        if signature and final:
            limits = signature.store.settings.limits
            report = signature_jobs.failure_report(attempt, signature, error, reports.text_of(error), limits)
        return Ending(report, "failed" if final else "retried", error)

    def arguments(self, inputs: dict[str, Any] | SignatureJob) -> Arguments:
        """For a router or a hook, which must get something even if the variables do not fit."""
        try:
            return self._exact_arguments(inputs)
        except Exception:
            return (), self.parameters.unconverted(inputs) if isinstance(inputs, dict) else {}

    def _exact_arguments(self, inputs: dict[str, Any] | SignatureJob) -> Arguments:
        if isinstance(inputs, SignatureJob):
            return signature_jobs.arguments(inputs, self.task)
        return self.parameters.arguments(inputs)

    def _call(self, attempt: Attempt, request: dict[str, Any], has_retry_options: bool) -> Call:
        job, stated = attempt.job, attempt.stated_attempts
        key = job.idempotency_key
        if attempt.signature:
            request = signature_jobs.request_fields(attempt.signature) | request
        root = job.instance_id if attempt.signature else key
        return Call(
            request=request | {"id": key, "root_id": root, "task": self.task.name, "retries": job.attempt - 1},
            max_retries=None if stated is None else stated - 1,
            judge=partial(_counted_as, attempt, has_retry_options),
            wait_for=awaited,
            on_hook_error=partial(_log_hook_error, job),
            may_replace=attempt.signature is not None,
        )

    def _ending(self, attempt: Attempt, call: Call, limits: Limits) -> Ending:
        error, signature = call.raised, attempt.signature
        if call.asked and (call.returned or isinstance(error, Retry)):  # With `throw=False`, the task returns.
            return self._retry(attempt, call.asked, limits)
        if signature and call.replacement is not None:
            return Ending(signature_jobs.replacement_report(attempt, signature, call.replacement, limits), "succeeded")
        if error is None or call.returned:
            if signature:
                return Ending(signature_jobs.result_report(call.returned[0], limits), "succeeded")
            result = self._exact(call.returned[0])
            return Ending(reports.result_report(result, attempt.wants_whole_result, limits), "succeeded")
        job, requeued = attempt.job, celery_tracing.is_requeued(error)
        if requeued or isinstance(error, self.task.throws):
            log.info("Attempt %s of job %s (%s) raised %s.", job.attempt, job.id, job.type, type(error).__name__)
        else:
            log_failure(job, error)
        if signature and not requeued:
            return Ending(
                signature_jobs.failure_report(attempt, signature, error, _text_of(error), limits), "failed", error
            )
        if isinstance(error, BpmnError):
            return Ending(reports.raised_report(error, limits), "failed", error)
        if requeued:
            return Ending(partial(jobs.release, pause=REQUEUE_PAUSE), "rejected", error)
        again = isinstance(call.counts_as, Retry)
        return Ending(
            reports.failure_report(_text_of(error), final=not again, raised=error),
            "retried" if again else "failed",
            error,
        )

    def _retry(self, attempt: Attempt, asked: AskedRetry, limits: Limits) -> Ending:
        try:
            changed = self._changed_variables(attempt, asked)
        except InvalidInput as error:
            return Ending(reports.failure_report(error, final=True), "failed", asked.retry)
        if asked.cause:
            tracing.note_failure(asked.cause)
        message = reports.text_of(asked.cause) if asked.cause else "The task asked to be retried."
        try:
            when = self._time_of(asked.retry.when)
        except (TypeError, ValueError):
            text = "The task's retry needs a countdown that is a number of seconds, or an eta that is a datetime."
            return Ending(reports.failure_report(text, final=True), "failed", asked.retry)
        return Ending(reports.retry_report(message, when, changed, limits), "retried", asked.cause or asked.retry)

    def _changed_variables(self, attempt: Attempt, asked: AskedRetry) -> dict[str, Any]:
        if not (asked.args or asked.kwargs):
            return {}
        if attempt.signature:
            again = vars(asked.retry)["sig"]
            return signature_jobs.retry_arguments(attempt.signature, again.args, again.kwargs)
        given = self.parameters.by_name(asked.args, asked.kwargs)
        before = self.parameters.by_name(*self.arguments(attempt.variables))
        return {name: value for name, value in given.items() if name not in before or before[name] != value}

    def _time_of(self, when: Any) -> float | datetime:
        if isinstance(when, datetime | str):
            at: Any = maybe_iso8601(when)
            return maybe_make_aware(at, self.task.app.timezone, naive_as_utc=False)
        return float(when or 0)

    def _exact(self, result: Any) -> Any:
        """With `pydantic=True`, Celery has turned the result into JSON, and so its decimals into text."""
        if self._dumped_model and isinstance(result, dict):
            with suppress(Exception):
                model = self._dumped_model.validate_python(result, strict=False)
                return with_decimals(result, self._dumped_model.dump_python(model))
        return result


def _counted_as(attempt: Attempt, has_retry_options: bool, call: Call, error: Exception) -> Exception:
    """A `Retry` if the job will run again, so that `on_failure` is called only when it has failed for good."""
    if isinstance(error, Retry) and call.asked:
        return error
    left_to_the_task = attempt.stated_attempts is None and (has_retry_options or call.refused)
    if isinstance(error, BpmnError) or attempt.is_last or left_to_the_task:
        return RuntimeError("The task raised Retry itself. Call self.retry().") if isinstance(error, Retry) else error
    pause: Any = jobs.backoff(attempt.job.attempt).total_seconds()
    return Retry(exc=error, when=pause)


def _text_of(error: Exception) -> str:
    if isinstance(error, Ignore):
        return "The task raised Ignore or replaced itself, so the job has no result."
    if isinstance(error, Reject):
        reason = vars(error).get("reason")
        return f"The task rejected the job: {reason}" if reason else "The task rejected the job."
    return reports.text_of(error)


def _log_hook_error(job: Job, error: BaseException) -> None:
    log.error("A hook of %s raised for job %s.\n%s", job.type, job.id, traceback_of(error))
