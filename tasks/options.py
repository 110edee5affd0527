"""The Celery options that all of the engine's tasks share."""

from typing import Any

from celery import Task

from orchestrator.routes import ENGINE_QUEUE

# Each is given, so that the app's defaults for its own tasks do not apply. None would mean the app's default.
TASK_OPTIONS: dict[str, Any] = {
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
