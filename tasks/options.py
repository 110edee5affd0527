"""The Celery options that all of the engine's tasks share."""

from typing import Any

from celery import Task

from orchestrator.routes import ENGINE_QUEUE


class EngineTask(Task):  # type: ignore[type-arg]
    queue = ENGINE_QUEUE  # As a task's own option, it would make Celery warn in every user's test run.


# Each is given, so that the app's defaults for its own tasks do not apply. None would mean the app's default.
TASK_OPTIONS: dict[str, Any] = {
    "base": EngineTask,
    "bind": True,
    "shared": False,
    "typing": False,
    "rate_limit": 0,
    "ignore_result": True,
    "store_errors_even_if_ignored": False,
    "retry_on_worker_lost": False,
}
