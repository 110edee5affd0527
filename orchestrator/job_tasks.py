"""Running a user's Celery task, or a plain function, as the handler of a job."""

from functools import wraps
from typing import Any

from orchestrator.compat.celery_app import call_task, is_task
from orchestrator.service.jobs.current import current_job
from orchestrator.service.jobs.handlers import FunctionHandler, Handler


def handler_for(function: Any, *, decimals: bool = False) -> Handler:
    """In a task, `self.request` describes the job's attempt. Only the database counts attempts, not Celery."""
    if not is_task(function):
        return FunctionHandler(function, decimals=decimals)

    @wraps(function.run)  # The handler reads the signature.
    def call(*args: Any, **kwargs: Any) -> Any:
        job = current_job()
        return call_task(function, args, kwargs, task_id=job.idempotency_key, retries=job.attempt - 1)

    return FunctionHandler(call, decimals=decimals)
