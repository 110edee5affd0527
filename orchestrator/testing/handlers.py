"""A handler of the sandbox: a plain function, or a Celery task."""

from typing import Any

from orchestrator.compat.celery_app import is_task, resolved_task
from orchestrator.service.jobs.attempts import Attempt
from orchestrator.service.jobs.handlers import FunctionHandler, Handler, log_failure
from orchestrator.service.jobs.reports import Report, text_of
from orchestrator.settings import Limits


class _Function(FunctionHandler):
    """In a canvas it stands in for a task that never retries."""

    def run(self, attempt: Attempt, limits: Limits) -> Report:
        if (signature := attempt.signature) is None:
            return super().run(attempt, limits)
        from orchestrator import signature_jobs  # It imports Celery.

        if expiry := signature_jobs.expiry_report(attempt, signature, None, limits):
            return expiry
        try:
            result = self.call(attempt.job, signature_jobs.arguments(signature, self.function))
        except Exception as error:
            log_failure(attempt.job, error)
            return signature_jobs.failure_report(attempt, signature, error, text_of(error), limits)
        return signature_jobs.result_report(result, limits)


def handler_for(function: Any, *, decimals: bool = False) -> Handler:
    if not is_task(function):
        return _Function(function, decimals=decimals)
    from orchestrator.job_tasks import TaskHandler  # It imports Celery, which takes a while.

    return TaskHandler(resolved_task(function), decimals=decimals)
