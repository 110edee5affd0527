"""A handler of the sandbox: a plain function, or a Celery task."""

from typing import Any

from orchestrator.compat.celery_app import is_task, resolved_task
from orchestrator.service.jobs.handlers import FunctionHandler, Handler


def handler_for(function: Any, *, decimals: bool = False) -> Handler:
    if not is_task(function):
        return FunctionHandler(function, decimals=decimals)
    from orchestrator.job_tasks import TaskHandler  # It imports Celery, which takes a while.

    return TaskHandler(resolved_task(function), decimals=decimals)
